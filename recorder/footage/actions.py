"""Each action in a recording, with the picture just before it and the settled one after it."""

import bisect
import os
from collections.abc import Iterator
from contextlib import closing
from typing import Any, NamedTuple

from recorder.footage.activity import screen_events
from recorder.footage.archive import SEAM, open_archives
from recorder.footage.gestures import Gesture, gestures, in_order
from recorder.footage.lookup import Cursor
from recorder.footage.selection import Span, choose
from recorder.footage.shots import ROUNDING, to_rgb
from recorder.footage.video import Video
from recorder.media.frame import Bytes
from recorder.media.input import position_of

_SETTLED, _LONGEST_EFFECT = 1.0, 10.0
_CLOCK_ERROR = 0.002  # X counts whole milliseconds.


class Action(NamedTuple):
    type: str  # click, drag, scroll, shortcut, text or mark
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


class _Reel:
    """The videos of an archive on one time line."""

    def __init__(self, videos: list[Video]) -> None:
        self._videos, self.starts = videos, [0.0]
        for video in videos:
            self.starts.append(self.starts[-1] + video.duration)
        self.duration = self.starts.pop()
        self._cursor: Cursor | None = None
        self._latest: tuple[object, Bytes] | None = None

    def _split(self, time: float) -> tuple[Video, float]:
        number = max(0, bisect.bisect(self.starts, time + ROUNDING) - 1)
        return self._videos[number], time - self.starts[number]

    def gestures(self) -> list[Gesture]:
        return gestures(
            event._replace(time=start + event.time)
            for start, video in zip(self.starts, self._videos, strict=True)
            for event in in_order([*video.marks, *video.inputs()])
        )

    def changes(self) -> list[float]:
        times = []
        for start, video in zip(self.starts, self._videos, strict=True):
            times += [start + time for time in screen_events(Span(video, 0, video.duration))]
            video.close()
        return times

    def last_frame_before(self, gesture: Gesture) -> float:
        """A frame's time is that of its slot, so its grab may be later than the input."""
        event = gesture.first
        video, time = self._split(event.time)
        if gesture.type == "mark" or not video.index or event.monotonic is None:
            return event.time
        earlier = [
            row.time
            for row in video.index.frames(time, time)
            if row.time <= time and (row.monotonic or 0) < event.monotonic - _CLOCK_ERROR
        ]
        return event.time - time + max(earlier, default=-SEAM / 10)

    def rgb(self, time: float) -> Bytes:
        video, time = self._split(max(time, 0.0))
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
    changes, befores = reel.changes() if found else [], [*map(reel.last_frame_before, found)]
    times, next_any, next_input = [], reel.duration, reel.duration
    for gesture, before in zip(reversed(found), reversed(befores), strict=True):
        # A script may mark an action before its effect shows, so a mark ends no input's effect.
        limit = next_any if gesture.type == "mark" else next_input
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
            *(gesture.type, first.time, gesture.position, gesture.text),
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
