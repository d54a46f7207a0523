"""A screen source's copy of the picture, and what has really changed in it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any

import numpy as np

from recorder import _native
from recorder.media.frame import Damage, Frame, Pixels, Pointer, Texture
from recorder.media.geometry import Rect, Size, clipped, simplified, without


class Canvas(ABC):
    """Masks are applied here, before any filter. What lies under one is never read at all.

    So it cannot leak through a later step, and a change under a mask makes no damage.
    """

    def __init__(self) -> None:
        self.reset(Size(1, 1))

    def reset(self, size: Size, masks: Iterable[Rect] = ()) -> None:
        """Begins again, all black."""
        self.size = size
        self.masks = tuple(clipped(masks, size.rect))
        self._image = self._new_image(size)
        self._changed = [size.rect]

    def update(self, grab: Any, at: Rect, part: Rect | None = None) -> bool:
        """Takes in a grab of `at`, or that `part` of it. Returns whether anything differed."""
        count = len(self._changed)
        for piece in without(part or at, self.masks) if self.masks else [part or at]:
            self._changed += self._copy_changes(grab, at, piece)
        return len(self._changed) > count

    def frame(self, clock: float, pointer: Pointer | None = None) -> Frame:
        """The picture, with its damage since the last call."""
        damage, self._changed = Damage(simplified(self._changed)), []
        return Frame(self._image, self.size, damage, clock, pointer, self.masks)

    @abstractmethod
    def pixels(self) -> Pixels:
        """Returns the picture in memory. It is valid until the next update."""

    @abstractmethod
    def _new_image(self, size: Size) -> Pixels | Texture: ...

    @abstractmethod
    def _copy_changes(self, grab: Any, at: Rect, piece: Rect) -> list[Rect]:
        """Makes `piece` equal to the grab, and returns where it was not."""


class MemoryCanvas(Canvas):
    """Keeps the picture in ordinary memory."""

    def pixels(self) -> Pixels:
        return self._pixels

    def _new_image(self, size: Size) -> Pixels:
        self._pixels: Pixels = np.zeros((size.height, size.width), np.uint32)
        return self._pixels

    def _copy_changes(self, grab: Pixels, at: Rect, piece: Rect) -> list[Rect]:
        fresh = grab if piece is at else grab[piece.relative_to(at).slices]
        changes = _native.update(self._pixels[piece.slices], fresh)
        return [Rect(piece.x + x, piece.y + y, width, height) for x, y, width, height in changes]
