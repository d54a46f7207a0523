"""Which part of an X display to record: the screen, a monitor, a region or one window."""

import contextlib
import math
import re
import time
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

import xcffib
from xcffib import composite, xproto

from recorder.config.spec import SourceSpec
from recorder.errors import CaptureError, UsageError
from recorder.media.geometry import Rect, Size, clipped
from recorder.results import Reason
from recorder.sources.base import Monitor, NoWindow, SourceEnded, check_region, pick_monitor
from recorder.sources.x11.server import Event, Server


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


_MAX_TITLE_WORDS = 1024  # of four bytes
_REPAINT_SECONDS = 0.15
_MAX_LISTED = 20


class Titled(NamedTuple):
    id: int
    title: str
    size: Size

    def __str__(self) -> str:
        return f"{self.id:#x} {self.title!r}"


def _title(server: Server, window: int, atoms: tuple[int, ...]) -> str:
    for atom in atoms:
        found = server.core.GetProperty(
            False, window, atom, xproto.Atom.Any, 0, _MAX_TITLE_WORDS
        ).reply()
        if found.value_len:
            encoding = "latin-1" if found.type == xproto.Atom.STRING else "utf-8"
            return str(found.value.buf().decode(encoding, errors="replace"))
    return ""


def titled_windows(server: Server) -> list[Titled]:
    """Programs' own windows, not the frames that a window manager puts around them."""
    atoms = server.atom("_NET_WM_NAME"), xproto.Atom.WM_NAME
    managed = server.atom("WM_STATE")

    def below(parent: int) -> Iterator[Titled]:
        for window in server.core.QueryTree(parent).reply().children:
            with contextlib.suppress(xcffib.Error):  # The window may have just closed.
                is_client = (
                    server.core.GetProperty(False, window, managed, xproto.Atom.Any, 0, 0)
                    .reply()
                    .type
                )
                inner = [] if is_client else list(below(window))
                state = server.core.GetWindowAttributes(window).reply().map_state
                shown = is_client or state == xproto.MapState.Viewable
                if shown and (title := _title(server, window, atoms)) and not inner:
                    geometry = server.core.GetGeometry(window).reply()
                    # Toolkits keep hidden helper windows of one pixel.
                    if min(size := Size(geometry.width, geometry.height)) > 1:
                        yield Titled(window, title, size)
                yield from inner

    return list(below(server.root))


def _folded(title: str) -> str:
    return unicodedata.normalize("NFKC", title).casefold()


def _find(server: Server, wanted: str) -> int:
    if number := re.fullmatch(r"0x([0-9a-f]{1,8})|[0-9]{1,9}", wanted.lower()):
        window = int(number[1], 16) if number[1] else int(wanted)
        with contextlib.suppress(xcffib.Error):
            server.core.GetWindowAttributes(window).reply()
            if window != server.root:
                return window
    windows = titled_windows(server)
    found = [one for one in windows if one.title == wanted]
    # An id that has gone must not turn into some title that holds its digits.
    if not found and not number:
        found = [one for one in windows if _folded(wanted) in _folded(one.title)]
    if len(found) == 1:
        return found[0].id
    listed = ", ".join(map(str, (found or windows)[:_MAX_LISTED])) or "none"
    if found:
        raise UsageError(f"several windows match {wanted!r}; give the id of one: {listed}")
    raise NoWindow(f"there is no window {wanted!r}; there are: {listed}")


class WindowTarget:
    """It reads the pixmap that Composite keeps of the window, so nothing can cover it."""

    EVENTS = frozenset(
        [
            Event.VISIBILITY_NOTIFY,
            Event.DESTROY_NOTIFY,
            Event.UNMAP_NOTIFY,
            Event.MAP_NOTIFY,
            Event.CONFIGURE_NOTIFY,
        ]
    )

    def __init__(self, server: Server, wanted: str) -> None:
        if not (server.composite and server.xfixes):
            raise CaptureError(f"display {server.display} lacks Composite or XFIXES for --window")
        self._server = server
        self.window = _find(server, wanted)
        self.description = f"{server.display} window {self.window:#x}"
        attributes = server.core.GetWindowAttributes(self.window).reply()
        if attributes.map_state != xproto.MapState.Viewable or not server.has_pixels(attributes):
            raise NoWindow(f"window {wanted!r} is minimised or hidden: show it first")
        self.visual: int = attributes.visual
        # VisibilityNotify is all that tells when only the frame around it is shown again.
        events = xproto.EventMask.StructureNotify | xproto.EventMask.VisibilityChange
        server.core.ChangeWindowAttributes(self.window, xproto.CW.EventMask, [events])
        self._outdated = False  # This is set when the server has given the window another pixmap.
        self._painted_at = 0.0
        with self._server_held():
            hidden = self._hidden_parts()
            server.composite.RedirectWindow(self.window, composite.Redirect.Automatic)
            self._shown = self._newest = self._name_pixmap()
            for rect in hidden:
                self._wipe_if_copied(rect)
        if hidden:
            time.sleep(_REPAINT_SECONDS)

    @contextlib.contextmanager
    def _server_held(self) -> Iterator[None]:
        self._server.core.GrabServer()
        try:
            yield
        except xcffib.Error:
            raise SourceEnded(Reason.WINDOW_CLOSED, "the window was closed", fault=False) from None
        finally:
            self._server.core.UngrabServer()
            self._server.connection.flush()

    def notice(self, event: int) -> None:
        self._outdated |= event != Event.CONFIGURE_NOTIFY

    def locate(self) -> View:
        """A new pixmap begins as a copy of the screen there, so the program gets time to draw."""
        core = self._server.core
        with self._server_held():
            if core.GetWindowAttributes(self.window).reply().map_state != xproto.MapState.Viewable:
                self._outdated = True
                return self._shown._replace(held_until=math.inf)
            if self._outdated or self._measure()[0] != self._newest.area:
                core.FreePixmap(self._newest.drawable)
                self._newest, self._outdated = self._name_pixmap(), False
                self._painted_at = time.monotonic() + _REPAINT_SECONDS
        if time.monotonic() < self._painted_at:
            return self._shown._replace(held_until=self._painted_at)
        self._shown = self._newest
        return self._shown

    def _measure(self) -> tuple[Rect, int]:
        found = self._server.core.GetGeometry(self.window).reply()
        return Rect(0, 0, found.width, found.height), found.border_width

    def _name_pixmap(self) -> View:
        pixmap, (area, border) = self._server.connection.generate_id(), self._measure()
        self._server.composite.NameWindowPixmapChecked(self.window, pixmap).check()
        return View(pixmap, area, area, border)

    def _hidden_parts(self) -> list[Rect]:
        server, region = self._server, self._server.connection.generate_id()
        server.composite.CreateRegionFromBorderClip(region, self.window)
        server.xfixes.InvertRegion(region, xproto.RECTANGLE.synthetic(*self._measure()[0]), region)
        found = server.xfixes.FetchRegion(region).reply().rectangles
        server.xfixes.DestroyRegion(region)
        return [Rect(part.x, part.y, part.width, part.height) for part in found]

    def _wipe_if_copied(self, part: Rect) -> None:
        """Where a window has no background, what covers it stays in its pixmap until it draws."""
        server, (pixmap, _, _, border, _) = self._server, self._shown
        corner = server.core.TranslateCoordinates(self.window, server.root, 0, 0).reply()
        for on_screen in clipped([part.moved(corner.dst_x, corner.dst_y)], desktop_of(server)):
            inside = on_screen.moved(border - corner.dst_x, border - corner.dst_y)
            if server.image(pixmap, inside) == server.image(server.root, on_screen):
                pen = server.connection.generate_id()
                server.core.CreateGC(pen, pixmap, xproto.GC.Foreground, [0])
                server.core.PolyFillRectangle(pixmap, pen, 1, [xproto.RECTANGLE.synthetic(*inside)])
                server.core.FreeGC(pen)
