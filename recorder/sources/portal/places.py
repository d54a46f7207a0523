"""Where on the desktop a shared monitor is. Portals leave that out, or make it up."""

from collections.abc import Sequence
from typing import NamedTuple

from recorder.geometry import Rect, Size, bounds
from recorder.sources.mosaic import Tile


class Shared(NamedTuple):
    node: int
    position: tuple[int, int] | None
    size: Size | None  # logical, or in pixels


def possible_places(shared: Shared, tiles: Sequence[Tile], trust_origin: bool) -> list[Rect]:
    """wlroots' and Hyprland's portals say that every monitor is at the origin."""
    position = None if shared.position == (0, 0) and not trust_origin else shared.position
    if not tiles:
        return [Rect(*position, *shared.size)] if position and shared.size else []
    if shared.size == (whole := bounds(tile.logical for tile in tiles)).size:
        return [whole]
    found = [
        tile.logical
        for tile in tiles
        if position in (None, tile.logical[:2])
        and shared.size in (None, tile.size, tile.logical.size)
    ]
    return found or ([Rect(*position, *shared.size)] if position and shared.size else [])
