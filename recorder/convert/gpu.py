"""The GPU path: upload what changed, convert in the shader, read back through the PBO ring."""

import ctypes
import math
from collections.abc import Iterator

from OpenGL.error import Error as OpenGLError
from OpenGL.raw.GL.VERSION.GL_1_1 import glTexSubImage2D

from recorder.convert.contexts import Contexts
from recorder.convert.cpu import SLOTS
from recorder.errors import CaptureError
from recorder.gl.calibration import pixel_buffers
from recorder.gl.driver import GL, Driver
from recorder.gl.frame import in_turn
from recorder.gl.layout import Layout
from recorder.gl.passes import Passes
from recorder.gl.ring import Ring
from recorder.gl.surface import Image, allocate, new_texture
from recorder.media.frame import Picture, Pixels
from recorder.media.geometry import Rect, Size


class GpuConverter:
    kind = "gpu"

    def __init__(self, frame: Size, contexts: Contexts) -> None:
        self._contexts = contexts
        self._source_size: Size | None = None
        driver, layout = Driver.current(), Layout.of("nv12", frame)
        try:
            GL.glPixelStorei(GL.GL_PACK_ALIGNMENT, 1)
            GL.glDisable(GL.GL_DITHER)
            buffers = pixel_buffers(driver, layout.bytes, SLOTS, driver.persistent_mapping)
            self._ring = Ring(layout, buffers)
            self._passes = Passes(driver, layout)
            self._image = Image(new_texture(), Size(0, 0), top_down=True)
            # Uploaded as RGBA and swapped when sampled: some drivers reorder BGRA on the CPU.
            GL.glTexParameteri(GL.GL_TEXTURE_2D, GL.GL_TEXTURE_SWIZZLE_R, GL.GL_BLUE)
            GL.glTexParameteri(GL.GL_TEXTURE_2D, GL.GL_TEXTURE_SWIZZLE_B, GL.GL_RED)
        except OpenGLError as error:
            raise CaptureError(f"{driver.renderer} fails: {' '.join(str(error).split())}") from None
        self.reserve = self._ring.reserve
        self.finish = self._ring.finish

    def submit(self, pixels: Pixels | Image, changed: list[Rect], tick: int) -> None:
        image = pixels if isinstance(pixels, Image) else self._upload(pixels, changed)
        resized, self._source_size = image.size != self._source_size, image.size
        drawn = self._passes.run(image, None if resized else changed)
        # The luma rows among them, four pixels a texel, are what changed in the frame.
        self._ring.read((tick, [Rect(4 * x, y, 4 * w, h) for x, y, w, h in drawn]), drawn)

    def _upload(self, pixels: Pixels, changed: list[Rect]) -> Image:
        size = Size(*pixels.shape[::-1])
        GL.glBindTexture(GL.GL_TEXTURE_2D, self._image.texture)
        if size != self._image.size:
            allocate(size)
            GL.glPixelStorei(GL.GL_UNPACK_ROW_LENGTH, size.width)
            self._image, changed = self._image._replace(size=size), [size.rect]
        for rect in changed:
            corner = ctypes.c_void_p(pixels[rect.slices].ctypes.data)
            glTexSubImage2D(GL.GL_TEXTURE_2D, 0, *rect, GL.GL_RGBA, GL.GL_UNSIGNED_BYTE, corner)
        return self._image

    def pictures(self) -> Iterator[Picture]:
        self._contexts.enter_worker()
        for frame in in_turn(lambda: self._ring.take(math.inf)):
            yield Picture(frame.array, *frame.tag)

    def close(self) -> None:
        self._ring.close()
        self._passes.close()
        GL.glDeleteTextures([self._image.texture])
