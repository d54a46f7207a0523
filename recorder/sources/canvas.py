"""The picture as it is to be recorded, and what changed in it."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from recorder import _native
from recorder.geometry import Rect, Size, simplified
from recorder.media import Pixels


class Pointer(NamedTuple):
    image: Pixels  # the fourth byte is alpha, and the colours are premultiplied
    hotspot: tuple[int, int]
    position: tuple[int, int]  # of the hotspot, on the canvas

    @property
    def rect(self) -> Rect:
        (x, y), (left, top) = self.position, self.hotspot
        return Rect(x - left, y - top, self.image.shape[1], self.image.shape[0])


class Canvas:
    def __init__(self) -> None:
        self._pointer: Pointer | None = None
        self._pointer_rect = Rect(0, 0, 0, 0)
        self.reset(Size(1, 1))

    def reset(self, size: Size) -> None:
        """Begin again, all black."""
        self.size = size
        self.pixels: Pixels = np.zeros((size.height, size.width), np.uint32)
        self._changed = [size.rect]

    def paint(self, image: Pixels, at: Rect, expected: Iterable[Rect] | None = None) -> bool:
        """Take in a fresh grab of `at`, which this scribbles on.

        Returns whether anything changed outside `expected`.
        """
        self._draw_pointer(image, at)
        for rect in expected or ():
            self._update(image[rect.within(at).slices], rect)
        return self._update(image, at) and expected is not None

    def move_pointer(self, new: Pointer | None) -> list[Rect]:
        """Returns the parts that must be painted again for the move to show."""
        old = self._pointer
        if old and new and old.image is new.image and old.position == new.position:
            return []
        self._pointer = new
        self._pointer_rect = new.rect if new else Rect(0, 0, 0, 0)
        return [pointer.rect for pointer in (old, new) if pointer]

    def take_changes(self) -> list[Rect]:
        changed, self._changed = self._changed, []
        return simplified(changed)

    def _update(self, image: Pixels, at: Rect) -> bool:
        changes = _native.update(self.pixels[at.slices], image)
        self._changed += [Rect(at.x + x, at.y + y, w, h) for x, y, w, h in changes]
        return bool(changes)

    def _draw_pointer(self, image: Pixels, at: Rect) -> None:
        if self._pointer and (part := self._pointer_rect.overlap(at)):
            over = self._pointer.image[part.within(self._pointer_rect).slices]
            _native.blend(image[part.within(at).slices], over)
