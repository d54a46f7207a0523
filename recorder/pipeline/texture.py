"""`--capture texture`: a canvas that lives on the GPU, fed by an X pixmap bound as a texture."""

import ctypes
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from recorder.config.options import MAX_REPEATS
from recorder.errors import CaptureError
from recorder.gl.buffers import Buffer
from recorder.gl.driver import GL, Driver
from recorder.gl.glx import BoundPixmap
from recorder.gl.passes import link
from recorder.gl.surface import Image, Surface, new_texture
from recorder.media.frame import Pixels, channels
from recorder.media.geometry import Rect, Size
from recorder.sources.base import Source
from recorder.sources.canvas import Canvas
from recorder.sources.x11.source import X11Source

_SHADER = (Path(__file__).parent / "texture.glsl").read_text()
_SCREEN, _POINTER, _BEFORE = GL.GL_TEXTURE0, GL.GL_TEXTURE1, GL.GL_TEXTURE2


class TextureCanvas(Canvas):
    """Its images are pixmap numbers, and `pixels` is a texture."""

    def __init__(self) -> None:
        self._program = program = link(Driver.current(), f"#define MASKS {MAX_REPEATS}\n{_SHADER}")
        GL.glUseProgram(program)
        for unit, name in enumerate(("screen", "pointer", "before")):
            GL.glUniform1i(GL.glGetUniformLocation(program, name), unit)
        uniforms = ("rows", "arrow", "compare", "masks", "mask_count")
        self._places = {name: GL.glGetUniformLocation(program, name) for name in uniforms}
        self._vertex_array = GL.glGenVertexArrays(1)
        self._query = int(np.ravel(GL.glGenQueries(1))[0])
        self._screen, self._arrow = new_texture(), new_texture()
        self._arrow_pixels: Pixels | None = None
        self._pixmap: tuple[int, BoundPixmap] | None = None
        self._surfaces: list[Surface] = []
        super().__init__()

    def _blank(self, size: Size) -> Any:
        for surface in self._surfaces:
            surface.close()
        # A comparison needs somewhere to draw that it does not also read.
        self._surfaces = [Surface(size), Surface(size)]
        GL.glClear(GL.GL_COLOR_BUFFER_BIT)
        return Image(self._surfaces[1].texture, size, top_down=True)

    def paint(self, image: Any, at: Rect, expected: Iterable[Rect] | None = None) -> bool:
        if self._pixmap is None or self._pixmap[0] != image:
            if self._pixmap:
                self._pixmap[1].close()
            self._pixmap = image, BoundPixmap(image)
        pixmap = self._pixmap[1]
        GL.glUseProgram(self._program)
        GL.glBindVertexArray(self._vertex_array)
        GL.glUniform2i(
            self._places["rows"], *((0, 1) if pixmap.top_down else (self.size[1] - 1, -1))
        )
        GL.glUniform1i(self._places["mask_count"], len(self.masks))
        if self.masks:
            GL.glUniform4iv(self._places["masks"], len(self.masks), np.array(self.masks, np.int32))
        self._bind_pointer()
        GL.glActiveTexture(_SCREEN)
        GL.glBindTexture(GL.GL_TEXTURE_2D, self._screen)
        with pixmap.bound():
            for rect in expected or ():
                self._refresh(rect)
            return self._refresh(at) and expected is not None

    def _bind_pointer(self) -> None:
        GL.glUniform4i(self._places["arrow"], *self._pointer_rect)
        GL.glActiveTexture(_POINTER)
        GL.glBindTexture(GL.GL_TEXTURE_2D, self._arrow)
        if self._pointer and self._pointer.image is not self._arrow_pixels:
            self._arrow_pixels = self._pointer.image
            start = ctypes.c_void_p(self._arrow_pixels.ctypes.data)
            GL.glTexImage2D(
                *(GL.GL_TEXTURE_2D, 0, GL.GL_RGBA8, *self._pointer_rect.size, 0),
                *(GL.GL_BGRA, GL.GL_UNSIGNED_BYTE, start),
            )

    def _draw(self, rect: Rect, compare: bool) -> None:
        scratch, canvas = self._surfaces
        GL.glActiveTexture(_BEFORE)
        GL.glBindTexture(GL.GL_TEXTURE_2D, (canvas if compare else scratch).texture)
        GL.glActiveTexture(_SCREEN)
        GL.glBindFramebuffer(GL.GL_FRAMEBUFFER, (scratch if compare else canvas).framebuffer)
        GL.glUniform1i(self._places["compare"], compare)
        GL.glViewport(*rect)
        GL.glDrawArrays(GL.GL_TRIANGLES, 0, 3)

    def _refresh(self, rect: Rect) -> bool:
        """The one thing that comes back from the GPU here is whether any pixel differed."""
        GL.glBeginQuery(GL.GL_ANY_SAMPLES_PASSED, self._query)
        self._draw(rect, compare=True)
        GL.glEndQuery(GL.GL_ANY_SAMPLES_PASSED)
        if differs := bool(GL.glGetQueryObjectuiv(self._query, GL.GL_QUERY_RESULT)):
            self._draw(rect, compare=False)
            self._changed.append(rect)
        return differs

    def shows(self, pixels: Pixels) -> bool:
        width, height = self.size
        rgba = np.zeros((height, width, 4), np.uint8)
        GL.glBindFramebuffer(GL.GL_READ_FRAMEBUFFER, self._surfaces[1].framebuffer)
        Buffer(rgba).read(0, height, 4 * width)
        return np.array_equal(rgba[..., :3], channels(pixels)[..., 2::-1])


def capture_to_texture(source: Source) -> None:
    """Switch `source` over, once the texture has proven equal to a plain grab."""
    if not isinstance(source, X11Source):
        raise CaptureError("only X11 has pixmaps")
    if "GL_EXT_x11_sync_object" in Driver.current().extensions:  # NVIDIA's
        raise CaptureError("this driver may read a pixmap before X has finished drawing it")
    canvas = TextureCanvas()
    grabber, pixels = source.grab_both_ways()
    canvas.reset(Size(*pixels.shape[::-1]))
    canvas.paint(grabber.pixmap, canvas.size.rect)
    if not canvas.shows(pixels):
        raise CaptureError("the texture differs from a plain grab")
    source.divert(grabber, canvas)
