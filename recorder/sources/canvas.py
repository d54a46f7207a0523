"""The picture as it is to be recorded, and what changed in it."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from recorder import _native
from recorder.media.frame import Pixels
from recorder.media.geometry import Rect, Size, bounds, clipped, simplified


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

    def reset(self, size: Size, masks: Iterable[Rect] = ()) -> None:
        """Begin again, all black. Nothing is ever painted inside `masks`."""
        self.size = size
        self.masks = clipped(masks, size.rect)
        self.pixels = self._blank(size)
        self._changed = [size.rect]

    def _blank(self, size: Size) -> Pixels:
        return np.zeros((size.height, size.width), np.uint32)

    @property
    def pointer_position(self) -> tuple[int, int] | None:
        return self._pointer and self._pointer.position

    def paint(self, image: Pixels, at: Rect, expected: Iterable[Rect] | None = None) -> bool:
        """Take in a fresh grab of `at`, which this scribbles on unless it is read-only.

        Returns whether anything changed outside `expected`.
        """
        if not image.flags.writeable:
            self._paint_read_only(image, at)
            return False
        self._draw_pointer(image, at)
        for mask in clipped(self.masks, at):
            image[mask.within(at).slices] = 0
        for rect in expected or ():
            self._update(image[rect.within(at).slices], rect)
        return self._update(image, at) and expected is not None

    def _paint_read_only(self, image: Pixels, at: Rect) -> None:
        """Only the rows that are drawn over are copied."""
        overlays = clipped(self.masks + [self._pointer_rect] * bool(self._pointer), at)
        _, top, _, rows = bounds(overlays).within(at) if overlays else (0, 0, 0, 0)
        for start, stop in ((0, top), (top + rows, at.height)):
            if start < stop:
                self._update(image[start:stop], at._replace(y=at.y + start, height=stop - start))
        if rows:
            self.paint(image[top : top + rows].copy(), at._replace(y=at.y + top, height=rows))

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
