"""Blends a small picture onto a texture, and keeps the texels that it covers."""

import ctypes
import functools
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

import numpy as np
from OpenGL.error import Error as OpenGLError

from recorder.gl.driver import GL, Driver
from recorder.gl.passes import draw_part, link
from recorder.gl.surface import Surface, blit, new_texture
from recorder.media.frame import Pixels, PixelsNeeded, Sprite, Texture
from recorder.media.geometry import Rect

_SHADER = """
uniform sampler2D image;
uniform ivec2 corner;
out vec4 result;
void main() { result = texelFetch(image, ivec2(gl_FragCoord.xy) - corner, 0); }
"""


class _SpritePainter:
    """Draws one sprite, and erases it. For upright textures, in a context of our own."""

    def __init__(self) -> None:
        self._program = link(Driver.current(), _SHADER)
        self._corner = GL.glGetUniformLocation(self._program, "corner")
        self._vertex_array = GL.glGenVertexArrays(1)
        self._target = int(GL.glGenFramebuffers(1))
        self._image = new_texture()
        self._covered: Surface | None = None
        self._at = Rect(0, 0, 0, 0)

    def draw(self, texture: Texture, at: Rect, image: Pixels) -> None:
        if not self._covered or self._covered.size != at.size:
            if self._covered:
                self._covered.close()
            self._covered = Surface(at.size)
        self._at = at
        GL.glBindFramebuffer(GL.GL_FRAMEBUFFER, self._target)
        GL.glFramebufferTexture(GL.GL_FRAMEBUFFER, GL.GL_COLOR_ATTACHMENT0, texture.name, 0)
        blit(at, self._covered.framebuffer, at.size.rect)

        image = np.ascontiguousarray(image)
        GL.glBindTexture(GL.GL_TEXTURE_2D, self._image)
        GL.glTexImage2D(
            *(GL.GL_TEXTURE_2D, 0, GL.GL_RGBA8, *at.size, 0),
            *(GL.GL_BGRA, GL.GL_UNSIGNED_BYTE, ctypes.c_void_p(image.ctypes.data)),
        )
        GL.glBindFramebuffer(GL.GL_DRAW_FRAMEBUFFER, self._target)
        GL.glBindVertexArray(self._vertex_array)
        GL.glUseProgram(self._program)
        GL.glUniform2i(self._corner, at.x, at.y)
        GL.glEnable(GL.GL_BLEND)
        GL.glBlendFunc(GL.GL_ONE, GL.GL_ONE_MINUS_SRC_ALPHA)
        draw_part(at)
        GL.glDisable(GL.GL_BLEND)

    def erase(self) -> None:
        assert self._covered
        GL.glBindFramebuffer(GL.GL_READ_FRAMEBUFFER, self._covered.framebuffer)
        blit(self._at.size.rect, self._target, self._at)


@functools.cache
def _painter(number: int) -> _SpritePainter:
    """Returns the painter of a frame's nth sprite. A process draws them in only one context."""
    return _SpritePainter()


@contextmanager
def needing_pixels_on_error() -> Iterator[None]:
    try:
        yield
    except OpenGLError:
        raise PixelsNeeded("the GPU has failed") from None


@contextmanager
def drawn_on_texture(texture: Texture, sprites: Sequence[Sprite]) -> Iterator[None]:
    with needing_pixels_on_error(), ExitStack() as drawn:
        for number, sprite in enumerate(sprites):
            _painter(number).draw(texture, sprite.at, sprite.image)
            drawn.callback(_painter(number).erase)
        yield
