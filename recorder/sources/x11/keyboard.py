"""What a key means in the X server's layout, through libxkbcommon."""

import ctypes
import os
from ctypes import c_char_p, c_int, c_size_t, c_uint32, c_void_p
from typing import Any, NamedTuple

from recorder.errors import CaptureError
from recorder.sources.x11.server import Server
from recorder.system.loading import declare

_SIGNATURES = {
    "context_new": (c_void_p, c_int),
    "context_set_log_level": (None, c_void_p, c_int),
    "x11_setup_xkb_extension": (c_int, c_void_p, c_int, c_int, c_int, *[c_void_p] * 4),
    "x11_get_core_keyboard_device_id": (c_int, c_void_p),
    "x11_keymap_new_from_device": (c_void_p, c_void_p, c_void_p, c_int, c_int),
    "keymap_unref": (None, c_void_p),
    "state_new": (c_void_p, c_void_p),
    "state_unref": (None, c_void_p),
    "state_update_mask": (c_int, c_void_p, *[c_uint32] * 6),
    "state_key_get_one_sym": (c_uint32, c_void_p, c_uint32),
    "keysym_to_upper": (c_uint32, c_uint32),
    "keysym_to_utf32": (c_uint32, c_uint32),
    "keysym_get_name": (c_int, c_uint32, c_char_p, c_size_t),
    "compose_table_new_from_locale": (c_void_p, c_void_p, c_char_p, c_int),
    "compose_state_new": (c_void_p, c_void_p, c_int),
    "compose_state_feed": (c_int, c_void_p, c_uint32),
    "compose_state_get_status": (c_int, c_void_p),
    "compose_state_get_utf8": (c_int, c_void_p, c_char_p, c_size_t),
}
_LOG_CRITICAL = 10
_COMPOSE_NOTHING, _COMPOSED = 0, 2
# The bits of a core event's state, as every common layout assigns them.
_SHIFT, _LOCK, _ALT_GR, _GROUP_SHIFT = 1, 2, 0x80 | 0x20, 13
_GROUPS, _LAST_ASCII, _LAST_LATIN = 4, 0x7E, 0x24F
_MODIFIERS = {"ctrl": 4, "alt": 8, "super": 0x40}
_LEFT_TAB, _TAB = 0xFE20, 0xFF09
_NOT_COMMANDS = {0xFF20, 0xFF7E, 0xFF7F, *range(0xFFE1, 0xFFEF)}  # Compose, and the modifiers


class Key(NamedTuple):
    """One key press, as it is recorded."""

    name: str
    modifiers: list[str]
    text: str | None  # None for a shortcut, and for a key such as Return


def held_modifiers(state: int) -> list[str]:
    """Returns the names of the modifier keys in an event's state."""
    return [name for name, bit in (*_MODIFIERS.items(), ("shift", _SHIFT)) if state & bit]


def _is_command(keysym: int) -> bool:
    """Returns whether the keysym is a function key or a media key."""
    return (0xFF00 <= keysym <= 0xFFFF and keysym not in _NOT_COMMANDS) or keysym >> 16 == 0x1008


def _load_xkbcommon() -> Any:
    """Returns the library, whose functions are named without their `xkb_`."""
    try:
        library = ctypes.CDLL("libxkbcommon-x11.so.0")
    except OSError:
        raise CaptureError("recording keys needs: sudo apt install libxkbcommon-x11-0") from None
    declare(library, "xkb_", _SIGNATURES)
    return library


class Keyboard:
    """Turns key codes into names and text, and follows changes of the layout."""

    def __init__(self, server: Server) -> None:
        self._library = library = _load_xkbcommon()
        self._connection = server.wire.address
        if not library.x11_setup_xkb_extension(self._connection, 1, 0, 0, *[None] * 4):
            raise CaptureError(f"display {server.display} has no XKEYBOARD, so keys have no names")
        self._context = library.context_new(0)
        library.context_set_log_level(self._context, _LOG_CRITICAL)
        locale = os.fsencode(os.environ.get("LANG") or "C")
        tables = (
            library.compose_table_new_from_locale(self._context, name, 0)
            for name in (locale, b"en_US.UTF-8")
        )
        table = next(filter(None, tables), None)
        self._compose = table and library.compose_state_new(table, 0)
        self._state: int | None = None
        self._wire = server.wire
        self._borrowed: dict[int, list[int]] = {}
        self._buffer = ctypes.create_string_buffer(64)
        self._is_fresh = False  # whether the layout was read after the last of this batch's events
        self.note_new_layout()

    def begin_batch(self, remapped: set[int]) -> None:
        """Forgets the remaps that the last layout has, except for keys that this batch remaps."""
        self._borrowed = {code: self._borrowed[code] for code in remapped & {*self._borrowed}}
        self._is_fresh = False

    def note_new_layout(self) -> None:
        if self._is_fresh:
            return
        self._is_fresh = True
        self._wire.events()  # Nothing else empties this connection's queue.
        library = self._library
        device = library.x11_get_core_keyboard_device_id(self._connection)
        keymap = library.x11_keymap_new_from_device(self._context, self._connection, device, 0)
        if keymap:
            library.state_unref(self._state)
            self._state = library.state_new(keymap)
            library.keymap_unref(keymap)
        elif not self._state:
            raise CaptureError("the X server's keyboard layout cannot be read")

    def remap(self, keycode: int, keysyms: list[int]) -> None:
        """Notes a spare key that xdotool borrows, too briefly for it to show in the layout."""
        distinct = [keysym for keysym in dict.fromkeys(keysyms) if keysym]
        if 0 < len(distinct) <= 2:
            self._borrowed[keycode] = distinct
        else:
            self._borrowed.pop(keycode, None)

    def _keysym(self, keycode: int, state: int) -> int:
        if borrowed := self._borrowed.get(keycode):
            plain, shifted = borrowed[0], borrowed[-1]
            capital = self._library.keysym_to_upper(plain)
            if capital != plain and shifted in (plain, capital) and state & _LOCK:
                return plain if state & _SHIFT else capital
            return shifted if state & _SHIFT else plain
        group = state >> _GROUP_SHIFT & 3
        self._library.state_update_mask(self._state, state & 0xFF, 0, 0, 0, 0, group)
        return int(self._library.state_key_get_one_sym(self._state, keycode))

    def _shortcut_keysym(self, keycode: int, state: int) -> int:
        """Returns a shortcut's key. As programs do, it takes the letter from a Latin layout."""
        own = self._keysym(keycode, state & ~(_SHIFT | _LOCK))
        others = (self._keysym(keycode, group << _GROUP_SHIFT) for group in range(_GROUPS))
        if self._library.keysym_to_utf32(own) <= _LAST_LATIN:
            return own
        return next((one for one in others if 0 < one <= _LAST_ASCII), own)

    def _character(self, keysym: int) -> str:
        character = chr(self._library.keysym_to_utf32(keysym))
        return "" if character < " " or character == "\x7f" else character

    def _name(self, keysym: int) -> str:
        self._library.keysym_get_name(keysym, self._buffer, len(self._buffer))
        return self._character(keysym).strip() or self._buffer.value.decode()

    def _composed(self, keysym: int) -> str | None:
        """Returns a dead-key sequence's text: empty until its last key, and None outside one."""
        library, compose = self._library, self._compose
        if not compose or not library.compose_state_feed(compose, keysym):
            return None
        if (status := library.compose_state_get_status(compose)) != _COMPOSED:
            return None if status == _COMPOSE_NOTHING else ""
        library.compose_state_get_utf8(compose, self._buffer, len(self._buffer))
        return self._buffer.value.decode(errors="replace")

    def press(self, keycode: int, state: int) -> Key | None:
        """Returns the key, or None for one that does nothing alone, as Shift or a dead key."""
        keysym = self._keysym(keycode, state)
        character = self._character(keysym)
        held = [name for name, bit in _MODIFIERS.items() if state & bit]
        shift = ["shift"] if state & _SHIFT else []
        # Remote desktops send AltGr with Ctrl, and what it gives is text all the same.
        if not held or (character and state & _ALT_GR):
            composed = self._composed(keysym)
            if text := character if composed is None else composed:
                return Key(self._name(keysym), shift, text)
        plain = _TAB if keysym == _LEFT_TAB else keysym
        if character:
            plain = self._shortcut_keysym(keycode, state)
        if (_is_command(plain) and not character) or (held and character):
            return Key(self._name(plain), held + shift, None)
        return None
