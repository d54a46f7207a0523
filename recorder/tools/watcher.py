"""Waits for a screen to change or to settle. The pointer and a blinking caret are no change."""

import math
import time

from recorder.errors import DeadlineError
from recorder.media.caret import CaretDetector
from recorder.media.geometry import joined
from recorder.tools.viewer import Viewer

_LEAST_INTERVAL = 0.015  # A screen that never rests is looked at no more often than this.
_CARET_CHECK_INTERVAL = 0.1


class Watcher:
    """Follows the changes that come after the viewer's latest picture."""

    def __init__(self, viewer: Viewer) -> None:
        self._viewer = viewer
        self._carets = CaretDetector(viewer.feed.frame.pixels)

    def _changes_before(self, deadline: float) -> bool:
        """Returns True at the first real change, or False at the deadline."""
        feed = self._viewer.feed
        while self._viewer.wait_for_news(deadline):
            places = joined(feed.source_damage, reach=1)
            if places and self._carets.is_change(feed.frame.pixels, places, feed.frame.clock):
                return True
            if (left := deadline - time.monotonic()) <= 0:
                break
            time.sleep(min(_LEAST_INTERVAL, left))
        return False

    def wait_still(self, seconds: float, timeout: float | None, began: float | None = None) -> None:
        give_up = (began or time.monotonic()) + (timeout or math.inf)
        while True:
            settled_at = time.monotonic() + seconds
            if self._changes_before(min(settled_at, give_up)):
                time.sleep(min(_LEAST_INTERVAL, seconds))
                self._changes_before(0)  # What came meanwhile is part of the same change.
            elif settled_at <= give_up + _LEAST_INTERVAL and not self._viewer.obstacle:
                return
            if time.monotonic() >= give_up:
                raise self._too_late(f"was not still for {seconds:g} s", timeout)

    def wait_change(self, timeout: float | None) -> None:
        give_up = time.monotonic() + (timeout or math.inf)
        while not self._changes_before(min(give_up, time.monotonic() + _CARET_CHECK_INTERVAL)):
            if time.monotonic() >= self._carets.suspect_until:
                return
            if time.monotonic() >= give_up:
                raise self._too_late("did not change", timeout)

    def _too_late(self, what: str, timeout: float | None) -> DeadlineError:
        cause = f"; {self._viewer.obstacle}" if self._viewer.obstacle else ""
        return DeadlineError(f"the screen {what} within {timeout:g} s{cause}")
