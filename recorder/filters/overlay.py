"""Small pictures that lie over a frame, such as the pointer.

They are drawn only for the moment in which the frame is converted, and are then taken off again.
So the source keeps a single picture, and an overlay can move with no new grab.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from operator import attrgetter

from recorder import _native
from recorder.media.frame import Damage, Frame, Sprite, Texture
from recorder.media.geometry import clipped

_NEXT_CHANGE, _PLACE = attrgetter("next_change"), attrgetter("at")


class Overlay(ABC):
    """Says what to draw over each frame."""

    next_change = math.inf  # when its sprites would change even if the frame did not

    @abstractmethod
    def sprites(self, frame: Frame) -> list[Sprite]:
        """Returns the same `Sprite` objects for as long as nothing has changed."""


def _visible_part(sprite: Sprite, frame: Frame) -> Sprite | None:
    """Returns the part that lies in the frame, and under none of its masks."""
    if not frame.masks and frame.size.rect.contains(sprite.at):
        return sprite
    if not (at := sprite.at.overlap(frame.size.rect)):
        return None
    image = sprite.image[at.relative_to(sprite.at).slices].copy()
    for mask in clipped(frame.masks, at):
        image[mask.relative_to(at).slices] = 0
    return Sprite(at, image) if image.any() else None


class Overlays:
    """Gives each frame the sprites of some overlays, and adds their changes to its damage."""

    def __init__(self, overlays: Sequence[Overlay]) -> None:
        self._overlays = overlays
        self._made_from: object = None
        self._visible: list[Sprite] = []

    @property
    def next_change(self) -> float:
        return min(map(_NEXT_CHANGE, self._overlays), default=math.inf)

    def place(self, frame: Frame) -> None:
        wanted = [sprite for overlay in self._overlays for sprite in overlay.sprites(frame)]
        if (made_from := (wanted, frame.size, frame.masks)) != self._made_from:
            before, self._made_from = self._visible, made_from
            self._visible = [part for one in wanted if (part := _visible_part(one, frame))]
            if frame.size.rect not in frame.damage:
                moved = sorted(map(_PLACE, {*before} ^ {*self._visible}))
                frame.damage = Damage([*frame.damage, *moved])
        frame.sprites = self._visible


@contextmanager
def sprites_drawn(frame: Frame) -> Iterator[None]:
    """Draws the frame's sprites onto its picture, and puts back what they covered at the end."""
    if frame.sprites and isinstance(frame.image, Texture):
        from recorder.gl.overlay import drawn_on_texture  # It loads OpenGL.

        with drawn_on_texture(frame.image, frame.sprites):
            yield
        return
    covered = []
    for sprite in frame.sprites:
        place = frame.pixels[sprite.at.slices]
        covered.append((place, place.copy()))
        _native.blend(place, sprite.image)
    try:
        yield
    finally:
        for place, pixels in reversed(covered):
            place[...] = pixels
