"""Draws the pointer."""

from recorder.filters.overlay import Overlay
from recorder.media.frame import Frame, Pointer, Sprite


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
        elif not before or before.image.tobytes() != pointer.image.tobytes():
            self._sprites = [Sprite(pointer.rect, pointer.image)] if pointer.image.any() else []
        elif self._sprites and (rect := pointer.rect) != self._sprites[0].at:
            self._sprites = [Sprite(rect, pointer.image)]
        return self._sprites
