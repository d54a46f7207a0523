"""Whether a key or a click went to a part of the screen that is recorded."""

import contextlib
from typing import NamedTuple

import xcffib

from recorder.media.geometry import Rect
from recorder.sources.x11.focus import Focus
from recorder.sources.x11.popups import Popup, top_levels_in_place
from recorder.sources.x11.server import Server
from recorder.sources.x11.stack import TopLevel, WindowStack


class Scope(NamedTuple):
    """What a recording shows at present."""

    window: int  # the root, or the one that is recorded
    area: Rect  # in that window
    masks: tuple[Rect, ...]  # in the area
    top_level: int | None  # the child of the root that holds the recorded window
    is_everything: bool
    popups: tuple[Popup, ...] = ()  # also those that were shown until a moment ago


class InputFilter:
    """Judges each click and key by the windows as they were then. In doubt, it says no."""

    def __init__(self, server: Server, stack: WindowStack) -> None:
        self._server, self._stack = server, stack
        self._offset = (0, 0)  # of the recorded window in its top level

    def take_scope(self, scope: Scope) -> None:
        """Sets the scope by which the next clicks and keys are judged."""
        self.scope = scope
        if scope.top_level not in (None, scope.window):
            with contextlib.suppress(xcffib.Error):
                asked = self._server.core.TranslateCoordinates(scope.window, scope.top_level, 0, 0)
                self._offset = (corner := asked.reply()).dst_x, corner.dst_y

    def _picture(self) -> Rect | None:
        """Returns where the picture lies on the desktop."""
        if not (id := self.scope.top_level):
            return self.scope.area
        frame = self._stack.get(id)
        return self.scope.area.moved(*self._offset).moved(*frame.rect[:2]) if frame else None

    def _window_at(self, x: int, y: int) -> TopLevel | None:
        ours = {self.scope.top_level or 0, *(popup.top_level for popup in self.scope.popups)}
        return self._stack.at(x, y, trusted=ours)

    def position(self, x: int, y: int) -> tuple[int, int] | None:
        """Returns where the picture shows that point of the desktop, if it does."""
        scope, picture = self.scope, self._picture()
        if not picture or not picture.has_point(x, y):
            return None
        if scope.top_level:
            hit = self._window_at(x, y)
            if not hit or hit.id not in (scope.top_level, *top_levels_in_place(scope.popups)):
                return None
        x, y = x - picture.x, y - picture.y
        return None if any(mask.has_point(x, y) for mask in scope.masks) else (x, y)

    def keeps_key(self, focus: Focus, pointer: tuple[int, int], is_hotkey: bool) -> bool:
        """Returns whether a key went to a part of the screen that is recorded."""
        # Lockers and password prompts grab the keyboard. So do menus and window managers.
        if focus.is_grabbed and not (is_hotkey and focus.is_hotkey_grab):
            menu = self._stack.open_menu(focus.grab_window)
            taker = focus.grab_window or focus.window
            is_unknown = not focus.grab_window and taker == self._server.root
            if not menu or not (is_unknown or self._server.is_same_client(menu.id, taker or 0)):
                return False
            return self.scope.is_everything or self._shows(menu) or self._is_menu_of_ours(menu)
        if self.scope.is_everything:
            return True
        if focus.window == self._server.root:
            return self._shows(self._window_at(*pointer))
        return bool(focus.window and self._shows(self._stack.holder_of(focus.window)))

    def _is_menu_of_ours(self, menu: TopLevel) -> bool:
        """Recognises our window's menu, which takes keys before it is drawn in the picture."""
        scope, picture = self.scope, self._picture()
        is_ours = scope.top_level and self._server.is_same_client(menu.id, scope.window)
        return bool(is_ours and picture and picture.grown(1).overlap(menu.rect) and not scope.masks)

    def _shows(self, window: TopLevel | None) -> bool:
        """Returns whether the window is in the picture, and touches no mask."""
        scope, picture = self.scope, self._picture()
        if not (window and window.is_mapped and picture):
            return False
        for popup in scope.popups:
            if popup.top_level == window.id:
                rect = popup.place.relative_to(scope.area)
                return popup.is_whole and not any(mask.overlap(rect) for mask in scope.masks)
        if scope.top_level not in (None, window.id) or not window.rect.overlap(picture):
            return False
        return not any(mask.overlap(window.rect.relative_to(picture)) for mask in scope.masks)
