"""The desktop's top-level windows as they were at each event of the record.

The server can only say how they are now. By then a click may have closed the window that it hit.
"""

import contextlib
import struct
from dataclasses import dataclass

import xcffib
import xcffib.shape
from xcffib import xproto

from recorder.media.geometry import Rect
from recorder.sources.x11.record import Notice
from recorder.sources.x11.server import Event, Server
from recorder.sources.x11.windows import top_level_of

_WINDOW_AND_OTHER = struct.Struct("=8xII")  # The other is its new parent, or the one below it.
_GEOMETRY = struct.Struct("=hhHHH")  # with the border's width
_MENU_TYPES = ("MENU", "DROPDOWN_MENU", "POPUP_MENU", "COMBO")
_MOST_REMEMBERED = 1024


@dataclass
class TopLevel:
    """A child of the root: a program's window, a window manager's frame, or a menu."""

    id: int
    rect: Rect  # on the desktop, inside its border
    border: int = 0
    is_mapped: bool = False
    is_menu: bool = False
    is_popup: bool = False  # of another window, such as a list of suggestions or a tooltip

    def place(self, x: int, y: int, width: int, height: int, border: int) -> None:
        self.rect, self.border = Rect(x + border, y + border, width, height), border


class WindowStack:
    """Tracks the top levels. Its owner must pass the root's SubstructureNotify to `follow`."""

    def __init__(self, server: Server) -> None:
        self._server, self._core = server, server.core
        has_shape = self._core.QueryExtension(len("SHAPE"), "SHAPE").reply().present
        self._shape = server.connection(xcffib.shape.key) if has_shape else None
        self._type = server.atom("_NET_WM_WINDOW_TYPE")
        self._menu_types = {server.atom(f"_NET_WM_WINDOW_TYPE_{one}") for one in _MENU_TYPES}
        self._dialog_type = server.atom("_NET_WM_WINDOW_TYPE_DIALOG")
        self._windows: dict[int, TopLevel] = {}  # from the bottom up
        self._holders: dict[int, int] = {}  # the top level of each window that was asked about
        for id in self._core.QueryTree(server.root).reply().children:
            self._add(id)
            attributes = self._core.GetWindowAttributes(id).reply()
            if attributes.map_state == xproto.MapState.Viewable:
                self._map(self._windows[id], attributes.override_redirect)

    def _add(self, id: int) -> None:
        window = self._windows[id] = TopLevel(id, Rect(0, 0, 0, 0))
        with contextlib.suppress(xcffib.Error):
            found = self._core.GetGeometry(id).reply()
            window.place(found.x, found.y, found.width, found.height, found.border_width)

    def _map(self, window: TopLevel, bypasses_manager: bool) -> None:
        window.is_mapped, window.is_menu, window.is_popup = True, False, False
        if bypasses_manager:
            with contextlib.suppress(xcffib.Error):
                types = self._property(window, self._type)
                window.is_menu = not self._menu_types.isdisjoint(types)
                has_owner = bool(self._property(window, xproto.Atom.WM_TRANSIENT_FOR))
                window.is_popup = has_owner and self._dialog_type not in types

    def _property(self, window: TopLevel, name: int) -> tuple[int, ...]:
        asked = self._core.GetProperty(False, window.id, name, xproto.Atom.Any, 0, 8)
        return tuple(asked.reply().value.to_atoms())

    def _put_above(self, window: TopLevel, below: int) -> None:
        order = [one for one in self._windows if one != window.id]
        order.insert(order.index(below) + 1 if below in order else 0, window.id)
        self._windows = {id: self._windows[id] for id in order}

    def follow(self, notice: Notice) -> None:
        type, data = notice
        id, other = _WINDOW_AND_OTHER.unpack_from(data)
        if type == Event.CREATE_NOTIFY:
            self._windows[id] = TopLevel(id, Rect(0, 0, 0, 0))
            self._windows[id].place(*_GEOMETRY.unpack_from(data, 12))
        elif type == Event.REPARENT_NOTIFY:
            self._holders.clear()
            self._windows.pop(id, None)
            if other == self._server.root:
                self._add(id)
        elif not (window := self._windows.get(id)):
            return
        elif type == Event.DESTROY_NOTIFY:
            del self._windows[id]
        elif type == Event.UNMAP_NOTIFY:
            window.is_mapped = False
        elif type == Event.MAP_NOTIFY:
            self._map(window, bypasses_manager=bool(data[12]))
        elif type == Event.CONFIGURE_NOTIFY:
            window.place(*_GEOMETRY.unpack_from(data, 16))
            self._put_above(window, other)
        elif type == Event.CIRCULATE_NOTIFY:
            is_raised = data[16] == xproto.Place.OnTop
            self._put_above(window, next(reversed(self._windows)) if is_raised else 0)

    def get(self, id: int) -> TopLevel | None:
        return self._windows.get(id)

    def holder_of(self, window: int) -> TopLevel | None:
        """Returns the top level that is or holds the window, or None if it is too late to tell."""
        if window not in self._windows and self._holders.get(window) not in self._windows:
            if len(self._holders) > _MOST_REMEMBERED:
                self._holders.clear()
            with contextlib.suppress(xcffib.Error):
                self._holders[window] = top_level_of(self._server, window)
        return self._windows.get(window) or self._windows.get(self._holders.get(window, 0))

    def at(self, x: int, y: int, trusted: set[int]) -> TopLevel | None:
        """Returns the window that gets a click there. The `trusted` ones count as rectangles."""
        for window in reversed(self._windows.values()):
            is_there = window.is_mapped and window.rect.grown(window.border).has_point(x, y)
            if is_there and (window.id in trusted or not self._has_hole(window, x, y)):
                return window
        return None

    def _has_hole(self, window: TopLevel, x: int, y: int) -> bool:
        """Returns whether a click there passes through the window. False once that has gone."""
        x, y = x - window.rect.x, y - window.rect.y  # Overlays and shadows have such holes.
        with contextlib.suppress(xcffib.Error):
            for kind in (xcffib.shape.SK.Bounding, xcffib.shape.SK.Input) if self._shape else ():
                assert self._shape
                parts = self._shape.GetRectangles(window.id, kind).reply().rectangles
                if not any(Rect(p.x, p.y, p.width, p.height).has_point(x, y) for p in parts):
                    return True
        return False

    def open_menu(self, grab_window: int | None) -> TopLevel | None:
        """Returns the topmost menu, unless another window, such as a locker's, covers it all.

        A popup counts as a menu only if it has the grab itself, since a prompt may show a tooltip.
        """
        above: list[Rect] = []
        for window in (one for one in reversed(self._windows.values()) if one.is_mapped):
            if window.is_menu or (window.is_popup and window.id == grab_window):
                return None if any(rect.contains(window.rect) for rect in above) else window
            above.append(window.rect)
        return None
