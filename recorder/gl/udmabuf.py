"""Lets the GPU read and write shared memory directly, through the kernel's udmabuf."""

import os
from contextlib import ExitStack, closing

import numpy as np
from OpenGL.error import GLError

from recorder.errors import CaptureError
from recorder.gl.buffers import Buffer
from recorder.gl.dmabuf import texture_of_dmabuf
from recorder.gl.driver import GL
from recorder.gl.frame import Layout, SharedMemory, whole_pages
from recorder.gl.state import forget_errors
from recorder.gl.surface import Surface, blit
from recorder.media.dmabuf import DmaBuf, Plane
from recorder.media.frame import Bytes
from recorder.media.geometry import Rect, Size
from recorder.system import drm

_RGBA = "AB24"
_TRIAL_ROWS = 64


class MemorySurface(Surface):
    """An RGBA surface whose pixels lie in a memfd."""

    def __init__(self, memfd: int, offset: int, size: Size, stride: int) -> None:
        """`offset` must be at a page. Raises CaptureError if the kernel or the driver refuses."""
        try:
            self.fd = drm.new_udmabuf(memfd, offset, whole_pages(stride * size.height))
        except OSError as error:
            raise CaptureError(f"/dev/udmabuf makes no dma-buf here: {error.strerror}") from None
        self.dmabuf = DmaBuf(size, _RGBA, (Plane(self.fd, stride),))
        with ExitStack() as undo:
            undo.callback(os.close, self.fd)
            super().__init__(size, texture=texture_of_dmabuf(self.dmabuf))
            undo.pop_all()

    def close(self) -> None:
        super().close()
        os.close(self.fd)


def check_udmabuf(width: int, stride: int) -> None:
    """Raises CaptureError unless the GPU sees such rows as the CPU wrote them.

    An import can succeed and still show garbage, for example if the driver rounds the stride up.
    """
    size, found = Size(width, _TRIAL_ROWS), np.zeros((_TRIAL_ROWS, 4 * width), np.uint8)
    with (
        closing(SharedMemory(whole_pages(stride * size.height))) as memory,
        closing(MemorySurface(memory.fd, 0, size, stride)) as surface,
    ):
        memory.bytes[:] = np.random.default_rng(0).integers(0, 256, memory.bytes.size, np.uint8)
        drm.after_cpu_write(surface.fd)
        GL.glBindFramebuffer(GL.GL_READ_FRAMEBUFFER, surface.framebuffer)
        try:
            Buffer(found).read(0, size.height, 4 * width)
        except GLError:
            forget_errors()
    written = memory.bytes[: stride * size.height].reshape(size.height, stride)
    if not np.array_equal(found, written[:, : 4 * width]):
        raise CaptureError("the driver shows a udmabuf wrongly")


class UdmabufBuffer(Buffer):
    """One slot of shared memory, which the GPU draws into."""

    is_asynchronous = True

    def __init__(self, shared: SharedMemory, offset: int, layout: Layout) -> None:
        super().__init__(shared.bytes[offset:][: layout.bytes])
        size = Size(layout.stride // 4, layout.rows)
        self._surface = MemorySurface(shared.fd, offset, size, layout.stride)

    def read(self, top: int, rows: int, stride: int) -> None:
        blit(Rect(0, top, stride // 4, rows), self._surface.framebuffer)

    def map(self) -> Bytes:
        drm.before_cpu_read(self._surface.fd)
        return self._memory

    def close(self) -> None:
        self._surface.close()
