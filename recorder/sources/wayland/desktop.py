"""What a compositor offers, and where its outputs are."""

from recorder.errors import CaptureError
from recorder.media.geometry import Rect, Size
from recorder.media.transform import Transform
from recorder.sources.base import Monitor, NoDisplay
from recorder.sources.mosaic import Tile
from recorder.sources.wayland import protocol
from recorder.sources.wayland.wire import DISPLAY, Connection, Handler, read_string, string, words
from recorder.system.liveness import COMPOSITOR_DEADLINE


class Output:
    """Follows the name, the place and the mode of one of the compositor's outputs."""

    def __init__(self, desktop: "Desktop", number: int, version: int) -> None:
        self.name = f"output-{number}"
        self.transform = Transform(0)
        self._desktop = desktop
        self._mode = Size(0, 0)
        self._scale = 1
        self._position = (0, 0)
        self._logical_size: Size | None = None
        self._followed = False
        self.object = desktop.bind_global(number, protocol.WL_OUTPUT, version, self._on_event)

    def follow(self, xdg_outputs: int) -> None:
        if not self._followed:
            connection, self._followed = self._desktop.connection, True
            xdg_output = connection.new(protocol.XDG_OUTPUT, self._on_xdg_event)
            connection.send(xdg_outputs, "get_xdg_output", xdg_output, self.object)

    @property
    def tile(self) -> Tile | None:
        size = self.transform.size(self._mode)
        logical = self._logical_size or Size(size.width // self._scale, size.height // self._scale)
        place = Rect(*self._position, *logical)
        return Tile(self.name, place, size) if min(*size, *logical) else None

    def _on_event(self, event: str, body: bytes) -> None:
        self._desktop.changed = True
        if event == "geometry":
            x, y, *_, transform = words(body)
            self.transform = Transform(transform)
            if not self._logical_size:  # xdg-output's position is the better one.
                self._position = x, y
        elif event == "mode":
            flags, width, height, _refresh = words(body)
            if flags & protocol.WL_OUTPUT_MODE_CURRENT:
                self._mode = Size(width, height)
        elif event == "scale":
            self._scale = max(1, *words(body))
        elif event == "name":
            self.name = read_string(body)

    def _on_xdg_event(self, event: str, body: bytes) -> None:
        self._desktop.changed = True
        if event == "logical_position":
            self._position = words(body)
        elif event == "logical_size":
            self._logical_size = Size(*words(body))
        elif event == "name":
            self.name = read_string(body)


class Desktop:
    """A connection to a compositor, which keeps track of its globals and its outputs."""

    def __init__(self, name: str) -> None:
        self.connection = connection = Connection(name)
        self.outputs: dict[int, Output] = {}
        self.changed = False  # Each event about an output sets this. Its reader clears it.
        self._globals: dict[str, tuple[int, int]] = {}
        self._xdg_outputs: int | None = None
        self._shared: dict[protocol.Interface, int] = {}
        self._registry = connection.new(protocol.WL_REGISTRY, self._on_registry)
        connection.send(DISPLAY, "get_registry", self._registry)
        try:
            # The first round trip brings the globals, and the second the outputs' events.
            for _ in range(2):
                if not connection.round_trip(COMPOSITOR_DEADLINE):
                    raise CaptureError(f"Wayland display {name} does not answer")
        except BaseException:
            connection.close()
            raise

    def version(self, interface: protocol.Interface) -> int:
        """Returns the compositor's version of the interface, or 0 if it lacks that."""
        return self._globals.get(interface.name, (0, 0))[1]

    def bind(
        self, interface: protocol.Interface, newest: int, handler: Handler | None = None
    ) -> int:
        number, version = self._globals[interface.name]
        return self.bind_global(number, interface, min(version, newest), handler)

    def shared(self, interface: protocol.Interface, newest: int) -> int:
        """Returns a global whose events nobody needs. It is bound on first use."""
        if interface not in self._shared:
            self._shared[interface] = self.bind(interface, newest)
        return self._shared[interface]

    def bind_global(
        self, number: int, interface: protocol.Interface, version: int, handler: Handler | None
    ) -> int:
        bound = self.connection.new(interface, handler)
        self.connection.send(self._registry, "bind", number, string(interface.name), version, bound)
        return bound

    def _on_registry(self, event: str, body: bytes) -> None:
        number = words(body)[0]
        if event == "global_remove":
            self.changed |= self.outputs.pop(number, None) is not None
            return
        interface, version = read_string(body, 4), words(body)[-1]
        self._globals[interface] = number, version
        if interface == protocol.WL_OUTPUT.name:
            self.outputs[number] = Output(self, number, min(version, 4))
        elif interface == protocol.XDG_OUTPUT_MANAGER.name:
            self._xdg_outputs = self.bind(protocol.XDG_OUTPUT_MANAGER, 2)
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
