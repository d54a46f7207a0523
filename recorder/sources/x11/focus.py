"""Follows where an X server's keys go: to the window with the focus, or to one that grabs them."""

from typing import NamedTuple

from xcffib import xproto

from recorder.sources.x11.record import FocusChange
from recorder.sources.x11.server import Server

_NO_FOCUS, _POINTER_ROOT = 0, 1


class KeyboardState(NamedTuple):
    """What the server says of the keyboard at one moment."""

    window: int | None
    is_grabbed: bool


class Focus:
    """Tracks the keyboard's focus and grab. The root stands for the window under the pointer.

    A change of focus, or a grab, shows in the record only if some client is told of it. Programs
    that take keys ask to be told; we ask for the sake of those that do not.
    """

    def __init__(self, server: Server) -> None:
        # The caller must have asked for the root's FocusChange events.
        self._core, self._root = server.core, server.root
        self.grab_window: int | None = None  # None also if nobody was told
        self.is_hotkey_grab = False  # whether a key began the grab, as for a window manager
        self._watched: int | None = None
        self._unmapped = server.connection.generate_id()
        input_only = xproto.WindowClass.InputOnly
        self._core.CreateWindow(0, self._unmapped, self._root, 0, 0, 1, 1, 0, input_only, 0, 0, [])
        for window in self._core.QueryTree(self._root).reply().children:
            self._watch(window)
        self.window, self.is_grabbed = self.ask()  # `window` is None while it is not known

    def _watch(self, window: int) -> None:
        self._core.ChangeWindowAttributes(
            window, xproto.CW.EventMask, [xproto.EventMask.FocusChange]
        )

    def ask(self) -> KeyboardState:
        # A grab for a window that is not shown always fails, and so disturbs nobody. But the
        # server looks for another client's grab first, and names that as the cause.
        probe = self._core.GrabKeyboard(False, self._unmapped, 0, *[xproto.GrabMode.Async] * 2)
        window: int = self._core.GetInputFocus().reply().focus
        is_grabbed = probe.reply().status == xproto.GrabStatus.AlreadyGrabbed
        if window in (_NO_FOCUS, _POINTER_ROOT, self._root):
            return KeyboardState(None if window == _NO_FOCUS else self._root, is_grabbed)
        if window != self._watched:
            self._watch(window)
            self._watched = window
        return KeyboardState(window, is_grabbed)

    def note_grab(self, is_grabbed: bool) -> None:
        """Notes a grab that has begun or ended with no event."""
        if is_grabbed != self.is_grabbed:
            self.is_grabbed, self.grab_window, self.is_hotkey_grab = is_grabbed, None, False

    def follow(self, change: FocusChange, follows_a_key: bool) -> None:
        arrives, detail, window, mode = change
        self._watched = None  # Another window may have its id by now.
        if mode in (xproto.NotifyMode.Grab, xproto.NotifyMode.Ungrab):
            if not self.is_grabbed:
                self.is_hotkey_grab = follows_a_key
            self.is_grabbed = mode == xproto.NotifyMode.Grab
            is_target = arrives and detail != xproto.NotifyDetail.Pointer
            self.grab_window = window if is_target else None
        elif detail == xproto.NotifyDetail.PointerRoot:
            self.window = self._root if arrives else None
        elif detail != xproto.NotifyDetail.Pointer:
            # The focus may only be passing through, on its way to a window further down. That one
            # has the same top level, unless this is the root.
            self.window = window if arrives and window != self._root else None
