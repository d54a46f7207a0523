"""Uploads from shared memory into a texture, which is the reverse of a readback."""

import ctypes
import logging
from typing import Self

from OpenGL.error import GLError
from OpenGL.raw.GL.VERSION.GL_1_1 import glTexSubImage2D

from recorder.config import parsers
from recorder.config.option import parsed
from recorder.gl.buffers import new_fence, pin, wait_for_fence
from recorder.gl.driver import GL, Driver
from recorder.gl.frame import SharedMemory, whole_pages
from recorder.gl.state import UNPACKING, StateGuard
from recorder.gl.surface import allocate, new_texture
from recorder.media.geometry import Size

log = logging.getLogger(__name__)


class SharedTexture:
    """An RGBA texture fed from a memfd that any process may write to. Row 0 is the first."""

    def __init__(self, size: tuple[int, int], fd: int | None = None) -> None:
        self.size: Size = parsed("size", size, parsers.size)
        driver, length = Driver.current(), 4 * self.size.rect.area
        self._memory = SharedMemory(whole_pages(length), fd)
        self.fd = self._memory.fd
        self.array = self._memory.bytes[:length].reshape(self.size.height, self.size.width, 4)
        self._guard = StateGuard(driver, UNPACKING)
        self._buffer = 0
        with self._guard:
            self.texture = new_texture()
            allocate(self.size)
            if driver.pinned_memory:
                try:
                    self._buffer = pin(self._memory.bytes)
                except GLError:
                    log.info("upload: the driver refuses to pin shared memory, so it is copied")
        self.copies = not self._buffer

    def upload(self) -> None:
        """Copies the memory into the texture, and returns once it may be written to again."""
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
        GL.glDeleteBuffers(1, [self._buffer])
        GL.glDeleteTextures([self.texture])
        self._memory.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
