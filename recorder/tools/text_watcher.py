"""Waits for a text to be on a screen, or to have left it."""

import math
import os
import threading
import time

from recorder.errors import DeadlineError
from recorder.media.frame import channels
from recorder.results import Match
from recorder.text.grey import grey_of
from recorder.text.matching import Hit, Query
from recorder.text.model import Model
from recorder.text.reader import TextReader
from recorder.tools.viewer import Viewer

_MOST_THREADS = 4
_LEAST_INTERVAL = 0.03  # A screen that never rests is looked at no more often than this.
_READING_TURN = 0.1  # After reading for this long, it looks for newer lines.
_STAYS_GONE = 0.1  # A line that is being drawn anew is gone for a moment too.


class _Readers(threading.local):
    """Keeps a reader for each model, so that a later wait reads only the lines that are new."""

    def __init__(self) -> None:
        self.by_model: dict[str | None, TextReader] = {}


_readers = _Readers()


class TextWatcher:
    """Reads the viewer's pictures, the newest lines first."""

    def __init__(self, viewer: Viewer, text: str, model: str | None) -> None:
        if model not in _readers.by_model:
            threads = min(_MOST_THREADS, len(os.sched_getaffinity(0)))
            _readers.by_model[model] = TextReader(Model(model, threads), least_stay=math.inf)
        self._viewer, self._query, self._reader = viewer, Query(text), _readers.by_model[model]
        self._reader.model.check_can_read(self._query.phrase)
        self._reader.restart()
        self._take_picture()

    def _take_picture(self) -> None:
        self._reader.update(grey_of(channels(self._viewer.feed.frame.pixels)), time.time())
        self._viewer.feed.mark_used()

    def _hit(self) -> Hit | None:
        """Returns the topmost place of the text among the lines that have been read."""
        lines = self._reader.on_screen()
        hits = self._query.hits([line.text for line in lines], lines.__getitem__)
        shown = (hit for hit in hits if hit.end == math.inf)
        return min(shown, key=lambda hit: hit.last_box[1::-1], default=None)

    def _read_until_hit(self, until: float) -> tuple[Hit | None, bool]:
        """Reads until it finds the text, or the time is up. Also says if all lines are read."""
        while not (hit := self._hit()):
            if not self._reader.read_newest():
                return None, True
            if time.monotonic() >= until:
                return self._hit(), False
        return hit, False

    def wait(self, timeout: float | None, gone: bool, began: float | None = None) -> Match | None:
        """Returns the match, or None once it is `gone`. It reads the deadline's picture whole."""
        seen_at = time.monotonic()
        give_up = (began or seen_at) + (timeout or math.inf)
        while True:
            is_last = (now := time.monotonic()) >= give_up
            hit, has_read_all = self._read_until_hit(math.inf if is_last else now + _READING_TURN)
            if self._viewer.obstacle or (hit and gone):
                seen_at = time.monotonic()
            elif gone and has_read_all and (is_last or now >= seen_at + _STAYS_GONE):
                return None
            elif hit:
                if not is_last:  # The screen may have moved on while we read.
                    self._look(0)
                if hit := self._hit():
                    return Match(None, 0.0, 0.0, round(hit.start, 3), hit.last_box[:], hit.text)
            if is_last:
                what = "did not leave" if gone else "did not come onto"
                cause = f"; {self._viewer.obstacle}" if self._viewer.obstacle else ""
                raise DeadlineError(f"the text {what} the screen within {timeout:g} s{cause}")
            if hit or has_read_all:
                time.sleep(_LEAST_INTERVAL)
                self._look(min(give_up, time.monotonic() + _STAYS_GONE))
            else:
                self._look(0)

    def _look(self, deadline: float) -> None:
        """Takes a new picture if the screen changes before the deadline."""
        if self._viewer.wait_for_news(deadline) and self._viewer.feed.source_damage:
            self._take_picture()
