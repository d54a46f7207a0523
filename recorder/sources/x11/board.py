"""Shows the outline and the countdown on X11, as windows that no window manager touches."""

from contextlib import suppress

from xcffib import xproto

from recorder.errors import RecorderError
from recorder.media.geometry import Rect
from recorder.sources.base import Monitor
from recorder.sources.guides import COLOURS, Panel
from recorder.sources.x11.server import Server
from recorder.sources.x11.targets import monitors_of
from recorder.system.liveness import OUTLINE_GRACE
from recorder.system.wakeup import wait_readable

_INPUT_SHAPE = 2
# Compositing managers draw no shadow for a window that has one of these. It would reach the video.
_NO_SHADOW = {"_GTK_FRAME_EXTENTS": [0, 0, 0, 0], "_COMPTON_SHADOW": [0]}


class X11Board:
    """Draws panels on an X display. `show` never waits for the server, which may be frozen."""

    def __init__(self, display: str, authorization: bytes | None) -> None:
        self._server = server = Server(display, authorization)
        self._windows: dict[Panel, tuple[int, int]] = {}  # each with a pixmap of what it covers
        self._pixels: dict[int, int] = {}
        with server.talking():
            self._atoms = {server.atom(name): value for name, value in _NO_SHADOW.items()}
            self._gc = server.connection.generate_id()
            mask = xproto.GC.SubwindowMode | xproto.GC.GraphicsExposures
            server.core.CreateGC(
                self._gc, server.root, mask, [xproto.SubwindowMode.IncludeInferiors, 0]
            )
            for colour in COLOURS:
                rgb = (257 * part for part in colour.to_bytes(3))
                self._pixels[colour] = (
                    server.core.AllocColor(server.screen.default_colormap, *rgb).reply().pixel
                )

    def monitors(self) -> list[Monitor]:
        with self._server.talking():
            return monitors_of(self._server)

    def _create(self, parent: int, place: Rect, colour: int) -> int:
        window: int = self._server.connection.generate_id()
        mask = xproto.CW.BackPixel | xproto.CW.OverrideRedirect
        kind = xproto.WindowClass.InputOutput
        self._server.core.CreateWindow(
            0, window, parent, *place, 0, kind, 0, mask, [self._pixels[colour], 1]
        )
        return window

    def _add(self, panel: Panel) -> tuple[int, int]:
        server, core = self._server, self._server.core
        window = self._create(server.root, panel.place, panel.colour)
        for stroke in panel.strokes:
            self._create(window, stroke, panel.stroke_colour)
        for atom, value in self._atoms.items():
            core.ChangeProperty(0, window, atom, xproto.Atom.CARDINAL, 32, len(value), value)
        if server.xfixes:
            server.xfixes.CreateRegion(nothing := server.connection.generate_id(), 0, [])
            server.xfixes.SetWindowShapeRegion(window, _INPUT_SHAPE, 0, 0, nothing)
            server.xfixes.DestroyRegion(nothing)
        beneath = server.connection.generate_id()
        core.CreatePixmap(server.screen.root_depth, beneath, server.root, *panel.place.size)
        core.CopyArea(server.root, beneath, self._gc, *panel.place[:2], 0, 0, *panel.place.size)
        core.MapSubwindows(window)
        core.MapWindow(window)
        return window, beneath

    def _remove(self, panel: Panel) -> None:
        core, (window, beneath) = self._server.core, self._windows.pop(panel)
        # A program that is slow to draw would otherwise go on showing the panel.
        core.CopyArea(beneath, window, self._gc, 0, 0, 0, 0, *panel.place.size)
        core.FreePixmap(beneath)
        core.DestroyWindow(window)

    def show(self, panels: list[Panel]) -> None:
        with self._server.talking():
            for panel in [one for one in self._windows if one not in panels]:
                self._remove(panel)
            self._windows |= {one: self._add(one) for one in panels if one not in self._windows}
            self._server.connection.flush()

    def close(self) -> None:
        with suppress(RecorderError):
            self.show([])
            # The server discards the requests of a client that has hung up, so await an answer.
            with self._server.talking():
                self._server.core.GetInputFocus()
                self._server.connection.flush()
            wait_readable([self._server.wire.descriptor], OUTLINE_GRACE)
        self._server.close()
