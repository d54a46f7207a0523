"""Draws the pointer."""

from typing import NamedTuple, Protocol

import numpy as np

from recorder import _native
from recorder.filters.base import Filter
from recorder.media.frame import Frame, Pixels, Pointer, Texture
from recorder.media.geometry import Rect, clipped


class Overlay(Protocol):
    """Blends a small picture onto a frame, and can take it off again."""

    def draw(self, frame: Frame, at: Rect, image: Pixels) -> None: ...

    def erase(self) -> None: ...


class MemoryOverlay:
    def draw(self, frame: Frame, at: Rect, image: Pixels) -> None:
        self._place = frame.pixels[at.slices]
        self._covered = self._place.copy()
        _native.blend(self._place, image)

    def erase(self) -> None:
        self._place[...] = self._covered


def _overlay_for(frame: Frame) -> Overlay:
    if isinstance(frame.image, Texture):
        from recorder.gl.overlay import TextureOverlay

        return TextureOverlay()
    return MemoryOverlay()


class _Sprite(NamedTuple):
    at: Rect
    image: Pixels

    def looks_like(self, other: "_Sprite | None") -> bool:
        return other is not None and self.at == other.at and np.array_equal(self.image, other.image)


def _visible_part(pointer: Pointer, frame: Frame) -> _Sprite | None:
    whole = pointer.rect
    if not frame.masks and frame.size.rect.contains(whole):
        return _Sprite(whole, pointer.image) if np.count_nonzero(pointer.image) else None
    if not (at := whole.overlap(frame.size.rect)):
        return None
    image = pointer.image[at.within(whole).slices]
    if masks := clipped(frame.masks, at):
        image = image.copy()
        for mask in masks:
            image[mask.within(at).slices] = 0
    return _Sprite(at, image) if image.any() else None


class PointerFilter(Filter):
    def __init__(self) -> None:
        self._overlay: Overlay | None = None
        self._frame: Frame | None = None
        self._sprite: _Sprite | None = None

    def apply(self, frame: Frame) -> Frame:
        before, last = self._sprite, self._frame
        self._frame = frame
        # Most frames have the very pointer that the last one had.
        same_pointer = last and last.pointer is frame.pointer
        if last and same_pointer and (last.size, last.masks) == (frame.size, frame.masks):
            self.redo()
            return frame
        self._sprite = sprite = _visible_part(frame.pointer, frame) if frame.pointer else None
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
            self._overlay = self._overlay or _overlay_for(self._frame)
            self._overlay.draw(self._frame, *self._sprite)
