"""Finds what each action did to the screen: when it answered, and when it had settled."""

import bisect
import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

from recorder.footage.activity import LEAD_IN, unrest
from recorder.footage.archive import MAX_SKEW
from recorder.footage.frames import ROUNDING, to_rgb
from recorder.footage.gestures import Gesture, gestures, in_order
from recorder.footage.index import IndexRow
from recorder.footage.lookup import Cursor
from recorder.footage.selection import Span, jumps
from recorder.footage.video import Video
from recorder.media.frame import Bytes
from recorder.media.input import at_level
from recorder.media.levels import InputLevel
from recorder.media.packet import AnnotationType

# A page may stay as it is for over a second before the next one comes.
_SETTLED, _LONGEST_EFFECT = 2.0, 10.0
_STILL = 0.27  # `wait_still` returns after 0.3 s by default, and frames have whole ticks.
_CLOCK_ERROR = 0.002  # X counts whole milliseconds.


class Effect(NamedTuple):
    """The times of an action's two pictures, and how long the screen took to respond."""

    before: float
    after: float
    response: float | None  # None if nothing changed

    def in_footage(self, joined: "JoinedVideos") -> "Effect":
        before, after = (joined.in_footage(max(time, 0.0)) for time in self[:2])
        return Effect(before, after, self.response)


def _any_between(times: list[float], start: float, end: float) -> bool:
    """Returns whether any of the sorted `times` lies between `start` and `end`."""
    return bisect.bisect(times, start - ROUNDING) < bisect.bisect(times, end + ROUNDING)


class JoinedVideos:
    """Puts videos on one timeline, and adds back the idle time that a clip has left out.

    An action therefore has the same pictures in a clip as in the clip's source.
    """

    def __init__(self, videos: list[Video], input: InputLevel | None) -> None:
        """`input` is the most that the gestures tell."""
        self._videos, self._input = videos, input
        *self._starts, end = itertools.accumulate((video.duration for video in videos), initial=0.0)
        cuts = [
            (start + pause.time, idle)
            for start, video in zip(self._starts, videos, strict=True)
            for pause in (video.index.annotations(AnnotationType.PAUSE) if video.index else ())
            if isinstance(idle := pause.fields.get("idle"), float)
        ]
        self._cuts = [time for time, _ in cuts]  # in the footage
        self._idle = [*itertools.accumulate((idle for _, idle in cuts), initial=0.0)]  # before each
        self._cut_ends = [*map(self._with_idle, self._cuts)]
        self.duration = self._with_idle(end)
        self._cursor: Cursor | None = None
        self._latest: tuple[object, Bytes] | None = None

    def _with_idle(self, time: float) -> float:
        return time + self._idle[bisect.bisect(self._cuts, time + ROUNDING / 2)]

    def in_footage(self, time: float) -> float:
        """Converts to a time in the footage. A time that was cut out maps to just before it."""
        passed = bisect.bisect(self._cut_ends, time + ROUNDING / 2)
        before_next = [cut - 2 * ROUNDING for cut in self._cuts[passed : passed + 1]]
        return min([time - self._idle[passed], *before_next])

    def _split(self, time: float) -> tuple[Video, float]:
        """Returns the video that holds a time in the footage, and the time in that video."""
        number = max(0, bisect.bisect(self._starts, time + ROUNDING) - 1)
        return self._videos[number], time - self._starts[number]

    def gestures(self) -> list[Gesture]:
        return gestures(
            event._replace(time=self._with_idle(start + event.time))
            for start, video in zip(self._starts, self._videos, strict=True)
            for event in in_order([*video.marks, *at_level(video.inputs(), self._input)])
        )

    def _changes(self, found: list[Gesture]) -> list[float]:
        """Returns when the screen changed, except for cuts that come right before an action."""
        times = []
        for start, video in zip(self._starts, self._videos, strict=True):
            times += [start + time for time in unrest(video)]
            video.close()
        starts = sorted(gesture.first.time for gesture in found)
        lead_ins = [end for end in self._cut_ends if _any_between(starts, end, end + LEAD_IN)]
        times = [self._with_idle(time) for time in times]
        return [time for time in times if not _any_between(lead_ins, time, time)]

    def _last_frame(self, time: float, is_early_enough: Callable[[IndexRow], bool]) -> float | None:
        """Returns the time of the last frame up to `time` that passes. None without an index."""
        video, at = self._split(time)
        if not video.frame_index:
            return None
        rows = (row for row in video.frame_index.frames(at, at) if row.time <= at + ROUNDING)
        last = max((row.time for row in rows if is_early_enough(row)), default=-MAX_SKEW / 10)
        return self._with_idle(time - at + last)

    def _last_frame_before(self, gesture: Gesture) -> float:
        """Returns the time of the last frame that was grabbed before the gesture began."""
        time, clock = gesture.first.time, gesture.first.monotonic
        if gesture.type == "mark" or clock is None:
            return time
        # A frame has the time of its slot, but may have been grabbed after the input.
        found = self._last_frame(
            self.in_footage(time), lambda row: (row.monotonic or 0) < clock - _CLOCK_ERROR
        )
        return time if found is None else min(found, time)

    def _pauses(self) -> list[tuple[float, float]]:
        """Returns the time of each pause or gap, with that of the last frame before it."""
        found = []
        for time, before, after, _ in jumps([Span(one, 0, one.duration) for one in self._videos]):
            if after > before and not _any_between(self._cuts, time, time):
                middle = (before + after) / 2
                last = self._last_frame(time, lambda row, middle=middle: row.wall < middle)  # type: ignore[misc]
                at = self._with_idle(time)
                found.append((at, at - 2 * ROUNDING if last is None else last))
        return found

    def effects(self, found: list[Gesture]) -> list[Effect]:
        changes = self._changes(found) if found else []
        befores = [self._last_frame_before(gesture) for gesture in found]
        marks = sorted(gesture.first.time for gesture in found if gesture.type == "mark")
        effects, next_any, next_input = [], self.duration, self.duration
        pauses = [*self._pauses(), (math.inf, math.inf)]
        for gesture, before in zip(reversed(found), reversed(befores), strict=True):
            # A script may mark an action before its effect shows, so a mark cuts no input short.
            limit = next_any if gesture.type == "mark" else next_input
            _, last_before_pause = pauses[bisect.bisect(pauses, (gesture.first.time, -math.inf))]
            limit = min(limit, last_before_pause)
            is_last = limit == self.duration <= gesture.last.time + _LONGEST_EFFECT
            after = _settled_at(changes, before, gesture.last.time, limit, marks, is_last)
            first = changes[
                bisect.bisect(changes, before) : bisect.bisect(changes, after + ROUNDING)
            ][:1]
            response = round(max(0.0, first[0] - gesture.first.time), 6) if first else None
            effects.append(Effect(before, after, response))
            next_any, next_input = before, next_input if gesture.type == "mark" else before
        return effects[::-1]

    def rgb(self, time: float) -> Bytes:
        video, time = self._split(self.in_footage(max(time, 0.0)))
        if not self._cursor or self._cursor.video is not video:
            if self._cursor:
                self._cursor.video.close()
            self._cursor = Cursor(video)
        frame = self._cursor.picture_at(time)
        if not self._latest or self._latest[0] is not frame:
            self._latest = frame, to_rgb(frame)
        return self._latest[1].copy()


def _settled_at(
    changes: list[float], start: float, end: float, limit: float, marks: list[float], is_last: bool
) -> float:
    """Returns when the first change since `start` comes to rest after `end`, at most `limit`.

    A shorter rest is enough if the script goes on with one of its `marks`. So it is for the action
    that `is_last`, if the next change comes just before the end, where programs are closed.
    """
    limit = min(limit, end + _LONGEST_EFFECT)
    times = changes[bisect.bisect(changes, start) : bisect.bisect(changes, limit)]
    for time, following in itertools.pairwise([*times, math.inf]):
        since = max(time, end)
        next_mark = marks[bisect.bisect(marks, since + _STILL) :][:1]
        rested = min([since + _SETTLED - 2 * ROUNDING, *next_mark])
        if rested < following:
            return min(rested, limit)
        if is_last and following - since > _STILL and limit - following < _STILL:
            return following - 2 * ROUNDING
    return max(start, limit)
