"""`--capture texture` through a failure of the GPU."""

from OpenGL.error import Error as OpenGLError

from recorder.media.frame import Frame
from recorder.pipeline.capture import Feed
from recorder.sources.x11.source import X11Source


class TextureFeed(Feed):
    """Its frames are textures until the GPU fails, and pixels from then on."""

    source: X11Source

    def capture(self, now: float, timeout: float | None = None) -> Frame:
        try:
            return super().capture(now, timeout)
        except OpenGLError:
            return self.capture_pixels(now)

    def capture_pixels(self, now: float) -> Frame:
        for filter in self._filters:
            filter.forget()
        self.source.move_to_memory()
        return super().capture(now)
