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
from recorder.config.options import parsed
from recorder.convert.hosted import HostedConverter
from recorder.errors import StateError, UsageError
from recorder.gl.driver import GL, Driver, integers
from recorder.gl.inputs import Inputs
from recorder.gl.marker import ContextMarker
from recorder.gl.state import StateGuard, forget_errors
from recorder.gl.windowing import current_context
from recorder.media.frame import Damage, Frame, Texture
from recorder.media.geometry import Size
from recorder.pipeline.feed import Feed
from recorder.pipeline.pipeline import Pipeline
from recorder.sources.base import Source

_SELDOM = 0.1  # A program that captures less often than this, in seconds, can wait for the GPU.
_ROOM_WAIT = 0.05

log = logging.getLogger(__name__)


class _CallerSource(Source):
    """Its owner sets `read`, and then offers the frame to the capture loop."""

    read: Callable[[], Texture]

    def capture(self, now: float) -> Frame:
        texture = self.read()
        return Frame(texture, texture.size, Damage([texture.size.rect]), now)


def _viewport_size() -> Size:
    size = Size(*integers(GL.GL_VIEWPORT)[2:])
    if min(size) < 2:
        raise UsageError("the viewport has no size yet: give size=(width, height)")
    return size


class GLRecorder(HostedRecorder):
    """Make it, and call `capture`, while the program's context is current."""

    def __init__(
        self,
        output: str | os.PathLike[str] | None = None,
        *,
        size: tuple[int, int] | str | None = None,
        **options: Any,
    ) -> None:
        """With no `size`, the video has that of the viewport."""
        super().__init__(output, options)
        self.dropped = 0
        self._source = _CallerSource()
        self._last_slot, self._captured_at = 0, -math.inf
        if current_context():
            forget_errors()
        driver = Driver.current()
        frame: Size = _viewport_size() if size is None else parsed("size", size, parsers.size)
        encoded = self._encoded_size(frame)
        self._guard = StateGuard(driver)
        with self._guard:
            self._marker = ContextMarker()
            self._inputs = Inputs(driver, frame)
            self._converter = HostedConverter(driver, encoded, self._format)
        try:
            self._open(encoded, Feed(self._source), self._converter)
        except BaseException:
            self._release()
            raise

    def capture(self, time: float | None = None, **source: Any) -> bool:
        """Records the bound read framebuffer, or an input as `Readback.trigger` takes it.

        With `time`, in seconds, it waits for the encoder and drops nothing. Without, it stamps
        the frame by the clock, never waits for the encoder, and returns whether it was taken.
        """
        with self._callers_turn():
            self._require_context()
            if not self._takes_frame_at(time):
                return False
            pipeline = self._pipeline
            assert pipeline
            self._source.read = partial(self._inputs.read, **source)
            now = monotonic()
            is_seldom, self._captured_at = now - self._captured_at > _SELDOM, now
            with self._guard:
                self._converter.collect(0)
                if time is not None:
                    self._offer_at(pipeline, float(time), self._wait_for_room)
                taken = time is not None or self._offer_now(pipeline, now)
                self._converter.collect(math.inf if is_seldom else 0)
            return taken

    def _require_context(self) -> None:
        if not self._marker.is_current():
            raise StateError("the context that made this GLRecorder is not current on this thread")

    def _wait_for_room(self) -> None:
        while not self._converter.has_room():
            self._converter.collect(math.inf, most=1)
            self._converter.has_room(_ROOM_WAIT)
            self._raise_failure()

    def _offer_now(self, pipeline: Pipeline, now: float) -> bool:
        if self._by_clock is None:
            self._begin_by_clock(pipeline)
            return True
        loop, scheduler = pipeline.capture, pipeline.scheduler
        time = scheduler.timeline.at(now)
        slot = int(time * self._spec.timing.fps)
        # A repeat may have taken this tick. The frame then gets the next, but none further ahead.
        if slot == self._last_slot or scheduler.last_time > time or not scheduler.may_look(now):
            return False
        self._last_slot = slot
        if pipeline.outputs.is_backed_up() or not self._converter.has_room():
            self.dropped += 1
            return False
        loop.repeat(scheduler.bridge(now) + scheduler.catch_up(now))
        loop.offer_now(now)
        return True

    def flush(self) -> None:
        """Waits for the frames that are still on the GPU. Call it when you stop drawing."""
        with self._callers_turn():
            self._require_context()
            self._hand_over()

    def _hand_over(self) -> None:
        if self._marker.is_current():
            self._converter.collect(math.inf)

    def _release(self) -> None:
        if self._marker.is_current():
            self._converter.collect(math.inf)
            for part in (self._converter, self._inputs, self._marker):
                part.close()
        elif lost := self._converter.abandon():  # Our objects go with their context.
            self.dropped += lost
            log.warning(
                "the last %d frame(s) were still on the GPU, and are not in the file: "
                "call close() or flush() while the context is current",
                lost,
            )
