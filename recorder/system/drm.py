"""The kernel's services for dma-bufs: fences, caches, and a dma-buf made of ordinary memory."""

import ctypes
import fcntl
import os
import struct
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from ctypes import POINTER, byref, c_int, c_int64, c_uint32, c_uint64, c_void_p
from functools import cache
from typing import Any, NamedTuple

from recorder.system.gpus import usable_gpus
from recorder.system.loading import declare
from recorder.system.wakeup import wait_readable

_UDMABUF_CREATE, _UDMABUF_CLOEXEC = 0x40187542, 1
_DMA_BUF_SYNC, _SYNC_READ, _SYNC_WRITE, _SYNC_END = 0x40086200, 1, 2, 4
_CAP_SYNCOBJ_TIMELINE = 0x14
_WAIT_FOR_SUBMIT = 2  # The point may have no fence yet.
_POINTS = c_int, POINTER(c_uint32), POINTER(c_uint64), c_uint32
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "GetCap": (c_int, c_int, c_uint64, POINTER(c_uint64)),
    "SyncobjFDToHandle": (c_int, c_int, c_int, POINTER(c_uint32)),
    "SyncobjDestroy": (c_int, c_int, c_uint32),
    "SyncobjTimelineWait": (c_int, *_POINTS, c_int64, c_uint32, c_void_p),
    "SyncobjTimelineSignal": (c_int, *_POINTS),
}


def new_udmabuf(memfd: int, offset: int, length: int) -> int:
    """Returns a dma-buf for whole pages of a memfd. Raises OSError if the kernel makes none."""
    request = bytearray(struct.pack("=IIQQ", memfd, _UDMABUF_CLOEXEC, offset, length))
    with open("/dev/udmabuf", "r+b", buffering=0) as device:
        return int(fcntl.ioctl(device, _UDMABUF_CREATE, request))


def _sync(dmabuf: int, access: int) -> None:
    for flags in (access, access | _SYNC_END):
        fcntl.ioctl(dmabuf, _DMA_BUF_SYNC, struct.pack("=Q", flags))


def before_cpu_read(dmabuf: int) -> None:
    """Makes the CPU's caches show what a device has written."""
    _sync(dmabuf, _SYNC_READ)


def after_cpu_write(dmabuf: int) -> None:
    """Makes what the CPU has written visible to devices."""
    _sync(dmabuf, _SYNC_WRITE)


def has_implicit_fences() -> bool:
    """Returns whether every driver here marks a dma-buf as busy while it draws into it.

    NVIDIA's own driver and WSL's do not. They are the two that have a device outside DRM.
    """
    return all(gpu.has_render_node for gpu in usable_gpus())


def wait_for_implicit_fence(dmabuf: int, timeout: float) -> bool:
    """Returns whether all drawing into the dma-buf has finished in time."""
    return bool(wait_readable([dmabuf], timeout))


@cache
def _timeline_device() -> tuple[Any, int] | None:
    """Returns libdrm, and a device that has timelines. Any such device can use any timeline."""
    for gpu in usable_gpus():
        with suppress(OSError):
            libdrm, is_supported = ctypes.CDLL("libdrm.so.2"), c_uint64()
            declare(libdrm, "drm", _SIGNATURES)
            device = os.open(gpu.node, os.O_RDWR)
            libdrm.GetCap(device, _CAP_SYNCOBJ_TIMELINE, byref(is_supported))
            if is_supported.value:
                return libdrm, device
            os.close(device)
    return None


def has_explicit_fences() -> bool:
    return _timeline_device() is not None


class SyncPoint(NamedTuple):
    """An explicit fence, which is a point on the timeline of a DRM sync object."""

    fd: int
    point: int

    @contextmanager
    def _opened(self) -> Iterator[tuple[Any, tuple[Any, ...]]]:
        """Yields libdrm, and the arguments that name this point to it."""
        found, handle = _timeline_device(), c_uint32()
        assert found
        libdrm, device = found
        libdrm.SyncobjFDToHandle(device, self.fd, byref(handle))  # If this fails, so does its use.
        try:
            yield libdrm, (device, byref(handle), byref(c_uint64(self.point)), 1)
        finally:
            libdrm.SyncobjDestroy(device, handle)

    def wait(self, timeout: float) -> bool:
        """Returns whether the point was reached in time."""
        deadline = time.monotonic_ns() + int(timeout * 1e9)
        with self._opened() as (libdrm, point):
            return not libdrm.SyncobjTimelineWait(*point, deadline, _WAIT_FOR_SUBMIT, None)

    def signal(self) -> None:
        with self._opened() as (libdrm, point):
            libdrm.SyncobjTimelineSignal(*point)
