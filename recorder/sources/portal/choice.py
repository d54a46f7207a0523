"""Holds what the dialog shared against what was asked for."""

from collections.abc import Sequence
from typing import NamedTuple

from recorder.config.spec import SourceSpec
from recorder.errors import CaptureError
from recorder.media.geometry import Rect, Size, bounds
from recorder.sources.base import check_region, pick_monitor
from recorder.sources.mosaic import Tile
from recorder.sources.wayland.desktop import Desktop
from recorder.sources.wayland.source import can_copy


class Shared(NamedTuple):
    node: int
    position: tuple[int, int] | None
    size: Size | None  # logical, or in pixels


def _possible_places(shared: Shared, tiles: Sequence[Tile], trust_origin: bool) -> list[Rect]:
    """Some portals give no position; wlroots' and Hyprland's put every monitor at the origin."""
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


class WrongChoice(CaptureError):
    """The user must be asked again."""

    def __init__(self, what: str) -> None:
        super().__init__(f"{what}; start again, and choose in the dialog")


class Choice:
    def __init__(self, desktop: Desktop | None, spec: SourceSpec) -> None:
        """Refuses what is not there before the user is asked."""
        self._desktop, self._spec = desktop, spec
        self._monitor = None
        if desktop and spec.monitor:
            self._monitor = pick_monitor(desktop.monitors(), spec.monitor)
        if desktop and spec.region:
            check_region(spec.region, bounds(monitor.rect for monitor in desktop.monitors()))
        self.window, self.several = bool(spec.window), not (spec.window or spec.monitor)
        self.name = f"window {spec.window}" if self.window else "desktop"
        if spec.monitor:
            self.name = f"monitor {self._monitor.name if self._monitor else spec.monitor}"

    def places(self, shared: list[Shared]) -> list[Rect | None]:
        """Returns where each shared stream is on the desktop, if that is known."""
        desktop, region = self._desktop, self._spec.region
        if not shared:
            raise WrongChoice("nothing was shared")
        if self.window:
            return [None] * len(shared)
        tiles = list(desktop.tiles().values()) if desktop else []
        trust_origin = not (desktop and can_copy(desktop))
        possible = [_possible_places(one, tiles, trust_origin) for one in shared]
        places = [one[0] if len(one) == 1 else None for one in possible]
        if self._monitor and possible[0] and self._monitor.rect not in possible[0]:
            raise WrongChoice(f"another monitor than {self._monitor.name} was shared")
        if None in places and (region or self._spec.masks):
            raise CaptureError(
                "--region and --mask cannot apply: the portal does not say where the monitor is"
            )
        if region and not bounds(filter(None, places)).contains(region):
            raise WrongChoice(f"region {region} is not on the monitors that were shared")
        return places
