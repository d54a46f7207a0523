"""Each action in a recording, with the picture just before it and the settled one after it."""

import bisect
import itertools
import math
import os
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any, NamedTuple

from recorder.footage.activity import LEAD_IN, screen_events
from recorder.footage.archive import SEAM, open_archives
from recorder.footage.frames import ROUNDING, to_rgb
from recorder.footage.gestures import Gesture, gestures, in_order
from recorder.footage.index import Row
from recorder.footage.lookup import Cursor
from recorder.footage.selection import Span, choose, jumps
from recorder.footage.video import Video
from recorder.media.frame import Bytes
from recorder.media.input import position_of
from recorder.media.packet import AnnotationType

_SETTLED, _LONGEST_EFFECT = 1.0, 10.0
_CLOCK_ERROR = 0.002  # X counts whole milliseconds.


class Action(NamedTuple):
    type: str  # click, drag, scroll, shortcut, text, typing or mark
    time: float  # in the file; for a folder, in all of its footage
    position: tuple[int, int] | None  # of the pointer, in the frame
    text: str | None  # what was typed, the shortcut, or the mark's label
    before: Bytes
    after: Bytes
    wall: float
    duration: float
    end_position: tuple[int, int] | None  # of a drag
    button: str | None
    scroll: tuple[int, int] | None  # steps to the right, and down
    data: Any  # of a mark


def _has_one(times: list[float], start: float, end: float) -> bool:
    """Whether one of those sorted times lies from `start` to `end`."""
    return bisect.bisect(times, start - ROUNDING) < bisect.bisect(times, end + ROUNDING)


class _Reel:
    """The videos of an archive on one time line, with the idle time that a clip left out put back.

    So an action has the same pictures in a clip as in its source.
    """

    def __init__(self, videos: list[Video]) -> None:
        self._videos = videos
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
        """For a time that was left out, that is the last moment before the cut."""
        passed = bisect.bisect(self._cut_ends, time + ROUNDING / 2)
        before_next = [cut - 2 * ROUNDING for cut in self._cuts[passed : passed + 1]]
        return min([time - self._idle[passed], *before_next])

    def _split(self, time: float) -> tuple[Video, float]:
        """From a time in the footage to one in a video."""
        number = max(0, bisect.bisect(self._starts, time + ROUNDING) - 1)
        return self._videos[number], time - self._starts[number]

    def gestures(self) -> list[Gesture]:
        return gestures(
            event._replace(time=self._with_idle(start + event.time))
            for start, video in zip(self._starts, self._videos, strict=True)
            for event in in_order([*video.marks, *video.inputs()])
        )

    def changes(self, found: list[Gesture]) -> list[float]:
        """A cut changes all of the picture. Right before an action, that is no event."""
        times = []
        for start, video in zip(self._starts, self._videos, strict=True):
            times += [start + time for time in screen_events(Span(video, 0, video.duration))]
            video.close()
        starts = sorted(gesture.first.time for gesture in found)
        lead_ins = [end for end in self._cut_ends if _has_one(starts, end, end + LEAD_IN)]
        return [time for time in map(self._with_idle, times) if not _has_one(lead_ins, time, time)]

    def _last_frame(self, time: float, is_early_enough: Callable[[Row], bool]) -> float | None:
        """Of those up to that time in the footage. None if there is no index to tell."""
        video, at = self._split(time)
        if not (video.index and video.has_frame_rows):
            return None
        rows = (row for row in video.index.frames(at, at) if row.time <= at + ROUNDING)
        last = max((row.time for row in rows if is_early_enough(row)), default=-SEAM / 10)
        return self._with_idle(time - at + last)

    def last_frame_before(self, gesture: Gesture) -> float:
        """A frame's time is that of its slot, so its grab may be later than the input."""
        time, clock = gesture.first.time, gesture.first.monotonic
        if gesture.type == "mark" or clock is None:
            return time
        found = self._last_frame(
            self.in_footage(time), lambda row: (row.monotonic or 0) < clock - _CLOCK_ERROR
        )
        return time if found is None else min(found, time)

    def pauses(self) -> list[tuple[float, float]]:
        """The time of each pause or gap, and that of the last frame before it."""
        found = []
        for time, before, after, _ in jumps([Span(one, 0, one.duration) for one in self._videos]):
            if after > before and not _has_one(self._cuts, time, time):
                middle = (before + after) / 2
                last = self._last_frame(time, lambda row, middle=middle: row.wall < middle)  # type: ignore[misc]
                at = self._with_idle(time)
                found.append((at, at - 2 * ROUNDING if last is None else last))
        return found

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


def _settled(changes: list[float], start: float, end: float, limit: float) -> float:
    """When the first change since `start` has come to rest after `end`, but at most `limit`."""
    limit = min(limit, end + _LONGEST_EFFECT)
    rested = None
    for time in changes[bisect.bisect(changes, start) : bisect.bisect(changes, limit)]:
        if rested is not None and time > rested:
            break
        rested = max(time, end) + _SETTLED
    return max(start, limit if rested is None else min(rested - 2 * ROUNDING, limit))


def _picture_times(reel: _Reel, found: list[Gesture]) -> list[tuple[float, float]]:
    changes, befores = reel.changes(found) if found else [], [*map(reel.last_frame_before, found)]
    times, next_any, next_input = [], reel.duration, reel.duration
    pauses = [*reel.pauses(), (math.inf, math.inf)]
    for gesture, before in zip(reversed(found), reversed(befores), strict=True):
        # A script may mark an action before its effect shows, so a mark ends no input's effect.
        limit = next_any if gesture.type == "mark" else next_input
        _, last_before_pause = pauses[bisect.bisect(pauses, (gesture.first.time, -math.inf))]
        limit = min(limit, last_before_pause)
        times.append((before, _settled(changes, before, gesture.last.time, limit)))
        next_any, next_input = before, next_input if gesture.type == "mark" else before
    return times[::-1]


def _actions(reel: _Reel) -> Iterator[Action]:
    found = reel.gestures()
    times = _picture_times(reel, found)
    # The pictures are decoded in order of time, and each waits until its action is whole.
    wanted = sorted(
        ((time, n, side) for n, both in enumerate(times) for side, time in enumerate(both)),
        reverse=True,
    )
    pictures: dict[tuple[int, int], Bytes] = {}
    for number, gesture in enumerate(found):
        while (number, 1) not in pictures:
            time, whose, side = wanted.pop()
            pictures[whose, side] = reel.rgb(time)
        first, last = gesture.first, gesture.last
        yield Action(
            *(gesture.type, reel.in_footage(first.time), gesture.position, gesture.text),
            *(pictures.pop((number, 0)), pictures.pop((number, 1))),
            wall=first.wall,
            duration=last.time - first.time,
            end_position=position_of(last) if gesture.type == "drag" else None,
            button=gesture.button,
            scroll=gesture.scroll,
            data=gesture.data,
        )


def actions(path: str | os.PathLike[str], name: str | None = None) -> Iterator[Action]:
    """Of a recording, or of a folder of segments, in which `name` picks a series."""
    path = os.path.abspath(path)
    archive = choose(open_archives(path, name), path, None)

    def read() -> Iterator[Action]:
        with closing(archive):
            videos = [video for _, video in archive.videos()]
            for video in videos:
                video.checked_index()  # Without it, the input would silently be missing.
            yield from _actions(_Reel(videos))

    return read()
