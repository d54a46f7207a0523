"""Draws the pointer."""

from recorder.filters.overlay import Overlay
from recorder.media.frame import Frame, Pointer, Sprite


class PointerOverlay(Overlay):
    """Shows the pointer where the source says that it is."""

    def __init__(self) -> None:
        self._pointer: Pointer | None = None
        self._sprites: list[Sprite] = []

    def sprites(self, frame: Frame) -> list[Sprite]:
        if (pointer := frame.pointer) is not self._pointer:
            self._pointer = pointer
            self._sprites = [Sprite(pointer.rect, pointer.image)] if pointer else []
        return self._sprites
