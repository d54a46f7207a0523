"""Draws the pointer."""

import numpy as np

from recorder.filters.overlay import Overlay
from recorder.media.frame import Frame, Pixels, Pointer, Sprite


def _is_same(one: Pixels, other: Pixels) -> bool:
    return one is other or np.array_equal(one, other)


class PointerOverlay(Overlay):
    """Shows the pointer where the source says that it is."""

    def __init__(self) -> None:
        self._pointer: Pointer | None = None
        self._sprites: list[Sprite] = []

    def sprites(self, frame: Frame) -> list[Sprite]:
        pointer, before = frame.pointer, self._pointer
        if pointer is before:
            return self._sprites
        self._pointer = pointer
        if not pointer:
            self._sprites = []
        elif not before or not _is_same(before.image, pointer.image):
            self._sprites = [Sprite(pointer.rect, pointer.image)] if pointer.image.any() else []
        elif self._sprites and (rect := pointer.rect) != self._sprites[0].at:
            self._sprites = [Sprite(rect, pointer.image)]
        return self._sprites
