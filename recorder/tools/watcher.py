"""Looks at a screen on request, and waits for it to change or to settle."""

import math
import time

import numpy as np

from recorder import _native
from recorder.config.spec import SourceSpec
from recorder.errors import CaptureError, DeadlineError
from recorder.filters.base import Filter
from recorder.filters.fit import FitFilter
from recorder.filters.pointer import PointerFilter
from recorder.media.frame import Bytes, Frame
from recorder.media.geometry import Scale, Size, joined, sized
from recorder.pipeline.capture import Feed
from recorder.sources.base import NOT_ANSWERING
from recorder.sources.choice import open_source
from recorder.system.logs import Warnings
from recorder.system.wakeup import wait_readable
from recorder.tools.caret import CaretFilter

_LOOK_TIMEOUT = 2.0
_LEAST_INTERVAL = 0.015  # A screen that never rests is looked at no more often than this.
_LONGEST_SLEEP = 0.5


class _ChangeWatch(Filter):
    """It comes first, so that the pointer is no change."""

    def __init__(self) -> None:
        self.carets: CaretFilter | None = None
        self.is_armed = self.has_changed = False

    def apply(self, frame: Frame) -> Frame:
        if not self.is_armed:
            self.carets = None
        elif not self.carets:
            self.carets = CaretFilter(frame.pixels)
        elif frame.damage:
            places = joined(frame.damage, reach=1)
            self.has_changed |= self.carets.is_change(frame.pixels, places, frame.clock)
        return frame


class Watcher:
    """One thread at a time may use it."""

    def __init__(self, spec: SourceSpec, size: Size | Scale | None) -> None:
        self._warnings, self._watch = Warnings(), _ChangeWatch()
        self._source = open_source(spec, self._warnings)
        filters = [
            self._watch,
            PointerFilter(),
            *([FitFilter(sized(size, self._source.size))] if size else []),
        ]
        self._feed = Feed(self._source, filters)

    def close(self) -> None:
        self._source.close()

    def look(self) -> None:
        self._feed.poll(now := time.monotonic())
        self._frame = self._feed.capture(now, _LOOK_TIMEOUT)
        if NOT_ANSWERING in self._warnings:
            raise CaptureError(f"display {self._source.description} does not answer")

    def rgb(self) -> Bytes:
        width, height = self._frame.size
        rgb = np.empty((height, width, 3), np.uint8)
        _native.to_rgb(rgb.reshape(height, -1), self._frame.pixels)
        return rgb

    def begin_watching(self) -> None:
        self._watch.carets, self._watch.is_armed, self._watch.has_changed = None, True, False
        self.look()

    def end_watching(self) -> None:
        self._watch.is_armed = False

    def _changes_before(self, deadline: float) -> bool:
        """Sleeps until the display reports something, and returns at the first real change."""
        while True:
            news_at = self._feed.poll(now := time.monotonic())
            if news_at <= now:
                self._frame = self._feed.capture(now)
                if self._watch.has_changed:
                    self._watch.has_changed = False
                    return True
            if now >= deadline:
                return False
            if news_at <= now:
                time.sleep(min(_LEAST_INTERVAL, deadline - now))
            else:
                until = min(news_at, deadline, now + _LONGEST_SLEEP)
                wait_readable([self._source.fileno()], until - now)

    def wait_still(self, seconds: float, timeout: float | None, began: float | None = None) -> None:
        give_up = (began or time.monotonic()) + (timeout or math.inf)
        while True:
            settled_at = time.monotonic() + seconds
            if self._changes_before(min(settled_at, give_up)):
                time.sleep(min(_LEAST_INTERVAL, seconds))
                self._changes_before(0)  # What came meanwhile is part of the same change.
            elif settled_at <= give_up + _LEAST_INTERVAL and NOT_ANSWERING not in self._warnings:
                return
            if time.monotonic() >= give_up:
                raise self._too_late(f"was not still for {seconds:g} s", timeout)

    def wait_change(self, timeout: float | None) -> None:
        give_up = time.monotonic() + (timeout or math.inf)
        while not self._changes_before(min(give_up, time.monotonic() + _LONGEST_SLEEP / 5)):
            assert self._watch.carets
            if time.monotonic() >= self._watch.carets.suspect_until:
                return
            if time.monotonic() >= give_up:
                raise self._too_late("did not change", timeout)

    def _too_late(self, what: str, timeout: float | None) -> DeadlineError:
        frozen = "; the display does not answer" if NOT_ANSWERING in self._warnings else ""
        return DeadlineError(f"the screen {what} within {timeout:g} s{frozen}")
