"""Records an OpenGL program's own frames."""

import logging
import math
import os
from collections.abc import Callable
from functools import partial
from time import monotonic
from typing import Any

from recorder.api.hosted import HostedRecorder
from recorder.config import parsers
from recorder.config.option import parsed
from recorder.convert.hosted import HostedConverter
from recorder.encode.table import encoded_size
from recorder.errors import StateError, UsageError
from recorder.gl.driver import GL, Driver, integers
from recorder.gl.inputs import InputCopier
from recorder.gl.marker import ContextMarker
from recorder.gl.state import StateGuard, forget_errors
from recorder.gl.windowing import current_context
from recorder.media.frame import Damage, Frame, Texture
from recorder.media.geometry import Size
from recorder.sources.base import Source

_SELDOM = 0.1  # A program that captures less often than this, in seconds, can wait for the GPU.
_ROOM_WAIT = 0.05

log = logging.getLogger(__name__)


class _CallerSource(Source):
    """Gives a new frame while its owner has set `read`, and otherwise the last one again."""

    read: Callable[[], Texture] | None = None

    def capture(self, now: float) -> Frame:
        if self.read:
            self._texture = self.read()
        size = self._texture.size
        return Frame(self._texture, size, Damage([size.rect] if self.read else []), now)


def _viewport_size() -> Size:
    size = Size(*integers(GL.GL_VIEWPORT)[2:])
    if min(size) < 2:
        raise UsageError("the viewport has no size yet: give size=(width, height)")
    return size


class GLRecorder(HostedRecorder):
    """Records an OpenGL program's frames. Make it, and call it, while the context is current."""

    def __init__(
        self,
        output: str | os.PathLike[str] | None = None,
        *,
        size: tuple[int, int] | str | None = None,
        **options: Any,
    ) -> None:
        """Opens the file. With no `size`, the video has the size of the viewport."""
        super().__init__(output, options)
        self._source = _CallerSource()
        self._captured_at, self._lost = -math.inf, 0
        if current_context():
            forget_errors()
        driver = Driver.current()
        frame: Size = _viewport_size() if size is None else parsed("size", size, parsers.size)
        encoded = encoded_size(self._spec.video.codec, frame)
        self._guard = StateGuard(driver)
        with self._guard:
            self._marker = ContextMarker()
            self._inputs = InputCopier(driver, frame)
            self._converter = HostedConverter(
                driver, encoded, self._format, self._marker.is_current
            )
        try:
            self._open(encoded, self._source, self._converter)
        except BaseException:
            self._release()
            raise

    @property
    def dropped(self) -> int:
        """The number of frames lost to a slow encoder or disk, or left on the GPU at the end."""
        return super().dropped + self._lost

    def capture(self, time: float | None = None, **source: Any) -> bool:
        """Records the bound read framebuffer, or an input as `Readback.trigger` takes it.

        With `time`, in seconds, it waits for the encoder and drops nothing. Otherwise it stamps the
        frame by the clock, waits only for the first frame, and returns whether it was taken.
        """
        with self._callers_turn():
            self._require_context()
            if not self._takes_frame_at(time):
                return False
            now = monotonic()
            is_seldom, self._captured_at = now - self._captured_at > _SELDOM, now
            with self._guard:
                self._converter.collect(0)
                try:
                    is_taken = self._take(time, partial(self._inputs.read, **source))
                finally:
                    self._source.read = None
                self._converter.collect(math.inf if is_seldom else 0)
            return is_taken

    def _take(self, time: float | None, read: Callable[[], Texture]) -> bool:
        assert self._pipeline
        self._source.read = read
        if self._by_clock is None:
            self._start(self._pipeline, time)
        elif time is None:
            return self._pipeline.offer_frame(self._converter.has_room())
        else:
            texture = read()  # If the input is refused, the caller may try that time again.
            self._source.read = lambda: texture
            self._add_frame(self._pipeline, time, self._wait_for_room)
        return True

    def _require_context(self) -> None:
        if not self._marker.is_current():
            raise StateError("the context that made this GLRecorder is not current on this thread")

    def _wait_for_room(self) -> None:
        while not self._converter.has_room():
            self._converter.collect(math.inf, most=1)
            self._converter.has_room(_ROOM_WAIT)
            self._raise_failure()

    def flush(self) -> None:
        """Waits for the frames that are still on the GPU. Call it when you stop drawing."""
        with self._callers_turn():
            self._require_context()
            self._converter.drain()

    def _release(self) -> None:
        if self._marker.is_current():
            self._converter.collect(math.inf)
            for part in (self._converter, self._inputs, self._marker):
                part.close()
        elif lost := self._converter.abandon():  # Our objects go with their context.
            self._lost = lost
            log.warning(
                "the last %d frame(s) were still on the GPU, and are not in the file: "
                "call close() or flush() while the context is current",
                lost,
            )
