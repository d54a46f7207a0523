"""Ties time in a file to the wall clock."""

import bisect
from collections.abc import Sequence
from typing import NamedTuple


class Anchor(NamedTuple):
    """A time in a file with its Unix time. The two clocks run together until the next anchor."""

    time: float
    wall: float


class Stretch(NamedTuple):
    """A part of a file with no pause in it."""

    start: float
    end: float
    wall_start: float

    @property
    def wall_end(self) -> float:
        return self.wall_start + self.end - self.start


class WallClock:
    """Converts times in one file to Unix times, across its pauses."""

    def __init__(self, anchors: Sequence[Anchor], duration: float) -> None:
        ends = [anchor.time for anchor in anchors[1:]] + [duration]
        self.stretches = [
            Stretch(anchor.time, min(end, duration), anchor.wall)
            for anchor, end in zip(anchors, ends, strict=True)
            if anchor.time < min(end, duration)
        ] or [Stretch(0.0, duration, anchors[0].wall)]

    def wall_at(self, time: float) -> float:
        after = bisect.bisect(self.stretches, time, key=lambda stretch: stretch.start)
        stretch = self.stretches[max(0, after - 1)]
        return stretch.wall_start + time - stretch.start
