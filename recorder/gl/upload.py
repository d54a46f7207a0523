"""Uploads from shared memory into a texture, which is the reverse of a readback."""

import ctypes
import logging
from contextlib import ExitStack
from typing import Self

from OpenGL.error import GLError
from OpenGL.raw.GL.VERSION.GL_1_1 import glTexSubImage2D

from recorder.config import parsers
from recorder.config.option import parsed
from recorder.gl.buffers import new_fence, pin, wait_for_fence
from recorder.gl.driver import GL, Driver
from recorder.gl.frame import Layout, SharedMemory, whole_pages
from recorder.gl.state import UNPACKING, StateGuard
from recorder.gl.surface import allocate, new_texture
from recorder.gl.udmabuf import MemorySurface, check_udmabuf
from recorder.media.dmabuf import DmaBuf
from recorder.media.geometry import Size
from recorder.system import drm

_DMABUF_ROW_ALIGNMENT = 256  # AMD's GPUs import no less.

log = logging.getLogger(__name__)


class SharedTexture:
    """An RGBA texture fed from a memfd that any process may write to. Row 0 is the first."""

    def __init__(
        self, size: tuple[int, int], fd: int | None = None, *, dmabuf: bool = False
    ) -> None:
        """With `dmabuf`, the texture is that memory itself, and its rows are padded to `stride`."""
        self.size: Size = parsed("size", size, parsers.size)
        layout = Layout.of("rgba", self.size, _DMABUF_ROW_ALIGNMENT if dmabuf else 4)
        driver, self.stride = Driver.current(), layout.stride
        self._memory = SharedMemory(whole_pages(layout.bytes), fd)
        self.fd = self._memory.fd
        self.array = layout.array(self._memory.bytes[: layout.bytes])
        self._guard = StateGuard(driver, UNPACKING)
        self._buffer = 0
        self._surface: MemorySurface | None = None
        with ExitStack() as undo:
            undo.callback(self._memory.close)
            self.texture = self._import(driver) if dmabuf else self._allocate(driver)
            undo.pop_all()
        self.dmabuf: DmaBuf | None = self._surface.dmabuf if self._surface else None
        self.copies = not (self._buffer or self._surface)

    def _import(self, driver: Driver) -> int:
        with StateGuard(driver):
            check_udmabuf(self.size.width, self.stride)
            self._surface = MemorySurface(self.fd, 0, self.size, self.stride)
        return self._surface.texture

    def _allocate(self, driver: Driver) -> int:
        with self._guard:
            texture = new_texture()
            allocate(self.size)
            if driver.pinned_memory:
                try:
                    self._buffer = pin(self._memory.bytes)
                except GLError:
                    log.info("upload: the driver refuses to pin shared memory, so it is copied")
        return texture

    def upload(self) -> None:
        """Makes the texture show what is in the memory now.

        The memory may then be written to again. A dma-buf is not copied, so the GPU must first
        finish what it draws from that.
        """
        if self._surface:
            drm.after_cpu_write(self._surface.fd)
            return
        start = ctypes.c_void_p(0 if self._buffer else self.array.ctypes.data)
        with self._guard:
            GL.glBindTexture(GL.GL_TEXTURE_2D, self.texture)
            GL.glBindBuffer(GL.GL_PIXEL_UNPACK_BUFFER, self._buffer)
            glTexSubImage2D(
                GL.GL_TEXTURE_2D, 0, *self.size.rect, GL.GL_RGBA, GL.GL_UNSIGNED_BYTE, start
            )
            GL.glBindBuffer(GL.GL_PIXEL_UNPACK_BUFFER, 0)
        if self._buffer:
            wait_for_fence(new_fence())

    def close(self) -> None:
        if self._surface:
            self._surface.close()
        else:
            GL.glDeleteBuffers(1, [self._buffer])
            GL.glDeleteTextures([self.texture])
        self._memory.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
