"""From the canvas to NV12: what both paths offer, and the choice between them."""

from collections.abc import Iterator
from glob import glob
from typing import Protocol

from recorder.convert.cpu import CpuConverter
from recorder.errors import CaptureError
from recorder.media.frame import Picture, Pixels
from recorder.media.geometry import Rect, Size


class Converter(Protocol):
    """The frame's size is fixed. A source of another size is fitted into it."""

    kind: str

    def reserve(self, timeout: float = 0) -> bool:
        """Render thread: make sure of a slot for the next `submit`."""

    def submit(self, pixels: Pixels, changed: list[Rect], tick: int) -> None:
        """Render thread: `changed` is all that differs from the last submit. Never blocks."""

    def finish(self) -> None:
        """Render thread: end `pictures` after the last one."""

    def pictures(self) -> Iterator[Picture]:
        """Worker thread: each picture, in order, as soon as it is ready."""

    def close(self) -> None: ...


def has_gpu_device() -> bool:
    """A cheap first look: loading a software OpenGL only to reject it would cost 100 MB."""
    return any(map(glob, ("/dev/dri/renderD*", "/dev/nvidiactl", "/dev/dxg")))


def open_converter(choice: str, frame: Size, x_display: str | None, notes: list[str]) -> Converter:
    if choice == "gpu" or (choice == "auto" and has_gpu_device()):
        try:
            from recorder.convert.contexts import open_contexts
            from recorder.convert.gpu import GpuConverter

            contexts = open_contexts(x_display, has_gpu_device(), choice == "gpu", notes)
            return GpuConverter(frame, contexts)
        except CaptureError as error:
            if choice == "gpu":
                raise CaptureError(f"{error}; use --convert cpu") from None
            notes.append(f"converting on the CPU: {error}")
    return CpuConverter(frame)
