"""Tells real activity on a screen from a caret, a clock or a spinner. It does no I/O.

Those change the same small area again and again, whereas a typed letter changes an area once.
"""

import bisect
from collections.abc import Iterable
from typing import NamedTuple

from recorder.media.geometry import Rect, Size, bounds

_SMALL_SHARE, _SMALL_PIXELS = 0.03, 128 * 128
_SAME_PLACE, _WITHIN = 0.6, 0.9  # how much of a change its repeat, and all repeats, must cover
_BEAT = 1.25  # A caret, a spinner and a clock with seconds all change within this time.
_BEATS, _MINUTES = 3, 2  # After this many repeats, a change no longer counts as activity.
_CLOCK_STEPS = ((1.0, 0.3), (60.0, 2.0))  # the seconds between ticks, and their tolerance
_DIGITS, _MINUTE = 10, 60
_TWO_DIGITS = 2.0  # their width, in heights
_STEP, _TRAIL = 0.25, 0.6  # A moving pointer leaves a change this often, and is followed this long.
_ROAM = 32  # pixels


class Change(NamedTuple):
    """An area of the screen that changed at a time."""

    time: float
    place: Rect


def _overlap_area(one: Rect, other: Rect) -> int:
    return overlap.area if (overlap := one.overlap(other)) else 0


class _SmallChanges:
    def __init__(self, small: list[Change], start: float, end: float) -> None:
        self._changes, self._times = small, [change.time for change in small]
        self._start, self._end = start, end

    def _places(self, start: float, end: float) -> Iterable[Rect]:
        first, last = bisect.bisect(self._times, start), bisect.bisect_left(self._times, end)
        return (self._changes[number].place for number in range(first, last))

    def _changes_again(
        self, place: Rect, start: float, end: float, share: float = _SAME_PLACE
    ) -> bool:
        covered: list[Rect] = []
        for other in self._places(start, end):
            if overlap := other.overlap(place):
                covered = [bounds([overlap, *covered])]
                if covered[0].area >= share * place.area:
                    return True
        return False

    def _recurs(self, change: Change, needed: int, step: float, near: float, far: float) -> bool:
        """Returns whether the change repeats `needed` times, in windows that are `step` apart.

        The first window on each side lies from `near` to `far` seconds away from the change.
        """
        counts: list[int] = []
        for direction in (-1, 1):
            count = 0
            while sum(counts) + count < needed:
                centre = change.time + direction * count * step
                window = sorted((centre + direction * near, centre + direction * far))
                if not self._changes_again(change.place, *window):
                    break
                count += 1
            counts.append(count)
        # The first of a series of repeated changes counts as activity, unless the series may have
        # begun before the footage did.
        if sum(counts) < needed or not (counts[0] or change.time - far < self._start):
            return False
        # A narrow letter moves a wide caret only a little, so it reaches past both of its places.
        # The nearest changes do not count, or a brief message would be covered by its own end.
        (time, place), reach = change, _DIGITS * step
        windows = (time - reach, time - far), (time + far, time + reach)
        return any(self._changes_again(place, *window, _WITHIN) for window in windows)

    def recurs(self, change: Change) -> bool:
        each_beat = self._recurs(change, _BEATS, _BEAT, 0, _BEAT)
        return each_beat or self._recurs(change, _MINUTES, 60, 58, 62)

    def is_pointer_move(self, change: Change) -> bool:
        """Returns whether the change is a step of something that moves on both axes: a pointer."""
        trail = [change.place]
        at = bisect.bisect_left(self._times, change.time)
        for numbers in (range(at, len(self._changes)), range(at - 1, -1, -1)):
            last = change
            for other in map(self._changes.__getitem__, numbers):
                if abs(other.time - change.time) > _TRAIL or abs(other.time - last.time) > _STEP:
                    break
                if other.time != last.time and other.place.overlap(last.place):
                    trail.append((last := other).place)
        whole = bounds(trail)
        return all(
            whole.width > one.width + _ROAM and whole.height > one.height + _ROAM for one in trail
        )

    def is_carry(self, change: Change) -> bool:
        """Returns whether the change is a clock's tick that also turns the digits to the left."""
        time, place = change
        for step, error in _CLOCK_STEPS:
            around = [
                [one for one in self._places(at - error, at + error) if one.overlap(place)]
                for at in (time - step, time + step)
                if self._start < at - error and at + error < self._end
            ]
            if not around or not all(around):
                continue
            digit, later = around[0][0], around[-1][0]
            stays = 2 * _overlap_area(digit, later) >= min(digit.area, later.area)
            grows_left = digit.x - place.x > place.right - digit.right
            at = time - step if self._start < time - step - error else time + step
            if stays and grows_left and place.height <= 2 * digit.height and self._ticks(digit, at):
                # Two digits turn each tenth tick, and more each minute. A message ends sooner.
                ticks = _DIGITS - 1 if place.width <= _TWO_DIGITS * place.height else _MINUTE - 5
                return self._is_alone(change, ticks * step + error)
        return False

    def _is_alone(self, change: Change, reach: float) -> bool:
        time, place = change
        others = (*self._places(time - reach, time), *self._places(time, time + reach))
        return all(_overlap_area(other, place) < _WITHIN * place.area for other in others)

    def _ticks(self, digit: Rect, near: float) -> bool:
        first = bisect.bisect(self._times, near - _CLOCK_STEPS[-1][1])
        last = bisect.bisect(self._times, near + _CLOCK_STEPS[-1][1])
        return any(one.place == digit and self.recurs(one) for one in self._changes[first:last])


def event_times(changes: list[Change], frame: Size, start: float, end: float) -> list[float]:
    """Returns the times of the real activity among the changes seen from `start` to `end`."""
    limit = max(_SMALL_SHARE * frame.rect.area, _SMALL_PIXELS)
    small = _SmallChanges([one for one in changes if one.place.area <= limit], start, end)
    times: list[float] = []
    for change in changes:
        if times[-1:] == [change.time]:
            continue
        is_idle = change.place.area <= limit and (small.recurs(change) or small.is_carry(change))
        if not is_idle or small.is_pointer_move(change):
            times.append(change.time)
    return times
