"""Which part of an X display to record: the screen, a monitor, a region or one window."""

import contextlib
import math
import time
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import xcffib
from xcffib import xproto

from recorder.config.parsers import ACTIVE
from recorder.config.spec import Owner, SourceSpec
from recorder.errors import CaptureError
from recorder.media.geometry import Rect, Size
from recorder.sources.base import (
    Monitor,
    NoWindow,
    check_region,
    pick_monitor,
    window_closed,
    window_place_unknown,
)
from recorder.sources.x11.popups import Popup, Popups
from recorder.sources.x11.repaint import Repaint, redirect
from recorder.sources.x11.server import Event, Server
from recorder.sources.x11.windows import find_window, focus_points, top_level_of, visible_area


class View(NamedTuple):
    """Where to grab a target's picture at present, and which part of it exists."""

    drawable: int  # what to grab from
    area: Rect  # the part of it that the canvas shows
    visible: Rect | None  # the part of `area` that exists now; the rest is black
    border: int = 0  # around a window, in its pixmap
    held_until: float = 0.0  # Until then the canvas keeps its picture.
    popups: tuple[Popup, ...] = ()
    outdated_at: float = math.inf  # when to locate it again, even with no event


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


def _pick_monitor(server: Server, wanted: str) -> Monitor:
    monitors = monitors_of(server)
    if wanted != ACTIVE:
        return pick_monitor(monitors, wanted)
    # A window can reach beyond every monitor. The pointer cannot.
    showing = (m for at in focus_points(server) for m in monitors if m.rect.has_point(*at))
    return next(showing, monitors[0])


def _is_rootless_xwayland(server: Server) -> bool:
    named = any(monitor.name.startswith("XWAYLAND") for monitor in monitors_of(server))
    xwayland = named or server.core.QueryExtension(len("XWAYLAND"), "XWAYLAND").reply().present
    return bool(
        xwayland and server.core.GetSelectionOwner(server.atom("_NET_WM_CM_S0")).reply().owner
    )


class ScreenTarget:
    """The whole screen, one monitor or a region, which is grabbed from the root window."""

    EVENTS = frozenset([Event.CONFIGURE_NOTIFY])  # After these, `locate` is called again.

    def __init__(self, server: Server, spec: SourceSpec) -> None:
        if _is_rootless_xwayland(server):
            raise CaptureError(
                f"display {server.display} is Xwayland, whose screen is all black: record the "
                "Wayland display (such as --display wayland-0), or one X11 program with --window"
            )
        self._server = server
        self.window = server.root
        self.frame: int | None = None
        self.visual: int = server.screen.root_visual
        self.description = server.display
        self._wanted_monitor = spec.monitor
        self._monitor: str | None = None
        self._area = spec.region
        # A new resolution and a new monitor both reach the root as ConfigureNotify.
        server.core.ChangeWindowAttributes(
            server.root, xproto.CW.EventMask, [xproto.EventMask.StructureNotify]
        )
        if spec.monitor:
            self._monitor, self._area, _ = _pick_monitor(server, spec.monitor)
            self.description += f" monitor {self._monitor}"
        elif spec.region:
            check_region(spec.region, desktop_of(server))
            self.description += f" region {spec.region}"

    def still_matches_spec(self) -> bool:
        wanted = self._wanted_monitor
        return not wanted or _pick_monitor(self._server, wanted).name == self._monitor

    def notice(self, event: int) -> None:
        """Does nothing, since this target keeps no state that an event could outdate."""

    def locate(self) -> View:
        """Returns the present view. A monitor is followed by its name, and a region stays put."""
        desktop = desktop_of(self._server)
        if self._monitor and self._area:
            places = {monitor.name: monitor.rect for monitor in monitors_of(self._server)}
            if self._monitor not in places:
                return View(self.window, self._area, None)
            self._area = places[self._monitor]
        area = self._area or desktop
        return View(self.window, area, area.overlap(desktop))


_REPAINT_SECONDS = 0.15
_LONGEST_REPAINT, _REPAINT_STEP = 1.5, 0.03


class WindowTarget:
    """One window, which is grabbed from the pixmap that Composite keeps, so nothing covers it."""

    EVENTS = frozenset(
        [
            Event.VISIBILITY_NOTIFY,
            Event.DESTROY_NOTIFY,
            Event.UNMAP_NOTIFY,
            Event.MAP_NOTIFY,
            Event.REPARENT_NOTIFY,
            Event.CONFIGURE_NOTIFY,
            Event.OTHER_WINDOW,
            Event.PROPERTY_NOTIFY,
        ]
    )

    def __init__(
        self, server: Server, wanted: str, desktop_masks: tuple[Rect, ...], owner: Owner | None
    ) -> None:
        if desktop_masks and _is_rootless_xwayland(server):
            raise window_place_unknown("Xwayland")
        if not (server.composite and server.xfixes and server.damage):
            raise CaptureError(
                f"display {server.display} lacks Composite, XFIXES or DAMAGE, which --window needs"
            )
        self._server = server
        self._find = partial(find_window, server, wanted, owner)
        self.window, title = self._find()
        self.description = f"{server.display} window {self.window:#x}"
        self.description += f" {title!r}" if title else ""
        attributes = server.core.GetWindowAttributes(self.window).reply()
        if attributes.map_state != xproto.MapState.Viewable or not server.has_pixels(attributes):
            raise NoWindow(f"window {wanted!r} is minimised or hidden: show it first")
        self.visual: int = attributes.visual
        # VisibilityNotify is all that tells when only the frame around it is shown again.
        events = xproto.EventMask.StructureNotify | xproto.EventMask.VisibilityChange
        server.core.ChangeWindowAttributes(self.window, xproto.CW.EventMask, [events])
        self._outdated = False  # This is set when the server has given the window another pixmap.
        self._repaint: Repaint | None = None  # while that pixmap may show other windows
        server.wire.subject = self.window
        self._popups = Popups(server, self.window, desktop_masks)
        self.frame: int | None = None  # The pointer is on the window only while it is in this.
        with self._server_held():
            hidden = redirect(server, self.window)
            self._shown = self._newest = self._name_pixmap()
            unpainted = self._pixels_of(hidden)
        if hidden:
            self._wait_for_repaint(hidden, unpainted)

    def still_matches_spec(self) -> bool:
        return self._find()[0] == self.window

    def _wait_for_repaint(self, parts: list[Rect], seen: list[bytearray]) -> None:
        """Waits for the program to draw what was covered. It was only just asked to."""
        give_up = time.monotonic() + _LONGEST_REPAINT
        done_at = give_up
        while time.monotonic() < min(done_at, give_up):
            time.sleep(_REPAINT_STEP)
            if (latest := self._pixels_of(parts)) != seen:
                seen, done_at = latest, time.monotonic() + _REPAINT_SECONDS

    def _pixels_of(self, parts: list[Rect]) -> list[bytearray]:
        pixmap, border = self._shown.drawable, self._shown.border
        return [self._server.image(pixmap, part.moved(border, border)) for part in parts]

    @contextlib.contextmanager
    def _server_held(self) -> Iterator[None]:
        self._server.core.GrabServer()
        try:
            yield
        except xcffib.Error:
            raise window_closed() from None
        finally:
            self._server.core.UngrabServer()
            self._server.connection.flush()

    def notice(self, event: int) -> None:
        same_pixmap = Event.CONFIGURE_NOTIFY, Event.OTHER_WINDOW, Event.PROPERTY_NOTIFY
        self._outdated |= event not in same_pixmap

    def locate(self) -> View:
        """Returns the view. A new pixmap copies the screen, so its program gets time to draw."""
        core = self._server.core
        with self._server_held():
            if core.GetWindowAttributes(self.window).reply().map_state != xproto.MapState.Viewable:
                self._outdated = True
                return self._shown._replace(held_until=math.inf)
            self.frame = top_level_of(self._server, self.window)
            if self._outdated or self._shape() != self._newest_shape:
                core.FreePixmap(self._newest.drawable)
                self._newest, self._outdated = self._name_pixmap(), False
                self._end_repaint()
                self._repaint = Repaint(self._server, self.window, _REPAINT_SECONDS)
            if self._repaint and not self._repaint.is_done():
                return self._shown._replace(held_until=self._repaint.next_check)
            self._end_repaint()
            self._shown = self._newest
            return self._with_popups(self._shown)

    def _end_repaint(self) -> None:
        if self._repaint:
            self._repaint.close()
        self._repaint = None

    def _with_popups(self, view: View) -> View:
        popups = self._popups
        popups.update(view.area)
        if popups.shown:
            size = Size(view.area.right + view.border, view.area.bottom + view.border)
            view = view._replace(drawable=popups.pixmap(size, self.visual), popups=popups.shown)
        return view._replace(outdated_at=popups.next_due)

    def draw_popups(self) -> None:
        self._popups.compose(self._shown.drawable, self._shown.border)

    def _shape(self) -> object:
        whole = self._server.core.GetGeometry(self.window).reply()
        return whole.width, whole.height, visible_area(self._server, self.window)

    def _name_pixmap(self) -> View:
        self._newest_shape = self._shape()
        area, border = visible_area(self._server, self.window)
        pixmap = self._server.connection.generate_id()
        self._server.composite.NameWindowPixmapChecked(self.window, pixmap).check()
        return View(pixmap, area, area, border)
