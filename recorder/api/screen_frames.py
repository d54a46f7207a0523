"""The screen as numpy frames, for live analysis."""

import logging
from collections import deque
from collections.abc import Generator
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np

from recorder import _native
from recorder.config import layers
from recorder.config.options import PICTURE_KEYS, Options
from recorder.config.resolve import resolve_source
from recorder.config.spec import SourceSpec, TimingSpec
from recorder.media.frame import Bytes, Frame, FrameInfo
from recorder.media.geometry import Rect, Scale, Size, sized
from recorder.pipeline.capture import CaptureLoop, Feed, screen_filters
from recorder.pipeline.scheduler import Scheduler
from recorder.sources.base import SourceEnded
from recorder.sources.choice import open_source
from recorder.system import logs
from recorder.system.logs import Warnings
from recorder.system.wakeup import Wakeup

_FIRST_LOOK_TIMEOUT = 1.0
log = logging.getLogger(__name__)


class ScreenFrame(NamedTuple):
    rgb: Bytes  # (height, width, 3), and the caller's own
    time: float  # seconds since the first frame
    changed: list[Rect]  # since the frame before


def frames(**options: Any) -> Generator[ScreenFrame, None, None]:
    """The screen now, and then each time that it has changed, at most `fps` times a second.

    Takes `fps`, `duration`, and the options that say what to record. Nothing is grabbed while the
    caller is busy, so a slow one always gets the newest picture.
    """
    chosen = Options.parse(layers.merged(options, [*PICTURE_KEYS, "fps", "duration"]))
    if chosen.verbose:
        logs.be_verbose()
    timing = TimingSpec(chosen.fps, duration=chosen.duration)
    return _frames(resolve_source(chosen), chosen.size, timing)


class _RgbSink:
    """Stands where a recording has its converter, and makes arrays for the caller."""

    def __init__(self) -> None:
        self.ready: deque[ScreenFrame] = deque()
        self._start: float | None = None

    def reserve(self, timeout: float = 0) -> bool:
        return True

    def submit(self, frame: Frame, tick: int, info: FrameInfo | None = None) -> None:
        if self._start is None:
            self._start = frame.clock
        rgb = np.empty((frame.size.height, frame.size.width, 3), np.uint8)
        _native.to_rgb(rgb.reshape(len(rgb), -1), frame.pixels)
        self.ready.append(ScreenFrame(rgb, frame.clock - self._start, list(frame.damage)))


def _frames(
    spec: SourceSpec, size: Size | Scale | None, timing: TimingSpec
) -> Generator[ScreenFrame, None, None]:
    with closing(open_source(spec, Warnings())) as source, closing(Wakeup()) as never_set:
        sink = _RgbSink()
        feed = Feed(source, screen_filters(sized(size, source.size)))
        loop = CaptureLoop(feed, Scheduler(timing), sink)
        try:
            loop.begin(_FIRST_LOOK_TIMEOUT)
            loop.resume(None)
            while sink.ready or loop.step(never_set):
                if sink.ready:
                    yield sink.ready.popleft()
        except SourceEnded as ending:
            if ending.fault:
                raise
            log.warning("the frames have ended early: %s", ending.reason.in_words)
