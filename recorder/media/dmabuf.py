"""Describes a dma-buf, which is a picture that devices and processes share by a descriptor."""

from collections.abc import Sequence
from typing import NamedTuple

from recorder.errors import CaptureError

# A modifier names the arrangement of a buffer's pixels, such as a vendor's tiling.
LINEAR = 0
IMPLICIT = (1 << 56) - 1  # The driver knows the arrangement, and does not say.


def fourcc(name: str) -> int:
    """Returns the number of a DRM format, such as XR24."""
    return int.from_bytes(name.encode(), "little")


def format_name(code: int) -> str:
    return code.to_bytes(4, "little").decode(errors="replace")


class Plane(NamedTuple):
    """One part of a dma-buf. A compressed buffer has several."""

    fd: int
    stride: int
    offset: int = 0


class DmaBuf(NamedTuple):
    """A picture in a dma-buf, with its top row first. Whoever made it owns its descriptors."""

    size: tuple[int, int]
    format: str  # DRM's four letters
    planes: Sequence[Plane]
    modifier: int = LINEAR


class ImportFailed(CaptureError):
    """The driver cannot read this dma-buf. It may read one that has another modifier."""

    def __init__(self, dmabuf: DmaBuf, cause: str) -> None:
        kind = f"{dmabuf.format} with modifier {dmabuf.modifier:#x}"
        super().__init__(f"a dma-buf of {kind} cannot be imported: {cause}")
        self.dmabuf = dmabuf
