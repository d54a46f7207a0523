"""A line of text that has been read: what it said, where it was, and when."""

import bisect
import math
from collections.abc import Sequence

from msgspec import Struct

from recorder.media.geometry import Rect


class Line(Struct, array_like=True):
    """Each character has its own times, since a part of a line may change while the rest stays."""

    text: str
    edges: list[int]  # Character n lies from edges[n] to edges[n + 1], counted from the box's left.
    starts: list[float]
    ends: list[float]  # infinite while the character is still on screen
    height: int
    path: list[tuple[float, int, int]]  # each time that it moved, with its new top left corner

    def times(self, first: int = 0, last: int | None = None) -> tuple[float, float]:
        """Returns from when to when all of text[first:last] was on screen."""
        numbers = range(len(self.starts))[first:last]
        numbers_with_ink = [n for n in numbers if self.text[n : n + 1] != " "] or numbers
        return (
            max(self.starts[n] for n in numbers_with_ink),
            min(self.ends[n] for n in numbers_with_ink),
        )

    def frames(self, times: Sequence[float], first: int = 0, last: int | None = None) -> range:
        """Returns which of the pictures at those times show all of text[first:last]."""
        return range(*(bisect.bisect_left(times, time) for time in self.times(first, last)))

    def box_at(self, time: float, first: int = 0, last: int | None = None) -> Rect:
        """Returns where text[first:last] was at that time."""
        _, x, y = self.path[max(0, bisect.bisect(self.path, (time, math.inf)) - 1)]
        left, right = self.edges[first], self.edges[-1 if last is None else last]
        return Rect(x + left, y, max(1, right - left), self.height)


def follows(line: Rect, other: Rect) -> bool:
    """Returns whether text would go on in `other`: to the right of `line`, or just below it."""
    height = max(line.height, other.height)
    if line.y < other.y + other.height / 2 < line.bottom:
        return -2 <= other.x - line.right <= 3 * height
    return -height / 3 <= other.y - line.bottom <= 1.5 * height and other.x < line.right
