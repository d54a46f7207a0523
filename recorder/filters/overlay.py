"""Small pictures that are blended onto a frame, and taken off again."""

from typing import NamedTuple, Protocol

import numpy as np

from recorder import _native
from recorder.media.frame import Frame, Pixels
from recorder.media.geometry import Rect, clipped


class Overlay(Protocol):
    def draw(self, frame: Frame, at: Rect, image: Pixels) -> None: ...

    def erase(self) -> None: ...


class MemoryOverlay:
    def draw(self, frame: Frame, at: Rect, image: Pixels) -> None:
        self._place = frame.pixels[at.slices]
        self._covered = self._place.copy()
        _native.blend(self._place, image)

    def erase(self) -> None:
        self._place[...] = self._covered


def overlay_for(frame: Frame) -> Overlay:
    if frame.is_texture:
        from recorder.gl.overlay import TextureOverlay

        return TextureOverlay()
    return MemoryOverlay()


class Sprite(NamedTuple):
    at: Rect
    image: Pixels  # The fourth byte is alpha, and the colours are premultiplied.

    def looks_like(self, other: "Sprite | None") -> bool:
        return other is not None and self.at == other.at and np.array_equal(self.image, other.image)

    def visible_in(self, frame: Frame) -> "Sprite | None":
        """The part that lies in the frame, and under none of its masks."""
        if not frame.masks and frame.size.rect.contains(self.at):
            return self if np.count_nonzero(self.image) else None
        if not (at := self.at.overlap(frame.size.rect)):
            return None
        image = self.image[at.within(self.at).slices]
        if masks := clipped(frame.masks, at):
            image = image.copy()
            for mask in masks:
                image[mask.within(at).slices] = 0
        return Sprite(at, image) if image.any() else None
