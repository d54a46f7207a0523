"""Makes textures, and framebuffers that draw into them."""

import ctypes
from typing import NamedTuple

import numpy as np
from OpenGL.raw.GL.VERSION.GL_1_0 import glGetTexImage, glTexImage2D

from recorder.errors import CaptureError
from recorder.gl.driver import GL, integer
from recorder.media.frame import Pixels
from recorder.media.geometry import Rect, Size


def new_texture() -> int:
    """Makes a texture that is complete without mipmaps, and leaves it bound."""
    texture = int(GL.glGenTextures(1))
    GL.glBindTexture(GL.GL_TEXTURE_2D, texture)
    GL.glTexParameteri(GL.GL_TEXTURE_2D, GL.GL_TEXTURE_MIN_FILTER, GL.GL_NEAREST)
    GL.glTexParameteri(GL.GL_TEXTURE_2D, GL.GL_TEXTURE_MAG_FILTER, GL.GL_NEAREST)
    return texture


class Storage(NamedTuple):
    """The formats that `glTexImage2D` takes."""

    internal_format: int = GL.GL_RGBA8
    format: int = GL.GL_RGBA
    type: int = GL.GL_UNSIGNED_BYTE


RGBA8 = Storage()


def allocate(size: Size, storage: Storage = RGBA8) -> None:
    """Gives the bound texture its memory."""
    if max(size) > (limit := integer(GL.GL_MAX_TEXTURE_SIZE)):
        raise CaptureError(f"{size} is too large for this OpenGL driver, whose limit is {limit}")
    internal_format, format, type = storage
    # The raw call: PyOpenGL's wrapper changes the caller's pixel store, and fails on OpenGL ES.
    glTexImage2D(GL.GL_TEXTURE_2D, 0, internal_format, *size, 0, format, type, None)


def blit(part: Rect, target: int, to: Rect | None = None) -> None:
    """Copies a part of the read framebuffer into another, at the same place or at `to`."""
    GL.glBindFramebuffer(GL.GL_DRAW_FRAMEBUFFER, target)
    corners = [n for rect in (part, to or part) for n in (*rect[:2], rect.right, rect.bottom)]
    GL.glBlitFramebuffer(*corners, GL.GL_COLOR_BUFFER_BIT, GL.GL_NEAREST)


class Surface:
    """A texture with a framebuffer that draws into it."""

    def __init__(self, size: Size, storage: Storage = RGBA8, texture: int = 0) -> None:
        """Makes a texture, or takes over the one that is given."""
        self.size = size
        self.storage = storage
        self.texture = texture or new_texture()
        if not texture:
            allocate(size, storage)
        self.framebuffer = int(GL.glGenFramebuffers(1))
        GL.glBindFramebuffer(GL.GL_DRAW_FRAMEBUFFER, self.framebuffer)
        GL.glFramebufferTexture2D(
            GL.GL_DRAW_FRAMEBUFFER, GL.GL_COLOR_ATTACHMENT0, GL.GL_TEXTURE_2D, self.texture, 0
        )

    def close(self) -> None:
        GL.glDeleteFramebuffers(1, [self.framebuffer])
        GL.glDeleteTextures([self.texture])


def read_pixels(texture: int, size: Size) -> Pixels:
    """Returns the pixels of an upright texture. It waits for the GPU, and is not for OpenGL ES."""
    pixels = np.empty(size[::-1], np.uint32)
    GL.glBindBuffer(GL.GL_PIXEL_PACK_BUFFER, 0)
    GL.glBindTexture(GL.GL_TEXTURE_2D, texture)
    address = ctypes.c_void_p(pixels.ctypes.data)
    glGetTexImage(GL.GL_TEXTURE_2D, 0, GL.GL_BGRA, GL.GL_UNSIGNED_BYTE, address)
    return pixels
