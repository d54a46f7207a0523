"""Finds a program's window by its id, or by the title that a person reads on it."""

import contextlib
import re
from collections.abc import Iterator
from typing import NamedTuple

import xcffib
from xcffib import xproto
from xcffib.res import ClientIdMask, ClientIdSpec

from recorder.config.parsers import ACTIVE, WINDOW_ID
from recorder.config.spec import Owner
from recorder.media.geometry import Rect, Size
from recorder.sources.base import NoWindow
from recorder.sources.titles import belongs_to, pick_window
from recorder.sources.x11.server import Server

_MAX_TITLE_WORDS = 1024  # of four bytes
_POINTER_ROOT = 1  # The focus is on whichever window the pointer is in.
# The character sets of X's Compound Text, by the last byte of the escape sequence that picks one.
_ISO_8859_PARTS = dict(zip(b"ABCDLGFHMVTY_bf", (*range(1, 12), *range(13, 17)), strict=True))
_DOUBLE_BYTE = {ord("A"): "gb2312", ord("B"): "euc_jp", ord("C"): "euc_kr"}


def decode_compound_text(data: bytes) -> str:
    """Decodes the only form in which xterm and Motif give a title that is not Latin-1."""
    text, low, high = "", "ascii", "latin-1"  # the sets for bytes below 128, and for the others
    for utf8, kind, final, run in re.findall(
        rb"\x1b%G(.*?)(?:\x1b%@|\Z)|\x1b([ -/]+)(.)|([^\x1b\x80-\xff]+|[\x80-\xff]+)", data, re.S
    ):
        if kind in (b"(", b"$("):
            low = _DOUBLE_BYTE.get(final[0], "ascii") if kind == b"$(" else "ascii"
        elif kind == b"$)":
            high = _DOUBLE_BYTE.get(final[0], "ascii")
        elif kind == b"-":
            high = f"iso8859-{_ISO_8859_PARTS.get(final[0], 1)}"
        elif not run:
            text += utf8.decode(errors="replace")
        elif run.isascii() and low != "ascii":  # Python's codecs know these sets' high form.
            raised = bytes(byte if byte == ord(" ") else byte | 0x80 for byte in run)
            text += raised.decode(low, errors="replace")
        else:
            text += run.decode(high, errors="replace")
    return text


def visible_area(server: Server, window: int) -> tuple[Rect, int]:
    """Returns the window without the shadow that its program draws around it, and its border."""
    geometry = server.core.GetGeometry(window).reply()
    whole = Rect(0, 0, geometry.width, geometry.height)
    atom = server.atom("_GTK_FRAME_EXTENTS")
    extents = server.core.GetProperty(False, window, atom, xproto.Atom.CARDINAL, 0, 4).reply()
    if extents.format != 32 or extents.value_len != 4:
        return whole, geometry.border_width
    left, right, top, bottom = extents.value.to_atoms()
    inner = Rect(left, top, whole.width - left - right, whole.height - top - bottom)
    return inner.overlap(whole) or whole, geometry.border_width


class TitledWindow(NamedTuple):
    """A window that a user can name by its title."""

    id: int
    titles: list[str]  # the program's own, and then what the window manager makes of it
    size: Size
    managed: bool  # whether a window manager has taken it as a program's
    bypasses_manager: bool  # as menus, tooltips and some full-screen programs do

    def __str__(self) -> str:
        return f"{self.id:#x} {self.titles[0]!r}"


class _Lister:
    def __init__(self, server: Server) -> None:
        self._server, self._core = server, server.core
        self._name, self._visible_name, self._state, self._compound_text = map(
            server.atom, ("_NET_WM_NAME", "_NET_WM_VISIBLE_NAME", "WM_STATE", "COMPOUND_TEXT")
        )

    def _text(self, window: int, atom: int) -> str:
        any_type = xproto.Atom.Any
        found = self._core.GetProperty(False, window, atom, any_type, 0, _MAX_TITLE_WORDS).reply()
        data: bytes = found.value.buf()
        if found.type == self._compound_text:
            return decode_compound_text(data)
        try:  # Many programs put UTF-8 where Latin-1 belongs.
            return data.decode()
        except UnicodeDecodeError:
            encoding = "latin-1" if found.type == xproto.Atom.STRING else "utf-8"
            return data.decode(encoding, "replace")

    def at_or_below(self, window: int) -> list[TitledWindow]:
        state = self._core.GetProperty(False, window, self._state, xproto.Atom.Any, 0, 0).reply()
        managed = bool(state.type)
        inner = [] if managed else list(self.below(window))
        if any(one.managed for one in inner):  # This is a window manager's frame.
            return inner
        attributes = self._core.GetWindowAttributes(window).reply()
        viewable = attributes.map_state == xproto.MapState.Viewable
        title = self._text(window, self._name) or self._text(window, xproto.Atom.WM_NAME)
        if not title or not (managed or viewable):
            return inner
        size = visible_area(self._server, window)[0].size
        if min(size) <= 1:  # Toolkits keep hidden helper windows of one pixel.
            return inner
        titles = [title, self._text(window, self._visible_name) or title]
        return [TitledWindow(window, titles, size, managed, attributes.override_redirect)]

    def below(self, parent: int) -> Iterator[TitledWindow]:
        for window in self._core.QueryTree(parent).reply().children:
            with contextlib.suppress(xcffib.Error):  # The window may have just closed.
                yield from self.at_or_below(window)


def titled_windows(server: Server) -> list[TitledWindow]:
    """Returns programs' own windows, not the frames that a window manager puts around them."""
    windows = list(_Lister(server).below(server.root))
    # A menu may have its program's name for a title, and must not be taken for its window.
    mask = ~server.connection.setup.resource_id_mask
    programs = {one.id & mask for one in windows if not one.bypasses_manager}
    return [one for one in windows if not (one.bypasses_manager and one.id & mask in programs)]


def _process_of(server: Server, window: int) -> int | None:
    """Returns the window's process as the server knows it, or else as the program says."""
    with contextlib.suppress(xcffib.Error):
        if server.res:
            asked = ClientIdSpec.synthetic(window, ClientIdMask.LocalClientPID)
            for found in server.res.QueryClientIds(1, [asked]).reply().ids:
                if found.value[0]:
                    return int(found.value[0])
        atom = server.atom("_NET_WM_PID")
        said = server.core.GetProperty(False, window, atom, xproto.Atom.CARDINAL, 0, 1).reply()
        return int(said.value.to_atoms()[0]) if said.value_len else None
    return None


def top_level_of(server: Server, window: int) -> int:
    """Returns the child of the root that holds the window: its frame, or itself."""
    while (parent := server.core.QueryTree(window).reply().parent) != server.root:
        window = parent
    return window


def _active_window(server: Server) -> int:
    if named := window_list(server, server.root, server.atom("_NET_ACTIVE_WINDOW")):
        window = named[0]
    elif (focus := server.core.GetInputFocus().reply().focus) == _POINTER_ROOT:
        window = server.core.QueryPointer(server.root).reply().child
    else:
        window = 0 if focus in (0, server.root) else top_level_of(server, focus)
    if not window:
        raise NoWindow("no window is active")
    return window


def focus_points(server: Server) -> Iterator[tuple[int, int]]:
    """Yields the middle of the active window, and then the pointer's place.

    If the pointer is on that window, its place alone counts: the window may span several monitors.
    """
    pointer = server.core.QueryPointer(server.root).reply()
    with contextlib.suppress(NoWindow, xcffib.Error):
        size = server.core.GetGeometry(window := _active_window(server)).reply()
        corner = server.core.TranslateCoordinates(window, server.root, 0, 0).reply()
        place = Rect(corner.dst_x, corner.dst_y, size.width, size.height)
        if not place.has_point(pointer.root_x, pointer.root_y):
            yield place.x + place.width // 2, place.y + place.height // 2
    yield pointer.root_x, pointer.root_y


def window_list(server: Server, window: int, atom: int) -> list[int]:
    """Returns the windows that a property names."""
    found = server.core.GetProperty(False, window, atom, xproto.Atom.WINDOW, 0, 1 << 16).reply()
    return list(found.value.to_atoms()) if found.value_len else []


def find_window(server: Server, wanted: str, owner: Owner | None) -> tuple[int, str | None]:
    """Returns a window's id and title. With an `owner`, only that command's windows count."""
    if wanted == ACTIVE:
        wanted = hex(_active_window(server))
    if number := WINDOW_ID.fullmatch(wanted):
        window = int(number[1], 16) if number[1] else int(wanted)
        with contextlib.suppress(xcffib.Error):
            if window != server.root:
                inside = _Lister(server).at_or_below(window)
                framed = [one for one in inside if one.managed or one.id == window]
                return (framed[0].id, framed[0].titles[0]) if len(framed) == 1 else (window, None)
    windows = titled_windows(server)
    if owner:
        windows = [one for one in windows if belongs_to(_process_of(server, one.id), owner)]
    # An id that has gone must not turn into some title that holds its digits.
    found = pick_window(windows, wanted, is_exact=bool(number), is_owned=bool(owner))
    return found.id, found.titles[0]
