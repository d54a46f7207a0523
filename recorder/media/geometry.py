"""Sizes and rectangles, in pixels, with the origin at the top left."""

from collections.abc import Iterable
from functools import lru_cache
from operator import attrgetter, itemgetter
from typing import NamedTuple

from msgspec import Struct

MAX_SIDE = 16384
# Each rectangle costs a request or a call, so past this many, neighbours are joined.
MAX_RECTS = 12
_Y_THEN_X, _AREA = itemgetter(1, 0), attrgetter("area")


class Size(NamedTuple):
    """A width and a height."""

    width: int
    height: int

    def __str__(self) -> str:
        return f"{self.width}x{self.height}"

    @property
    @lru_cache  # noqa: B019
    def even(self) -> "Size":
        return Size(self.width + self.width % 2, self.height + self.height % 2)

    @property
    @lru_cache  # noqa: B019
    def rect(self) -> "Rect":
        return Rect(0, 0, self.width, self.height)

    def fitted_in(self, frame: "Size") -> "Rect":
        """Returns where a picture of this size goes in `frame`: centred, and as large as fits."""
        scale = min(frame.width / self.width, frame.height / self.height)
        width, height = max(1, round(self.width * scale)), max(1, round(self.height * scale))
        return Rect((frame.width - width) // 2, (frame.height - height) // 2, width, height)


class Scale(Struct, frozen=True):
    """A size that keeps the picture's shape. Either `height` or `percent` is set."""

    height: int | None = None
    percent: float | None = None


def sized(wanted: Size | Scale | None, picture: Size) -> Size:
    if not isinstance(wanted, Scale):
        return wanted or picture
    factor = wanted.height / picture.height if wanted.height else (wanted.percent or 100) / 100
    return Size(*(min(MAX_SIDE, max(1, round(side * factor))) for side in picture))


class Rect(NamedTuple):
    """A rectangle, given by its top left corner and its size."""

    x: int
    y: int
    width: int
    height: int

    def __str__(self) -> str:
        return f"{self.width}x{self.height}{self.x:+}{self.y:+}"

    @property
    def size(self) -> Size:
        return Size(self.width, self.height)

    @property
    def right(self) -> int:
        return self.x + self.width

    @property
    def bottom(self) -> int:
        return self.y + self.height

    @property
    def area(self) -> int:
        return self.width * self.height

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.y, self.y + self.height), slice(self.x, self.x + self.width)

    def moved(self, dx: int, dy: int) -> "Rect":
        return Rect(self.x + dx, self.y + dy, self.width, self.height)

    def grown(self, by: int) -> "Rect":
        return Rect(self.x - by, self.y - by, self.width + 2 * by, self.height + 2 * by)

    def relative_to(self, outer: "Rect") -> "Rect":
        """Returns this rectangle, measured from the corner of `outer`."""
        return self.moved(-outer.x, -outer.y)

    def overlap(self, other: "Rect") -> "Rect | None":
        x, y = max(self.x, other.x), max(self.y, other.y)
        width = min(self.x + self.width, other.x + other.width) - x
        height = min(self.y + self.height, other.y + other.height) - y
        return Rect(x, y, width, height) if width > 0 and height > 0 else None

    def contains(self, other: "Rect") -> bool:
        (x, y, width, height), (left, top, across, down) = self, other
        return x <= left <= x + width - across and y <= top <= y + height - down

    def has_point(self, x: int, y: int) -> bool:
        return self.x <= x < self.right and self.y <= y < self.bottom

    def fitted(self, picture: Size, frame: Size) -> "Rect":
        """Returns where this part of a picture lies once the picture is fitted into the frame."""
        place = picture.fitted_in(frame)
        return self.scaled(picture, place.size).moved(place.x, place.y)

    def scaled(self, old: Size, new: Size) -> "Rect":
        """Returns all pixels that this touches when its picture is scaled from `old` to `new`."""
        x, y = self.x * new.width // old.width, self.y * new.height // old.height
        right = -(-(self.x + self.width) * new.width // old.width)
        bottom = -(-(self.y + self.height) * new.height // old.height)
        return Rect(x, y, right - x, bottom - y)


def bounds(rects: Iterable[Rect]) -> Rect:
    (left, top, width, height), *others = rects
    right, bottom = left + width, top + height
    for x, y, width, height in others:
        left, right = min(left, x), max(right, x + width)
        top, bottom = min(top, y), max(bottom, y + height)
    return Rect(left, top, right - left, bottom - top)


def clipped(rects: Iterable[Rect], frame: Rect) -> list[Rect]:
    parts = []
    for rect in rects:
        if part := rect if frame.contains(rect) else rect.overlap(frame):
            parts.append(part)
    return parts


def simplified(rects: list[Rect]) -> list[Rect]:
    """Covers `rects` with at most MAX_RECTS, whose total area is no more than their bounds'."""
    if len(rects) < 2:
        return list(rects)
    rects = sorted(set(rects), key=_Y_THEN_X)
    if len(rects) > MAX_RECTS:
        step = -(-len(rects) // MAX_RECTS)
        rects = [bounds(rects[at : at + step]) for at in range(0, len(rects), step)]
    whole = bounds(rects)
    return [whole] if sum(map(_AREA, rects)) >= whole.area * 0.9 else rects


def joined(rects: Iterable[Rect], reach: int) -> list[Rect]:
    """Joins the rectangles that lie within `reach` of each other."""
    places: list[Rect] = []
    for rect in rects:
        near = [one for one in places if one.grown(reach).overlap(rect)]
        places = [one for one in places if one not in near] + [bounds([rect, *near])]
    return places


def without(rect: Rect, holes: Iterable[Rect]) -> list[Rect]:
    """Returns rectangles that together cover just the part of `rect` that lies in no hole."""
    parts = [rect]
    for hole in holes:
        parts = [piece for part in parts for piece in _around(part, hole)]
    return parts


def _around(rect: Rect, hole: Rect) -> list[Rect]:
    if not (cut := rect.overlap(hole)):
        return [rect]
    pieces = (
        Rect(rect.x, rect.y, rect.width, cut.y - rect.y),
        Rect(rect.x, cut.y, cut.x - rect.x, cut.height),
        Rect(cut.right, cut.y, rect.right - cut.right, cut.height),
        Rect(rect.x, cut.bottom, rect.width, rect.bottom - cut.bottom),
    )
    return [piece for piece in pieces if piece.area]
