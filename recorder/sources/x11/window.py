"""One window, read from the pixmap that Composite keeps of it, so nothing can cover it."""

import contextlib
import math
import re
import time
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

import xcffib
from xcffib import composite, xproto

from recorder.errors import CaptureError, UsageError
from recorder.media.geometry import Rect, Size, clipped
from recorder.results import Reason
from recorder.sources.base import NoWindow, SourceEnded
from recorder.sources.x11.screen import View, desktop_of
from recorder.sources.x11.server import Server
from recorder.sources.x11.wire import Event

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
