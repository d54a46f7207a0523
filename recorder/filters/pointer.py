"""Draws the pointer."""

from recorder.filters.base import Filter
from recorder.filters.overlay import Overlay, Sprite, overlay_for
from recorder.media.frame import Frame
from recorder.media.geometry import clipped


class PointerFilter(Filter):
    def __init__(self) -> None:
        self._overlay: Overlay | None = None
        self._frame: Frame | None = None
        self._sprite: Sprite | None = None

    def apply(self, frame: Frame) -> Frame:
        before, last = self._sprite, self._frame
        self._frame = frame
        # Most frames have the very pointer that the last one had.
        same_pointer = last and last.pointer is frame.pointer
        if last and same_pointer and (last.size, last.masks) == (frame.size, frame.masks):
            self.redo()
            return frame
        pointer = frame.pointer
        sprite = Sprite(pointer.rect, pointer.image).visible_in(frame) if pointer else None
        self._sprite = sprite
        self.redo()
        if sprite and sprite.looks_like(before):
            return frame
        moved = [sprite.at] if sprite else []
        moved += clipped([before.at], frame.size.rect) if before else []
        return frame._replace(damage=frame.damage.plus(moved))

    def undo(self) -> None:
        if self._sprite and self._overlay:
            self._overlay.erase()

    def redo(self) -> None:
        if self._sprite and self._frame:
            self._overlay = self._overlay or overlay_for(self._frame)
            self._overlay.draw(self._frame, *self._sprite)

    def forget(self) -> None:
        self._overlay = self._frame = self._sprite = None
