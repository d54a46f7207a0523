"""Allocates dma-bufs on a GPU through libgbm, which is loaded on first use."""

import ctypes
import fcntl
import os
from collections.abc import Sequence
from contextlib import suppress
from ctypes import c_int, c_uint, c_uint32, c_uint64, c_void_p
from functools import cache
from pathlib import Path
from typing import Any

from recorder.media.dmabuf import IMPLICIT, DmaBuf, Plane, fourcc
from recorder.media.frame import PixelsNeeded
from recorder.media.geometry import Size
from recorder.system.loading import declare

_USE_RENDERING = 4
_DROP_MASTER = 0x641F
_SHAPE = c_void_p, c_uint32, c_uint32, c_uint32  # the device, a width, a height and a format
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "create_device": (c_void_p, c_int),
    "bo_create": (c_void_p, *_SHAPE, c_uint32),
    "bo_create_with_modifiers": (c_void_p, *_SHAPE, c_void_p, c_uint),
    "bo_get_modifier": (c_uint64, c_void_p),
    "bo_get_plane_count": (c_int, c_void_p),
    "bo_get_fd_for_plane": (c_int, c_void_p, c_int),
    "bo_get_stride_for_plane": (c_uint32, c_void_p, c_int),
    "bo_get_offset": (c_uint32, c_void_p, c_int),
    "bo_destroy": (None, c_void_p),
}


@cache
def _libgbm() -> Any:
    try:
        library = ctypes.CDLL("libgbm.so.1")
    except OSError:
        raise PixelsNeeded("dma-bufs need libgbm: sudo apt install libgbm1") from None
    declare(library, "gbm_", _SIGNATURES)
    return library


def _nodes(device: int) -> list[Path]:
    """Returns the nodes of the GPU that has that device number.

    The render node comes first. A driver that draws in software allocates only on its card node.
    """
    folder = Path(f"/sys/dev/char/{os.major(device)}:{os.minor(device)}/device/drm")
    return [
        Path("/dev/dri", one.name) for kind in ("renderD*", "card*") for one in folder.glob(kind)
    ]


@cache
def _open(node: Path) -> int | None:
    """Returns the node's GBM device, which stays open."""
    try:
        descriptor = os.open(node, os.O_RDWR)
    except OSError:
        return None
    # Whoever opens an idle card node takes over the display, and the compositor needs that back.
    with suppress(OSError):
        fcntl.ioctl(descriptor, _DROP_MASTER)
    opened: int | None = _libgbm().create_device(descriptor)
    return opened


def close_dmabuf(dmabuf: DmaBuf) -> None:
    for plane in dmabuf.planes:
        if plane.fd >= 0:
            os.close(plane.fd)


def allocate(device: int, size: Size, format: str, modifiers: Sequence[int]) -> DmaBuf | None:
    """Returns a dma-buf with whichever of the modifiers the driver likes best, if it takes any."""
    gbm, explicit = _libgbm(), [one for one in modifiers if one != IMPLICIT]
    for opened in filter(None, map(_open, _nodes(device))):
        shape, listed = (opened, *size, fourcc(format)), (c_uint64 * len(explicit))(*explicit)
        if buffer := explicit and gbm.bo_create_with_modifiers(*shape, listed, len(listed)):
            modifier = gbm.bo_get_modifier(buffer)
        elif buffer := IMPLICIT in modifiers and gbm.bo_create(*shape, _USE_RENDERING):
            modifier = IMPLICIT
        else:
            continue
        getters = gbm.bo_get_fd_for_plane, gbm.bo_get_stride_for_plane, gbm.bo_get_offset
        numbers = range(gbm.bo_get_plane_count(buffer))
        planes = [Plane(*(get(buffer, number) for get in getters)) for number in numbers]
        gbm.bo_destroy(buffer)  # The descriptors keep its memory.
        dmabuf = DmaBuf(size, format, planes, modifier)
        if modifier in modifiers and all(plane.fd >= 0 for plane in planes):
            return dmabuf
        close_dmabuf(dmabuf)
    return None
