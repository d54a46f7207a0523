"""The few requests that every frame makes, packed by hand and sent through libxcb.

xcffib's objects for them cost as much as comparing a whole 1080p picture does, and its reply to
GetImage makes a Python int of every byte. Everything that is done seldom goes through xcffib.
"""

import ctypes
import struct
from collections.abc import Generator
from enum import IntEnum
from typing import Any, TypeVar

import xcffib

from recorder.sources.base import display_lost
from recorder.system.wakeup import wait_readable

T = TypeVar("T")
# Work that waits for replies. It yields whenever one has not come yet, so that its caller can
# decide how long to wait for a server that is frozen, and can go on with it later.
Exchange = Generator[None, None, T]


class Request(IntEnum):
    """The major opcodes of the core protocol."""

    GRAB_SERVER = 36
    UNGRAB_SERVER = 37
    QUERY_POINTER = 38
    GET_INPUT_FOCUS = 43
    GET_IMAGE = 73


class Event(IntEnum):
    VISIBILITY_NOTIFY = 15
    DESTROY_NOTIFY = 17
    UNMAP_NOTIFY = 18
    MAP_NOTIFY = 19
    CONFIGURE_NOTIFY = 22
    GENERIC_EVENT = 35


# The minor opcodes of extensions.
DAMAGE_SUBTRACT = 3
SHM_GET_IMAGE = 4
XFIXES_GET_CURSOR_IMAGE = 4
XFIXES_FETCH_REGION = 19

Z_PIXMAP, ALL_PLANES = 2, 0xFFFFFFFF
REPLY_HEADER_BYTES = 32
IMAGE_AREA = struct.Struct("=IhhHHI")  # a drawable, a rectangle and the planes

_ffi, _lib = xcffib.ffi, xcffib.lib
_XCB_REQUEST_CHECKED = 1  # An error then comes in place of the reply, not as an event.
_XCB_REQUEST_RAW = 2
_EVENT_TYPE_BITS = 0x7F  # The top bit says that another client sent the event.
_HEADER = struct.Struct("=BBH")


def request(major: int, minor: int = 0, body: bytes = b"") -> bytes:
    return _HEADER.pack(major, minor, 1 + len(body) // 4) + body


GRAB_SERVER, UNGRAB_SERVER = request(Request.GRAB_SERVER), request(Request.UNGRAB_SERVER)
SYNC = request(Request.GET_INPUT_FOCUS)  # Its reply says that all before it has been done.


class Wire:
    def __init__(self, connection: Any, display: str) -> None:
        self._connection = connection._conn
        self._display = display
        self._descriptor = connection.get_file_descriptor()
        self._answer = _ffi.new("void **")
        self._parts = _ffi.new("struct iovec[3]")  # libxcb keeps the first two for itself.
        self._part = self._parts + 2
        self._kinds = [
            _ffi.new("xcb_protocol_request_t *", {"count": 1, "isvoid": void}) for void in (0, 1)
        ]

    def send(self, packed: bytes, void: bool = False) -> int:
        """Queues a request, and returns the sequence number by which to get its reply."""
        part = self._part
        part.iov_base, part.iov_len = _ffi.from_buffer(packed), len(packed)
        flags = _XCB_REQUEST_RAW if void else _XCB_REQUEST_RAW | _XCB_REQUEST_CHECKED
        sequence: int = _lib.xcb_send_request(self._connection, flags, part, self._kinds[void])
        return sequence

    def attach(self, descriptor: int) -> None:
        """Sends a descriptor with the next request, which xcffib cannot. libxcb closes it."""
        address = ctypes.c_void_p(int(_ffi.cast("uintptr_t", self._connection)))
        ctypes.CDLL("libxcb.so.1").xcb_send_fd(address, descriptor)

    def reply(self, sequence: int) -> Exchange[bytearray | None]:
        """Sends all that is queued first. The result is None if the server refused the request."""
        _lib.xcb_flush(self._connection)
        while not _lib.xcb_poll_for_reply(self._connection, sequence, self._answer, _ffi.NULL):
            yield
        if not (reply := self._answer[0]):
            self._check()
            return None
        length = REPLY_HEADER_BYTES + 4 * _ffi.cast("xcb_generic_reply_t *", reply).length
        data = bytearray(_ffi.buffer(reply, length))
        xcffib.c_free(reply)
        return data

    def finish(self, exchange: Exchange[T]) -> T:
        """Runs it to its end, however long the server takes."""
        try:
            while True:
                next(exchange)
                wait_readable([self._descriptor], None)
        except StopIteration as end:
            result: T = end.value
            return result

    def events(self) -> list[int]:
        """The type of each event that has come."""
        types = []
        while event := _lib.xcb_poll_for_event(self._connection):
            types.append(event.response_type & _EVENT_TYPE_BITS)
            xcffib.c_free(event)
        self._check()
        return types

    def _check(self) -> None:
        if _lib.xcb_connection_has_error(self._connection):
            raise display_lost(self._display)
