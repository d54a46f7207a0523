"""Shows the outline and the countdown on Wayland, as surfaces of the protocol wlr-layer-shell."""

import numpy as np

from recorder.errors import CaptureError
from recorder.media.frame import Pixels, size_of
from recorder.media.geometry import MAX_SIDE
from recorder.sources.base import Monitor
from recorder.sources.guides import Panel
from recorder.sources.wayland import protocol
from recorder.sources.wayland.desktop import Desktop
from recorder.sources.wayland.wire import Handler, string, words
from recorder.system.memory import new_memfd

_OVERLAY_LAYER, _TOP_LEFT, _OVER_OTHER_PANELS = 3, 1 | 4, -1
_ANSWER_SECONDS = 0.5  # A recording that has begun is held up for no longer than this.


class Layer:
    """One surface above all windows, which takes no input."""

    def __init__(
        self,
        desktop: Desktop,
        argb: Pixels,
        output: int = 0,
        corner: tuple[int, int] = (0, 0),
        on_event: Handler | None = None,
    ) -> None:
        """With no `output`, the compositor chooses one. `on_event` gets the surface's events."""
        self.is_shown = False
        self._wire = wire = desktop.connection
        needed = protocol.WL_SHM, protocol.WL_COMPOSITOR, protocol.LAYER_SHELL
        shm, compositor, shell = (desktop.shared(one, 1) for one in needed)
        pool, self._buffer = wire.new(protocol.WL_SHM_POOL), wire.new(protocol.WL_BUFFER)
        with open(new_memfd(argb.nbytes), "r+b", buffering=0) as memory:
            memory.write(argb.tobytes())
            wire.send(shm, "create_pool", pool, argb.nbytes, fd=memory.fileno())
        size, format = size_of(argb), protocol.WL_SHM_FORMAT_ARGB8888
        wire.send(pool, "create_buffer", self._buffer, 0, *size, 4 * size.width, format)
        wire.destroy(pool)
        self._surface = wire.new(protocol.WL_SURFACE, on_event)
        wire.send(compositor, "create_surface", self._surface)
        wire.send(compositor, "create_region", nothing := wire.new(protocol.WL_REGION))
        wire.send(self._surface, "set_input_region", nothing)
        wire.destroy(nothing)
        self._layer = layer = wire.new(protocol.LAYER_SURFACE, self._on_configure)
        where = output, _OVERLAY_LAYER, string("recorder")
        wire.send(shell, "get_layer_surface", layer, self._surface, *where)
        wire.send(layer, "set_size", *size)
        wire.send(layer, "set_anchor", _TOP_LEFT)
        wire.send(layer, "set_exclusive_zone", _OVER_OTHER_PANELS)
        wire.send(layer, "set_margin", corner[1], 0, 0, corner[0])
        wire.send(self._surface, "commit")

    def _on_configure(self, event: str, body: bytes) -> None:
        if event == "configure":
            self._wire.send(self._layer, "ack_configure", words(body)[0])
            self._wire.send(self._surface, "attach", self._buffer, 0, 0)
            self._wire.send(self._surface, "damage", 0, 0, MAX_SIDE, MAX_SIDE)
            self._wire.send(self._surface, "commit")
            self.is_shown = True

    def destroy(self) -> None:
        for made in (self._layer, self._surface, self._buffer):
            self._wire.destroy(made)


def _painted(panel: Panel) -> Pixels:
    pixels = np.full(panel.place.size[::-1], panel.colour, np.uint32)
    for stroke in panel.strokes:
        pixels[stroke.slices] = panel.stroke_colour
    return pixels | np.uint32(0xFF000000)


class WaylandBoard:
    """A surface belongs to one output, so a panel is cut into a piece for each."""

    def __init__(self, display: str) -> None:
        self._desktop = Desktop(display)
        self._layers: dict[Panel, list[Layer]] = {}
        if not self._desktop.version(protocol.LAYER_SHELL):
            self.close()
            raise CaptureError("this desktop lets no program draw above the windows")

    def monitors(self) -> list[Monitor]:
        return self._desktop.monitors()

    def _add(self, panel: Panel) -> list[Layer]:
        pixels = _painted(panel)
        return [
            Layer(
                self._desktop,
                pixels[part.relative_to(panel.place).slices],
                output.object,
                part.relative_to(tile.logical)[:2],
            )
            for output, tile in self._desktop.tiles().items()
            if (part := panel.place.overlap(tile.logical))
        ]

    def show(self, panels: list[Panel]) -> None:
        for panel in [one for one in self._layers if one not in panels]:
            for layer in self._layers.pop(panel):
                layer.destroy()
        self._layers |= {one: self._add(one) for one in panels if one not in self._layers}
        layers = [layer for pieces in self._layers.values() for layer in pieces]
        self._desktop.connection.wait_until(
            lambda: all(one.is_shown for one in layers), _ANSWER_SECONDS
        )

    def close(self) -> None:
        self._desktop.close()
