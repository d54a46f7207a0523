"""Says where each shared stream lies on the desktop, as monitors move and change their scale."""

from collections.abc import Mapping

from recorder.media.geometry import Rect, Size, bounds
from recorder.sources.mosaic import Tile
from recorder.sources.portal.stream import Stream
from recorder.sources.wayland.desktop import Desktop

_WHOLE_DESKTOP = "all monitors"  # KDE can share them as one stream.


class Layout:
    """The portal gives a stream's place only once. From then on, its monitor tells."""

    def __init__(self, desktop: Desktop | None, places: Mapping[Stream, Rect | None]) -> None:
        self.tiles: dict[Stream, Tile] = {}
        self._desktop, self._first_places = desktop, places
        self._monitors = self._read_monitors()
        self._names = {
            stream: next((one.name for one in self._monitors.values() if one.logical == place), "")
            for stream, place in places.items()
        }
        self._is_unscaled: dict[Stream, bool] = {}  # whether it has just its monitor's pixels

    def _read_monitors(self) -> dict[str, Tile]:
        tiles = list(self._desktop.tiles().values()) if self._desktop else []
        if tiles:  # It comes last, so that a single monitor is known by its own name.
            tiles.append(Tile(_WHOLE_DESKTOP, bounds(tile.logical for tile in tiles), Size(0, 0)))
        return {tile.name: tile for tile in tiles}

    def follow_monitors(self) -> list[Stream]:
        """Takes in the desktop's news. Returns the streams whose pictures that has outdated."""
        before, self._monitors = self._monitors, self._read_monitors()
        if before == self._monitors:
            return []
        return [
            stream
            for stream, name in self._names.items()
            if name == _WHOLE_DESKTOP or before.get(name) != self._monitors.get(name)
        ]

    def measure(self) -> None:
        """Updates the tiles from the streams' pictures. It drops a picture of an earlier mode."""
        for stream, name in self._names.items():
            if stream.ended:
                self.tiles.pop(stream, None)
            elif stream.picture and (tile := self._tile(stream, name, stream.picture.size)):
                self.tiles[stream] = tile
            else:
                stream.picture = None

    def _tile(self, stream: Stream, name: str, size: Size) -> Tile | None:
        if monitor := self._monitors.get(name):
            is_unscaled = self._is_unscaled.setdefault(stream, size == monitor.size)
            return None if is_unscaled and size != monitor.size else monitor._replace(size=size)
        if name:  # Its monitor has gone.
            return None
        if not (before := self.tiles.get(stream)):
            right = max((tile.logical.right for tile in self.tiles.values()), default=0)
            return Tile("", self._first_places[stream] or Rect(right, 0, *size), size)
        resized = size.rect.scaled(before.size, before.logical.size)
        return before if size == before.size else Tile("", resized.moved(*before.logical[:2]), size)
