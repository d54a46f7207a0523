"""Looks at a screen without recording it: for a screenshot, `grab`, the waits and `frames`."""

import time
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from recorder import _native
from recorder.config.spec import SourceSpec
from recorder.errors import CaptureError
from recorder.filters.fit import Scaler
from recorder.filters.overlay import sprites_drawn
from recorder.media.frame import Bytes, Damage, Pixels
from recorder.media.geometry import Scale, Size, sized
from recorder.pipeline.feed import Feed, screen_overlays
from recorder.sources.base import CancelToken, Condition
from recorder.sources.choice import open_source
from recorder.system import liveness
from recorder.system.logs import Warnings
from recorder.system.wakeup import wait_readable

T = TypeVar("T")
_LONGEST_SLEEP = 0.5


def to_rgb(pixels: Pixels) -> Bytes:
    """Returns a copy as (height, width, 3) RGB."""
    rgb = np.empty((*pixels.shape, 3), np.uint8)
    _native.to_rgb(rgb.reshape(len(rgb), -1), pixels)
    return rgb


class Viewer:
    """Opens a source, and keeps its latest picture. One thread at a time may use it."""

    def __init__(
        self,
        spec: SourceSpec,
        size: Size | Scale | None = None,
        on_wait: Callable[[str], None] = lambda _: None,
    ) -> None:
        self.warnings = Warnings()
        self.source = open_source(spec, self.warnings, CancelToken(on_wait))
        self.feed = Feed(self.source, screen_overlays(spec))
        self.size = size  # of the pictures that `read` gives
        self._scaler: Scaler | None = None

    def close(self) -> None:
        self.source.close()

    @property
    def obstacle(self) -> str | None:
        """Says why the latest picture may be out of date, if it may be."""
        if self.source.condition is Condition.FROZEN:
            return f"display {self.source.description} does not answer"
        is_live = self.source.condition is Condition.LIVE
        return None if is_live else "the desktop has suspended the screen sharing"

    def look(self) -> None:
        """Takes the picture as it is now. Raises CaptureError if the display gives none."""
        give_up = time.monotonic() + liveness.LOOK_DEADLINE
        self.feed.poll(time.monotonic())
        while self.source.condition in (Condition.CLOSED, Condition.SUSPENDED):
            if not wait_readable([self.source.fileno()], give_up - time.monotonic()):
                break
            self.feed.poll(time.monotonic())
        self.feed.capture(time.monotonic(), liveness.LOOK_DEADLINE)
        if self.obstacle:
            raise CaptureError(self.obstacle)

    def wait_for_news(self, deadline: float) -> bool:
        """Captures as soon as the display has news. Returns False if none comes in time."""
        while (news_at := self.feed.poll(now := time.monotonic())) > now:
            if now >= deadline:
                return False
            until = min(news_at, deadline, now + _LONGEST_SLEEP)
            wait_readable([self.source.fileno()], until - now)
        self.feed.capture(now)
        return True

    def read(self, convert: Callable[[Pixels], T]) -> tuple[T, Damage]:
        """Converts the latest picture, pointer and all. Also returns what has changed in it."""
        frame = self.feed.frame
        size = sized(self.size, frame.size)
        if not self._scaler or self._scaler.size != size:
            self._scaler = Scaler(size)
        with sprites_drawn(frame):
            fitted = self._scaler.fit(frame)
            result = convert(fitted.pixels), fitted.damage
        self.feed.mark_used()
        return result
