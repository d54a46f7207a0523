"""The GPU path: upload what changed, convert in the shader, read back through the PBO ring."""

import ctypes
import math
from collections.abc import Iterator

from OpenGL.error import Error as OpenGLError
from OpenGL.raw.GL.VERSION.GL_1_1 import glTexSubImage2D

from recorder.convert.base import SLOTS, Converter
from recorder.errors import CaptureError
from recorder.gl.buffers import pixel_buffers
from recorder.gl.driver import GL, Driver
from recorder.gl.frame import Layout, in_turn
from recorder.gl.passes import Passes
from recorder.gl.ring import Ring
from recorder.gl.surface import allocate, new_texture
from recorder.gl.windowing import Context
from recorder.media.frame import Damage, Frame, FrameInfo, Picture, Texture
from recorder.media.geometry import Rect, Size


def _failure(error: OpenGLError) -> CaptureError:
    if getattr(error, "err", None) == GL.GL_CONTEXT_LOST:
        return CaptureError("the GPU was reset")
    return CaptureError(f"OpenGL fails: {' '.join(str(error).split())}")


class GpuConverter(Converter):
    """Converts to NV12 in the OpenGL context that is current on the render thread."""

    kind = "gpu"

    def __init__(self, size: Size, encode_context: Context) -> None:
        # The encode thread's context must share its objects with the current one.
        self._encode_context = encode_context
        self._uploaded: Texture | None = None
        self._source_size: Size | None = None
        driver, layout = Driver.current(), Layout.of("nv12", size)
        try:
            GL.glPixelStorei(GL.GL_PACK_ALIGNMENT, 1)
            GL.glDisable(GL.GL_DITHER)
            buffers = pixel_buffers(driver, layout.bytes, SLOTS, driver.persistent_mapping)
            self._ring = Ring(layout, buffers)
            self._passes = Passes(driver, layout)
        except OpenGLError as error:
            raise _failure(error) from None

    def reserve(self, timeout: float = 0) -> bool:
        return self._ring.reserve(timeout)

    def forget(self) -> None:
        """Makes the next `submit` upload and draw the whole frame."""
        self._source_size = None

    def submit(self, frame: Frame, tick: int, info: FrameInfo | None = None) -> None:
        whole, self._source_size = frame.size != self._source_size, frame.size
        try:
            image = frame.image if isinstance(frame.image, Texture) else self._upload(frame, whole)
            drawn = self._passes.run(image, None if whole else frame.damage)
            # A texel holds four pixels. Chroma rows lie below the picture, so encoders ignore them.
            damage = Damage(Rect(4 * x, y, 4 * width, height) for x, y, width, height in drawn)
            self._ring.read((tick, damage, info), drawn)
        except OpenGLError as error:
            raise _failure(error) from None

    def _upload(self, frame: Frame, whole: bool) -> Texture:
        damage = frame.damage
        if self._uploaded is None:
            self._uploaded = Texture(new_texture(), Size(0, 0))
            # Some drivers reorder a BGRA upload on the CPU, so we swap when the shader samples.
            GL.glTexParameteri(GL.GL_TEXTURE_2D, GL.GL_TEXTURE_SWIZZLE_R, GL.GL_BLUE)
            GL.glTexParameteri(GL.GL_TEXTURE_2D, GL.GL_TEXTURE_SWIZZLE_B, GL.GL_RED)
        GL.glBindTexture(GL.GL_TEXTURE_2D, self._uploaded.name)
        if whole:
            allocate(frame.size)
            GL.glPixelStorei(GL.GL_UNPACK_ROW_LENGTH, frame.size.width)
            self._uploaded = self._uploaded._replace(size=frame.size)
            damage = Damage([frame.size.rect])
        for rect in damage:
            corner = ctypes.c_void_p(frame.pixels[rect.slices].ctypes.data)
            glTexSubImage2D(GL.GL_TEXTURE_2D, 0, *rect, GL.GL_RGBA, GL.GL_UNSIGNED_BYTE, corner)
        return self._uploaded

    def finish(self) -> None:
        self._ring.finish()

    def pictures(self) -> Iterator[Picture]:
        self._encode_context.make_current()
        try:
            for frame in in_turn(lambda: self._ring.take(math.inf)):
                yield Picture(frame.array, *frame.tag)
        except OpenGLError as error:
            raise _failure(error) from None
        finally:
            self._encode_context.release()

    def close(self) -> None:
        try:
            self._ring.close()
            self._passes.close()
            if self._uploaded:
                GL.glDeleteTextures([self._uploaded.name])
        except OpenGLError as error:
            raise _failure(error) from None
