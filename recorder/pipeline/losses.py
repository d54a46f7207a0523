"""Estimates how many changes were lost while capture was late. It is pure.

A display only says that something has changed since the last look, not how often. So a loss is
counted only on evidence: changes came at a steady rate before a delay, and still do after it.
"""

from collections import deque

_CHANGES_KEPT = 9


class LossEstimate:
    """Follows the rhythm of the latest changes."""

    def __init__(self, period: float) -> None:
        self._period = period
        self._changes: deque[float] = deque(maxlen=_CHANGES_KEPT)  # seen in time, in a row
        self._suspected, self._confirm_by = 0, 0.0
        self._was_behind = False

    def note_change(self, time: float, slots_missed: int, had_idled: bool) -> int:
        """Returns how many losses this change proves. `had_idled` says that we waited for it."""
        lost, self._suspected = self._suspected if time <= self._confirm_by else 0, 0
        is_behind = slots_missed > 0 and not had_idled
        if is_behind and self._was_behind:  # The screen changes at least as fast as we can look.
            lost += slots_missed
        elif slots_missed and len(self._changes) > 1:
            interval = (self._changes[-1] - self._changes[0]) / (len(self._changes) - 1)
            due = int((time - self._changes[-1]) / max(interval, self._period))
            self._suspected = max(0, min(slots_missed, due - 1))
            self._confirm_by = time + 2 * interval + self._period
        if slots_missed:
            self._changes.clear()
        self._changes.append(time)
        self._was_behind = is_behind
        return lost
