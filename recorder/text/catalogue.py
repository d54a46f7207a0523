"""Recognises a line by its pixels, wherever it is on the screen and despite a video's noise."""

import itertools
from collections import defaultdict
from typing import Generic, TypeVar

import cv2

from recorder.media.frame import Bytes, size_of
from recorder.media.geometry import Rect, Size

T = TypeVar("T")
# Noise can move an edge of a line's box by a pixel.
_SIZE_ERRORS = list(itertools.product((0, -1, 1), repeat=2))


def noise_limit(pixels: Bytes) -> float:
    """Returns how much a pixel of this line may differ without being part of another letter."""
    darkest, lightest, *_ = cv2.minMaxLoc(pixels)
    return min(max(0.3 * (lightest - darkest), 16), 64)


def are_alike(one: Bytes, other: Bytes, limit: float) -> bool:
    return one.shape == other.shape and cv2.norm(one, other, cv2.NORM_INF) <= limit


class Catalogue(Generic[T]):
    """Maps pictures of lines to values. Past `most_bytes`, it forgets the least recently used."""

    def __init__(self, most_bytes: float) -> None:
        self._by_size: dict[Size, dict[int, tuple[Bytes, T]]] = defaultdict(dict)
        self._by_age: dict[int, Size] = {}
        self._room, self._keys = most_bytes, itertools.count()

    def add(self, pixels: Bytes, value: T) -> None:
        key, size = next(self._keys), size_of(pixels)
        self._by_size[size][key], self._by_age[key] = (pixels, value), size
        self._room -= pixels.size
        while self._room < 0:
            size = self._by_age.pop(oldest := next(iter(self._by_age)))
            self._room += self._by_size[size].pop(oldest)[0].size

    def find(self, picture: Bytes, box: Rect) -> list[tuple[T, Rect]]:
        """Returns the values whose pixels are in that box, each with the exact place of those."""
        found, limit = [], noise_limit(picture[box.slices])
        for wider, taller in _SIZE_ERRORS:
            size = Size(box.width + wider, box.height + taller)
            if not (entries := self._by_size.get(size)):
                continue
            for x, y in {(box.x - dx, box.y - dy) for dx in (0, wider) for dy in (0, taller)}:
                shown = picture[(place := Rect(x, y, *size)).slices]
                for key, (pixels, value) in entries.items():
                    if are_alike(pixels, shown, limit):
                        self._by_age[key] = self._by_age.pop(key)
                        found.append((value, place))
        return found
