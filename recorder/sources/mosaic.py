"""Lays several outputs out on one canvas, as the user sees them."""

import time
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from recorder import _native
from recorder.config.spec import SourceSpec
from recorder.media.frame import Pixels, Pointer
from recorder.media.geometry import Rect, Size, bounds, clipped
from recorder.sources.base import Monitor, check_region, pick_monitor
from recorder.sources.canvas import Canvas, MemoryCanvas
from recorder.sources.pictures import DmabufPicture, MemoryPicture, OutputPicture

if TYPE_CHECKING:
    from recorder.sources.texture_canvas import TextureCanvas


class Tile(NamedTuple):
    """One output of a compositor: its place and its resolution."""

    name: str
    logical: Rect  # on the desktop, in the units that slurp prints
    size: Size  # in pixels, upright


@dataclass
class _Place:
    rect: Rect  # on the canvas, and perhaps beyond it
    tile: Tile
    was_painted: bool = False
    unscaled: Pixels | None = None
    scaled: Pixels | None = None


class Mosaic:
    """Paints outputs onto a canvas at the sharpest one's scale, so that none loses resolution."""

    def __init__(self, spec: SourceSpec, monitors: list[Monitor]) -> None:
        """Refuses a monitor or a region that is not among `monitors`."""
        self.canvas: Canvas = MemoryCanvas()
        self.painted_at = 0.0
        self.layout_changes = -1
        self._masks = spec.window_masks if spec.window else spec.masks
        self._is_window = bool(spec.window)
        self._first_and_least: tuple[Size, Size] | None = None  # of a window's sizes
        self._area = spec.region
        self._monitor = pick_monitor(monitors, spec.monitor) if spec.monitor else None
        self._tiles: dict[Hashable, Tile] | None = None
        self._places: dict[Hashable, _Place] = {}
        if spec.region:
            check_region(spec.region, bounds(monitor.rect for monitor in monitors))
        self.description = f" monitor {self._monitor.name}" if self._monitor else ""
        self.description += f" region {spec.region}" if spec.region else ""

    def shows(self, key: Hashable) -> bool:
        return key in self._places

    def was_painted(self, key: Hashable) -> bool:
        return key in self._places and self._places[key].was_painted

    def use(self, canvas: Canvas) -> None:
        """Goes on in another canvas, which is black until it is painted."""
        canvas.reset(self.canvas.size, self.canvas.masks)
        self.canvas = canvas
        for place in self._places.values():
            place.unscaled = place.scaled = None

    def arrange(self, tiles: Mapping[Any, Tile]) -> bool:
        """Lays the tiles out. Returns whether that is a change, which makes the canvas black."""
        area, masks = self._area, self._masks
        chosen = {
            key: tile
            for key, tile in tiles.items()
            if (not self._monitor or tile.name == self._monitor.name)
            and (not area or area.overlap(tile.logical))
        }
        if chosen == self._tiles:
            return False
        self._tiles, self._places = chosen, {}
        self.layout_changes += 1
        if not chosen:
            self.canvas.reset(self.canvas.size)
            return True
        area = area or bounds(tile.logical for tile in chosen.values())
        if self._monitor:  # Its masks move with it.
            first = self._monitor.rect
            masks = tuple(mask.relative_to(first).moved(area.x, area.y) for mask in masks)
        if self._is_window:
            masks = self._window_masks(area.size)
        sharpest = max(chosen.values(), key=lambda tile: tile.size.width / tile.logical.width)

        def in_pixels(rect: Rect) -> Rect:
            return rect.relative_to(sharpest.logical).scaled(sharpest.logical.size, sharpest.size)

        places = {key: in_pixels(tile.logical) for key, tile in chosen.items()}
        for key, (x, y, width, height) in places.items():
            size = chosen[key].size
            # A logical size is rounded, and that alone is no cause to scale.
            if max(abs(width - size.width), abs(height - size.height)) <= 3:
                places[key] = Rect(x, y, *size)
        frame = in_pixels(self._area) if self._area else bounds(places.values())
        self._places = {key: _Place(places[key].relative_to(frame), chosen[key]) for key in chosen}
        # A compositor that scales smears what is masked over the pixels next to it.
        margin = 0 if all(tile.size == tile.logical.size for tile in chosen.values()) else 1
        self.canvas.reset(
            frame.size, [in_pixels(m.grown(margin)).relative_to(frame) for m in masks]
        )
        return True

    def _window_masks(self, size: Size) -> tuple[Rect, ...]:
        """Returns masks that hold wherever the window lies in a picture of that size.

        A menu that sticks out makes the picture larger, and may push the window away from its
        corner. The compositor tells only the new size, just as it does for a resize.
        """
        first, least = self._first_and_least or (size, size)
        least = Size(*map(min, least, size))
        self._first_and_least = first, least
        if size == first:
            return self._masks
        back = least.width - first.width, least.height - first.height
        ahead = size.width - least.width, size.height - least.height
        return tuple(bounds([mask.moved(*back), mask.moved(*ahead)]) for mask in self._masks)

    def paint(self, key: Hashable, picture: OutputPicture, damage: list[Rect] | None) -> None:
        """Copies the `damage` of an output's whole picture. None means all of it."""
        place, whole = self._places[key], picture.size.rect
        damage = [whole] if damage is None else clipped(damage, whole)
        if isinstance(picture, MemoryPicture):
            self._paint_pixels(place, picture, damage)
        elif damage:
            # Each part costs a wait for the GPU, so there is just one.
            self._paint_dmabuf(place, picture, bounds(damage))
        place.was_painted, self.painted_at = True, time.monotonic()

    def repaint(self, key: Hashable, picture: DmabufPicture) -> bool:
        """Copies all of the last picture again. Returns whether the canvas differed from it."""
        return self._paint_dmabuf(self._places[key], picture, picture.size.rect)

    def _paint_dmabuf(self, place: _Place, picture: DmabufPicture, damage: Rect) -> bool:
        canvas = cast("TextureCanvas", self.canvas)
        scaled = damage.scaled(picture.size, place.rect.size).moved(*place.rect[:2])
        part = scaled.overlap(canvas.size.rect)
        return part is not None and canvas.update_from_dmabuf(picture, place.rect, part)

    def _paint_pixels(self, place: _Place, picture: MemoryPicture, damage: list[Rect]) -> None:
        (packed, format), size = picture, picture.size
        seen = self.canvas.size.rect.relative_to(place.rect)
        if size == place.rect.size:
            for rect in clipped(damage, seen):
                self.canvas.update(format.unpack(packed[rect.slices]), rect.moved(*place.rect[:2]))
            return
        if place.unscaled is None or place.scaled is None or place.unscaled.shape != packed.shape:
            place.unscaled, damage = np.array(format.unpack(packed)), [size.rect]
            place.scaled = np.zeros(place.rect.size[::-1], np.uint32)
        else:  # Scaling costs far more than finding what has really changed.
            damage = [
                Rect(*box).moved(rect.x, rect.y)
                for rect in damage
                for box in _native.update(
                    place.unscaled[rect.slices], format.unpack(packed[rect.slices])
                )
            ]
        for rect in clipped((rect.scaled(size, place.rect.size) for rect in damage), seen):
            _native.scale(place.scaled, place.unscaled, rect)
            self.canvas.update(place.scaled[rect.slices], rect.moved(*place.rect[:2]))

    def place_pointer(self, key: Hashable, pointer: Pointer | None) -> Pointer | None:
        """Moves a pointer from the pixels of that output to those of the canvas."""
        if not pointer or not (place := self._places.get(key)):
            return None
        at = Rect(*pointer.position, 1, 1).scaled(place.tile.size, place.rect.size)
        return pointer._replace(position=(place.rect.x + at.x, place.rect.y + at.y))
