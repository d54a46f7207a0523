"""The GPU path: upload what changed, convert in the shader, read back through the PBO ring."""

import ctypes
import math
import queue
from collections.abc import Iterator

from OpenGL.error import Error as OpenGLError
from OpenGL.raw.GL.VERSION.GL_1_1 import glTexSubImage2D

from recorder.convert.base import SLOTS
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


class GpuConverter:
    """Works in the context that is current on the render thread."""

    kind = "gpu"
    scales = True

    def __init__(self, size: Size, encode_context: Context | None, format: str = "nv12") -> None:
        """`encode_context` shares with the current one. Without it, the render thread maps."""
        self._encode_context = encode_context
        self._mapped: queue.SimpleQueue[Picture | None] = queue.SimpleQueue()
        self._uploaded: Texture | None = None
        self._source_size: Size | None = None
        self._pixels_a_texel = 4 if format == "nv12" else 1
        driver, layout = Driver.current(), Layout.of(format, size)
        try:
            GL.glPixelStorei(GL.GL_PACK_ALIGNMENT, 1)
            GL.glDisable(GL.GL_DITHER)
            buffers = pixel_buffers(driver, layout.bytes, SLOTS, driver.persistent_mapping)
            self._ring = Ring(layout, buffers)
            self._passes = Passes(driver, layout)
        except OpenGLError as error:
            raise CaptureError(f"{driver.renderer} fails: {' '.join(str(error).split())}") from None

    def reserve(self, timeout: float = 0) -> bool:
        self.map_here(0)
        return self._ring.reserve(timeout)

    def map_here(self, timeout: float) -> None:
        """Passes on the finished readbacks, if the encode thread has no context to do that in."""
        if not self._encode_context:
            while frame := self._ring.take(timeout, wait_for_trigger=False):
                self._mapped.put(Picture(frame.array, *frame.tag))

    def submit(self, frame: Frame, tick: int, info: FrameInfo | None = None) -> None:
        texture = frame.image if isinstance(frame.image, Texture) else self._upload(frame)
        resized, self._source_size = frame.size != self._source_size, frame.size
        drawn = self._passes.run(texture, None if resized else frame.damage)
        # The rectangles in the chroma rows lie below the picture, so encoders ignore them.
        damage = Damage(
            Rect(self._pixels_a_texel * x, y, self._pixels_a_texel * width, height)
            for x, y, width, height in drawn
        )
        self._ring.read((tick, damage, info), drawn)

    def _upload(self, frame: Frame) -> Texture:
        damage = frame.damage
        if self._uploaded is None:
            self._uploaded = Texture(new_texture(), Size(0, 0), top_down=True)
            # Some drivers reorder a BGRA upload on the CPU, so we swap when the shader samples.
            GL.glTexParameteri(GL.GL_TEXTURE_2D, GL.GL_TEXTURE_SWIZZLE_R, GL.GL_BLUE)
            GL.glTexParameteri(GL.GL_TEXTURE_2D, GL.GL_TEXTURE_SWIZZLE_B, GL.GL_RED)
        GL.glBindTexture(GL.GL_TEXTURE_2D, self._uploaded.name)
        if frame.size != self._uploaded.size:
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
        self._mapped.put(None)

    def pictures(self) -> Iterator[Picture]:
        if not self._encode_context:
            yield from iter(self._mapped.get, None)
            return
        self._encode_context.make_current()
        try:
            for frame in in_turn(lambda: self._ring.take(math.inf)):
                yield Picture(frame.array, *frame.tag)
        finally:
            self._encode_context.release()

    def close(self) -> None:
        self._ring.close()
        self._passes.close()
        if self._uploaded:
            GL.glDeleteTextures([self._uploaded.name])
