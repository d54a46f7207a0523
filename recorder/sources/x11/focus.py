"""Whether a key or a click went to a part of the screen that is recorded."""

import contextlib
from typing import NamedTuple

import xcffib
from xcffib import xproto

from recorder.media.geometry import Rect
from recorder.sources.x11.popups import Popup, top_levels_in_place
from recorder.sources.x11.server import Server
from recorder.sources.x11.windows import top_level_of

_NO_FOCUS, _POINTER_ROOT = 0, 1


class Scope(NamedTuple):
    """What a recording shows at present."""

    window: int  # the root, or the one that is recorded
    area: Rect  # in that window
    masks: tuple[Rect, ...]  # in the area
    top_level: int | None  # the child of the root that holds the recorded window
    is_everything: bool
    popups: tuple[Popup, ...] = ()


class FocusChange(NamedTuple):
    arrives: bool
    detail: int
    window: int
    mode: int


class Focus:
    """Follows where the keys go. The root stands for whichever window the pointer is in.

    A change of focus, or a grab, shows in the record only if some client is told of it. Programs
    that take keys ask to be told; we ask for the sake of those that do not.
    """

    def __init__(self, server: Server) -> None:
        self._server, self._core, self._root = server, server.core, server.root
        self._is_grabbed = False
        self._grab_window: int | None = None
        self._answer: int | None = None
        self._top_level: int | None = None  # of that answer
        for window in (self._root, *self._core.QueryTree(self._root).reply().children):
            self._watch(window)
        self.window = self.ask()  # None while it is not known

    @property
    def taker(self) -> int | None:
        """A locker or a password prompt takes the keys, while the focus stays where it was."""
        return self._grab_window if self._is_grabbed else self.window

    def _watch(self, window: int) -> None:
        self._core.ChangeWindowAttributes(
            window, xproto.CW.EventMask, [xproto.EventMask.FocusChange]
        )

    def ask(self) -> int | None:
        """The top level, since that is still known to be recorded after a key has closed it."""
        window: int = self._core.GetInputFocus().reply().focus
        if window in (_NO_FOCUS, _POINTER_ROOT, self._root):
            return None if window == _NO_FOCUS else self._root
        if window != self._answer:
            self._watch(window)
            self._answer, self._top_level = window, None
            with contextlib.suppress(xcffib.Error):
                self._top_level = top_level_of(self._server, window)
        return self._top_level

    def follow(self, change: FocusChange) -> None:
        arrives, detail, window, mode = change
        self._answer = None
        if mode in (xproto.NotifyMode.Grab, xproto.NotifyMode.Ungrab):
            self._is_grabbed = mode == xproto.NotifyMode.Grab
            self._grab_window = window if arrives and window != self._root else None
        elif detail == xproto.NotifyDetail.PointerRoot:
            self.window = self._root if arrives else None
        elif detail != xproto.NotifyDetail.Pointer:
            # The focus may only be passing through, on its way to a window further down. That one
            # has the same top level, unless this is the root.
            self.window = window if arrives and window != self._root else None


class Windows:
    """A window that has gone counts as not recorded."""

    def __init__(self, server: Server) -> None:
        self._core, self._root = server.core, server.root

    def _top_level_at(self, x: int, y: int) -> int:
        return int(self._core.TranslateCoordinates(self._root, self._root, x, y).reply().child)

    def _in_picture(self, window: int, x: int, y: int, scope: Scope) -> tuple[int, int]:
        if window != scope.window:
            moved = self._core.TranslateCoordinates(window, scope.window, x, y).reply()
            x, y = moved.dst_x, moved.dst_y
        return x - scope.area.x, y - scope.area.y

    def position(self, x: int, y: int, scope: Scope) -> tuple[int, int] | None:
        """That point of the desktop in the picture, if the picture shows it."""
        with contextlib.suppress(xcffib.Error):
            ours = scope.top_level, *top_levels_in_place(scope.popups)
            if scope.top_level and self._top_level_at(x, y) not in ours:
                return None
            x, y = self._in_picture(self._root, x, y, scope)
            is_masked = any(mask.has_point(x, y) for mask in scope.masks)
            return (x, y) if scope.area.size.rect.has_point(x, y) and not is_masked else None
        return None

    def shows(self, focus: int | None, pointer: tuple[int, int], scope: Scope) -> bool:
        """Whether the window that takes the keys is in the picture, and touches no mask."""
        with contextlib.suppress(xcffib.Error):
            window = (self._top_level_at(*pointer) or focus) if focus == self._root else focus
            if not window:
                return False
            popups = {
                one: popup for popup in scope.popups for one in (popup.window, popup.top_level)
            }
            while window != self._root and window not in popups:
                if (parent := self._core.QueryTree(window).reply().parent) == self._root:
                    break
                window = parent
            if popup := popups.get(window):
                rect = popup.place.within(scope.area)
                return popup.is_whole and not any(mask.overlap(rect) for mask in scope.masks)
            if scope.top_level not in (None, window):
                return False
            if self._core.GetWindowAttributes(window).reply().map_state != xproto.MapState.Viewable:
                return False
            size = self._core.GetGeometry(window).reply()
            rect = Rect(*self._in_picture(window, 0, 0, scope), size.width, size.height)
            is_masked = any(mask.overlap(rect) for mask in scope.masks)
            return rect.overlap(scope.area.size.rect) is not None and not is_masked
        return False
