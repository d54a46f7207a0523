"""What a compositor offers, and where its outputs are."""

from recorder.errors import CaptureError
from recorder.media.geometry import Rect, Size
from recorder.sources.base import Monitor, NoDisplay
from recorder.sources.mosaic import Tile
from recorder.sources.pixels import Transform
from recorder.sources.wayland.wire import DISPLAY, Connection, Handler, read_string, string, words

_XDG_OUTPUTS = "zxdg_output_manager_v1"
_ANSWER_SECONDS = 5.0


class Output:
    def __init__(self, desktop: "Desktop", number: int, version: int) -> None:
        self.name = f"output-{number}"
        self.transform = Transform(0)
        self._desktop = desktop
        self._mode = Size(0, 0)
        self._scale = 1
        self._position = (0, 0)
        self._logical_size: Size | None = None
        self._followed = False
        self.object = desktop.bind_global(number, "wl_output", min(version, 4), self._on_event)

    def follow(self, xdg_outputs: int) -> None:
        if not self._followed:
            connection, self._followed = self._desktop.connection, True
            connection.send(xdg_outputs, 1, connection.new(self._on_xdg_event), self.object)

    @property
    def tile(self) -> Tile | None:
        size = self.transform.size(self._mode)
        logical = self._logical_size or Size(size.width // self._scale, size.height // self._scale)
        return (
            Tile(self.name, Rect(*self._position, *logical), size) if min(*size, *logical) else None
        )

    def _on_event(self, event: int, body: bytes) -> None:
        self._desktop.changed = True
        if event == 0:
            self.transform = Transform(words(body)[-1])
            self._position = self._position if self._logical_size else words(body)[:2]
        elif event == 1 and words(body)[0] & 1:  # the current mode
            self._mode = Size(*words(body)[1:3])
        elif event == 3:
            self._scale = max(1, words(body)[0])
        elif event == 4:
            self.name = read_string(body)

    def _on_xdg_event(self, event: int, body: bytes) -> None:
        self._desktop.changed = True
        if event == 0:
            self._position = words(body)
        elif event == 1:
            self._logical_size = Size(*words(body))
        elif event == 3:
            self.name = read_string(body)


class Desktop:
    def __init__(self, name: str) -> None:
        self.connection = connection = Connection(name)
        self.outputs: dict[int, Output] = {}
        self.changed = False  # something about the outputs, since this was last cleared
        self._globals: dict[str, tuple[int, int]] = {}
        self._xdg_outputs: int | None = None
        self._registry = connection.new(self._on_registry)
        connection.send(DISPLAY, 1, self._registry)
        try:
            if not (
                connection.round_trip(_ANSWER_SECONDS) and connection.round_trip(_ANSWER_SECONDS)
            ):
                raise CaptureError(f"Wayland display {name} does not answer")
        except BaseException:
            connection.close()
            raise

    def version(self, interface: str) -> int:
        """0 if the compositor lacks it."""
        return self._globals.get(interface, (0, 0))[1]

    def bind(self, interface: str, newest: int, handler: Handler | None = None) -> int:
        number, version = self._globals[interface]
        return self.bind_global(number, interface, min(version, newest), handler)

    def bind_global(
        self, number: int, interface: str, version: int, handler: Handler | None = None
    ) -> int:
        bound = self.connection.new(handler)
        self.connection.send(self._registry, 0, number, string(interface), version, bound)
        return bound

    def _on_registry(self, event: int, body: bytes) -> None:
        number = words(body)[0]
        if event == 1:
            self.changed |= self.outputs.pop(number, None) is not None
            return
        interface, version = read_string(body, 4), words(body)[-1]
        self._globals[interface] = number, version
        if interface == "wl_output":
            self.outputs[number] = Output(self, number, version)
        elif interface == _XDG_OUTPUTS:
            self._xdg_outputs = self.bind(_XDG_OUTPUTS, 2)
        for output in self.outputs.values():
            if self._xdg_outputs:
                output.follow(self._xdg_outputs)

    def tiles(self) -> dict[Output, Tile]:
        return {output: tile for output in self.outputs.values() if (tile := output.tile)}

    def monitors(self) -> list[Monitor]:
        if not (tiles := self.tiles()):
            raise NoDisplay(f"Wayland display {self.connection.name} has no outputs")
        return [Monitor(tile.name, tile.logical) for tile in tiles.values()]

    def close(self) -> None:
        self.connection.close()
