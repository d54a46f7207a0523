"""One window, read from the pixmap that Composite keeps of it, so nothing can cover it."""

import contextlib
import re
import time
from collections.abc import Iterator
from typing import NamedTuple

import xcffib
from xcffib import xproto

from recorder.errors import CaptureError, UsageError
from recorder.geometry import Rect, Size, clipped
from recorder.sources.base import NoWindow, SourceEnded
from recorder.sources.x11.screen import CONFIGURE_NOTIFY, View, desktop_of
from recorder.sources.x11.server import Server

_VISIBILITY_NOTIFY, _DESTROY_NOTIFY, _UNMAP_NOTIFY, _MAP_NOTIFY = 15, 17, 18, 19
_AUTOMATIC = 0
_REPAINT_SECONDS = 0.15
_MOST_LISTED = 20


class Titled(NamedTuple):
    id: int
    title: str
    size: Size

    def __str__(self) -> str:
        return f"{self.id:#x} {self.title!r}"


def _title(server: Server, window: int, atoms: tuple[int, ...]) -> str:
    for atom in atoms:
        found = server.core.GetProperty(False, window, atom, 0, 0, 1024).reply()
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
            with contextlib.suppress(xcffib.Error):  # it has just closed
                is_client = server.core.GetProperty(False, window, managed, 0, 0, 0).reply().type
                inner = [] if is_client else list(below(window))
                state = server.core.GetWindowAttributes(window).reply().map_state
                shown = is_client or state == xproto.MapState.Viewable
                if shown and (title := _title(server, window, atoms)) and not inner:
                    geometry = server.core.GetGeometry(window).reply()
                    yield Titled(window, title, Size(geometry.width, geometry.height))
                yield from inner

    return list(below(server.root))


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
        found = [one for one in windows if wanted.casefold() in one.title.casefold()]
    if len(found) == 1:
        return found[0].id
    listed = ", ".join(map(str, (found or windows)[:_MOST_LISTED])) or "none"
    if found:
        raise UsageError(f"several windows match {wanted!r}; give the id of one: {listed}")
    raise NoWindow(f"there is no window {wanted!r}; there are: {listed}")


class WindowTarget:
    EVENTS = frozenset(
        [_VISIBILITY_NOTIFY, _DESTROY_NOTIFY, _UNMAP_NOTIFY, _MAP_NOTIFY, CONFIGURE_NOTIFY]
    )

    def __init__(self, server: Server, wanted: str) -> None:
        if not server.composite:
            raise CaptureError(f"display {server.display} lacks Composite, which --window needs")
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
        self._view: View | None = None
        self._outdated = True  # the server has given the window another pixmap

    def notice(self, event: int) -> None:
        self._outdated |= event != CONFIGURE_NOTIFY

    def locate(self) -> View:
        core = self._server.core
        core.GrabServer()
        try:
            geometry = core.GetGeometry(self.window).reply()
            state = core.GetWindowAttributes(self.window).reply().map_state
            area = Rect(0, 0, geometry.width, geometry.height)
            if state != xproto.MapState.Viewable and self._view:
                self._outdated = True
                return self._view._replace(held_until=float("inf"))
            if not self._view or self._outdated or area != self._view.area:
                self._view = self._name_pixmap(area, geometry.border_width)
            return self._view
        except xcffib.Error:
            raise SourceEnded("window_closed", "the window was closed", fault=False) from None
        finally:
            core.UngrabServer()
            self._server.connection.flush()

    def _name_pixmap(self, area: Rect, border: int) -> View:
        server, pixmap = self._server, self._server.connection.generate_id()
        if self._view:
            server.core.FreePixmap(self._view.drawable)
        else:
            server.composite.RedirectWindow(self.window, _AUTOMATIC)
        server.composite.NameWindowPixmapChecked(self.window, pixmap).check()
        self._outdated = False
        # A new pixmap begins as a copy of the screen there, until the program has drawn on it.
        corner = server.core.TranslateCoordinates(self.window, server.root, 0, 0).reply()
        on_screen = area.moved(corner.dst_x, corner.dst_y)
        covered = clipped(clipped(self._windows_above(), on_screen), desktop_of(server))
        for rect in covered:
            self._wipe_if_copied(pixmap, rect.within(on_screen).moved(border, border), rect)
        held_until = time.monotonic() + _REPAINT_SECONDS if covered else 0.0
        return View(pixmap, area, area, border, held_until)

    def _windows_above(self) -> Iterator[Rect]:
        core, root, top = self._server.core, self._server.root, self.window
        while (parent := core.QueryTree(top).reply().parent) != root:
            top = parent
        stack = list(core.QueryTree(root).reply().children)
        for window in stack[stack.index(top) + 1 :]:
            attributes = core.GetWindowAttributes(window).reply()
            if attributes.map_state == xproto.MapState.Viewable and self._server.has_pixels(
                attributes
            ):
                found = core.GetGeometry(window).reply()
                yield (
                    Rect(found.x, found.y, found.width, found.height)
                    .grown(found.border_width)
                    .moved(found.border_width, found.border_width)
                )

    def _wipe_if_copied(self, pixmap: int, inside: Rect, on_screen: Rect) -> None:
        server = self._server
        if server.image(pixmap, inside) == server.image(server.root, on_screen):
            pen = server.connection.generate_id()
            server.core.CreateGC(pen, pixmap, xproto.GC.Foreground, [0])
            server.core.PolyFillRectangle(pixmap, pen, 1, [xproto.RECTANGLE.synthetic(*inside)])
            server.core.FreeGC(pen)
