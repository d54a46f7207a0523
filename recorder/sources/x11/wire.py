"""The few requests that every frame makes, packed by hand and sent through libxcb.

xcffib's objects for them cost as much as comparing a whole 1080p picture does, and its reply to
GetImage makes a Python int of every byte. Everything that is done seldom goes through xcffib.
"""

import ctypes
import struct
from collections.abc import Callable
from typing import Any

import xcffib

from recorder.sources.base import display_lost
from recorder.system.wakeup import wait_readable

_ffi, _lib = xcffib.ffi, xcffib.lib
_CHECKED, _RAW = 1, 2  # a checked request's error comes in place of its reply, not as an event
_STALL_SECONDS = 0.1
_HEADER = struct.Struct("=BBH")


def request(major: int, minor: int, body: bytes = b"") -> bytes:
    return _HEADER.pack(major, minor, 1 + len(body) // 4) + body


GET_IMAGE, Z_PIXMAP, ALL_PLANES = 73, 2, 0xFFFFFFFF
AREA = struct.Struct("=IhhHHI")  # a drawable, a rectangle and the planes
GRAB_SERVER, UNGRAB_SERVER = request(36, 0), request(37, 0)


class Wire:
    def __init__(self, connection: Any, display: str) -> None:
        self._connection = connection._conn
        self._display = display
        self._descriptor = connection.get_file_descriptor()
        self._answer = _ffi.new("void **")
        self.while_stalled: Callable[[], None] = lambda: None
        self._parts = _ffi.new("struct iovec[3]")  # libxcb keeps the first two for itself
        self._part = self._parts + 2
        self._kinds = [
            _ffi.new("xcb_protocol_request_t *", {"count": 1, "isvoid": void}) for void in (0, 1)
        ]

    def send(self, packed: bytes, void: bool = False) -> int:
        """Queue a request, and return the number by which to get its reply."""
        part = self._part
        part.iov_base, part.iov_len = _ffi.from_buffer(packed), len(packed)
        flags = _RAW if void else _RAW | _CHECKED
        sequence: int = _lib.xcb_send_request(self._connection, flags, part, self._kinds[void])
        return sequence

    def attach(self, descriptor: int) -> None:
        """Send a descriptor with the next request, which xcffib cannot. libxcb closes it."""
        address = ctypes.c_void_p(int(_ffi.cast("uintptr_t", self._connection)))
        ctypes.CDLL("libxcb.so.1").xcb_send_fd(address, descriptor)

    def reply(self, sequence: int) -> bytearray | None:
        """Sends all that is queued first. None if the server refused the request."""
        _lib.xcb_flush(self._connection)
        while not _lib.xcb_poll_for_reply(self._connection, sequence, self._answer, _ffi.NULL):
            if not wait_readable([self._descriptor], _STALL_SECONDS):
                self.while_stalled()
        if not (reply := self._answer[0]):
            self._check()
            return None
        length = 32 + 4 * _ffi.cast("xcb_generic_reply_t *", reply).length
        data = bytearray(_ffi.buffer(reply, length))
        xcffib.c_free(reply)
        return data

    def events(self) -> list[int]:
        """The type of each event that has come."""
        types = []
        while event := _lib.xcb_poll_for_event(self._connection):
            types.append(event.response_type & 0x7F)
            xcffib.c_free(event)
        self._check()
        return types

    def _check(self) -> None:
        if _lib.xcb_connection_has_error(self._connection):
            raise display_lost(self._display)
