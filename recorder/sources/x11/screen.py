"""Which part of an X screen to record: all of it, a monitor or a region."""

from typing import NamedTuple

from xcffib import xproto

from recorder.config.spec import SourceSpec
from recorder.errors import CaptureError
from recorder.media.geometry import Rect
from recorder.sources.base import Monitor, check_region, pick_monitor
from recorder.sources.x11.server import Server
from recorder.sources.x11.wire import Event


class View(NamedTuple):
    drawable: int  # what to grab from
    area: Rect  # the part of it that the canvas shows
    visible: Rect | None  # the part of `area` that exists now; the rest is black
    border: int = 0  # around a window, in its pixmap
    held_until: float = 0.0  # Until then the canvas keeps its picture.


def desktop_of(server: Server) -> Rect:
    root = server.core.GetGeometry(server.root).reply()
    return Rect(0, 0, root.width, root.height)


def monitors_of(server: Server) -> list[Monitor]:
    found = server.randr.GetMonitors(server.root, True).reply().monitors if server.randr else []
    return [
        Monitor(
            server.core.GetAtomName(monitor.name).reply().name.buf().decode(errors="replace"),
            Rect(monitor.x, monitor.y, monitor.width, monitor.height),
            bool(monitor.primary),
        )
        for monitor in found
    ] or [Monitor("screen", desktop_of(server))]


def _is_rootless_xwayland(server: Server) -> bool:
    named = any(monitor.name.startswith("XWAYLAND") for monitor in monitors_of(server))
    xwayland = named or server.core.QueryExtension(len("XWAYLAND"), "XWAYLAND").reply().present
    return bool(
        xwayland and server.core.GetSelectionOwner(server.atom("_NET_WM_CM_S0")).reply().owner
    )


class ScreenTarget:
    EVENTS = frozenset([Event.CONFIGURE_NOTIFY])  # After these, `locate` is called again.

    def __init__(self, server: Server, spec: SourceSpec) -> None:
        if _is_rootless_xwayland(server):
            raise CaptureError(
                f"display {server.display} is Xwayland, whose screen is all black: record the "
                "Wayland display (such as --display wayland-0), or one X11 program with --window"
            )
        self._server = server
        self.window = server.root
        self.visual: int = server.screen.root_visual
        self.description = server.display
        self._monitor: str | None = None
        self._area = spec.region
        # A new resolution and a new monitor both reach the root as ConfigureNotify.
        server.core.ChangeWindowAttributes(
            server.root, xproto.CW.EventMask, [xproto.EventMask.StructureNotify]
        )
        if spec.monitor:
            self._monitor, self._area, _ = pick_monitor(monitors_of(server), spec.monitor)
            self.description += f" monitor {self._monitor}"
        elif spec.region:
            check_region(spec.region, desktop_of(server))
            self.description += f" region {spec.region}"

    def notice(self, event: int) -> None:
        """It keeps no state that an event could outdate."""

    def locate(self) -> View:
        """A monitor is followed by its name. A region stays where it is."""
        desktop = desktop_of(self._server)
        if self._monitor and self._area:
            places = {monitor.name: monitor.rect for monitor in monitors_of(self._server)}
            if self._monitor not in places:
                return View(self.window, self._area, None)
            self._area = places[self._monitor]
        area = self._area or desktop
        return View(self.window, area, area.overlap(desktop))
