"""A connection to an X server, and the extensions that it has.

The few requests that every frame makes are packed by hand. xcffib's objects for them cost as much
as comparing a whole 1080p picture does, and its reply to GetImage makes a Python int of every byte.
"""

import contextlib
import ctypes
import functools
import os
import socket
import struct
from collections.abc import Generator, Iterator
from enum import IntEnum
from typing import Any, TypeVar, cast

import xcffib
import xcffib.composite
import xcffib.damage
import xcffib.randr
import xcffib.res
import xcffib.shm
import xcffib.xfixes
import xcffib.xinput
import xcffib.xproto

from recorder.errors import CaptureError
from recorder.media.geometry import Rect
from recorder.sources.base import NoDisplay, display_lost
from recorder.sources.pixels import PixelFormat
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
    TRANSLATE_COORDINATES = 40
    GET_INPUT_FOCUS = 43
    GET_IMAGE = 73
    CHANGE_KEYBOARD_MAPPING = 100
    NO_OPERATION = 127


class Event(IntEnum):
    """The types of the core protocol's events."""

    KEY_PRESS = 2
    BUTTON_PRESS = 4
    BUTTON_RELEASE = 5
    FOCUS_IN = 9
    FOCUS_OUT = 10
    VISIBILITY_NOTIFY = 15
    CREATE_NOTIFY = 16
    DESTROY_NOTIFY = 17
    UNMAP_NOTIFY = 18
    MAP_NOTIFY = 19
    REPARENT_NOTIFY = 21
    CONFIGURE_NOTIFY = 22
    CIRCULATE_NOTIFY = 26
    PROPERTY_NOTIFY = 28
    MAPPING_NOTIFY = 34
    GENERIC_EVENT = 35
    LAST = 127  # of those that extensions add
    OTHER_WINDOW = 256  # This is ours: see `Wire.events`.


# The minor opcodes of extensions.
DAMAGE_SUBTRACT = 3
RES_QUERY_CLIENTS = 1
RES_QUERY_CLIENT_RESOURCES = 2
SHM_GET_IMAGE = 4
XFIXES_GET_CURSOR_IMAGE = 4
XFIXES_FETCH_REGION = 19

Z_PIXMAP, ALL_PLANES = 2, 0xFFFFFFFF
REPLY_HEADER_BYTES = 32
IMAGE_AREA = struct.Struct("=IhhHHI")  # a drawable, a rectangle and the planes

_ffi, _lib = xcffib.ffi, xcffib.lib
_bytes_for_c = functools.lru_cache(_ffi.from_buffer)  # Each frame sends the same few requests.
# cffi parses a type at its first use. Done here, the fork server does it once for all its jobs.
_LATER_TYPES = [
    _ffi.typeof(name)
    for name in (
        *("int *", "void **", "uintptr_t", "struct iovec[3]", "struct iovec[4]"),
        *("xcb_protocol_request_t *", "xcb_generic_error_t **", "xcb_generic_event_t *"),
        *("xcb_void_cookie_t [1]", "xcb_generic_reply_t **"),
    )
]
_XCB_REQUEST_CHECKED = 1  # An error then comes in place of the reply, not as an event.
_XCB_REQUEST_RAW = 2
_EVENT_TYPE_BITS = 0x7F  # The top bit says that another client sent the event.
_HEADER = struct.Struct("=BBH")


def request(major: int, minor: int = 0, body: bytes = b"") -> bytes:
    return _HEADER.pack(major, minor, 1 + len(body) // 4) + body


GRAB_SERVER, UNGRAB_SERVER = request(Request.GRAB_SERVER), request(Request.UNGRAB_SERVER)
SYNC = request(Request.GET_INPUT_FOCUS)  # Its reply says that all before it has been done.


class Wire:
    """Sends packed requests through libxcb, and returns raw replies and events."""

    def __init__(self, connection: Any, display: str) -> None:
        self.subject: int | None = None  # the one window that is recorded
        self._connection = connection._conn
        self._display = display
        self.descriptor: int = connection.get_file_descriptor()
        self._reply = _ffi.new("xcb_generic_reply_t **")
        self._answer = _ffi.cast("void **", self._reply)
        self._parts = _ffi.new("struct iovec[3]")  # libxcb keeps the first two for itself.
        self._part = self._parts + 2
        self._kinds = [
            _ffi.new("xcb_protocol_request_t *", {"count": 1, "isvoid": void}) for void in (0, 1)
        ]

    def send(self, packed: bytes, void: bool = False) -> int:
        """Queues a request, and returns the sequence number by which to get its reply."""
        part = self._part
        part.iov_base, part.iov_len = _bytes_for_c(packed), len(packed)
        flags = _XCB_REQUEST_RAW if void else _XCB_REQUEST_RAW | _XCB_REQUEST_CHECKED
        sequence: int = _lib.xcb_send_request(self._connection, flags, part, self._kinds[void])
        return sequence

    def attach(self, descriptor: int) -> None:
        """Sends a descriptor with the next request, which xcffib cannot. libxcb closes it."""
        ctypes.CDLL("libxcb.so.1").xcb_send_fd(self.address, descriptor)

    @property
    def address(self) -> ctypes.c_void_p:
        """Of libxcb's connection, for other C libraries."""
        return ctypes.c_void_p(int(_ffi.cast("uintptr_t", self._connection)))

    @staticmethod
    def if_there(exchange: Exchange[T]) -> T | None:
        """Its result, or None if it would have to wait."""
        try:
            next(exchange)
        except StopIteration as end:
            return cast(T, end.value)
        return None

    def reply(self, sequence: int) -> Exchange[bytearray | None]:
        """Sends all that is queued first. The result is None if the server refused the request."""
        _lib.xcb_flush(self._connection)
        while not _lib.xcb_poll_for_reply(self._connection, sequence, self._answer, _ffi.NULL):
            yield
        if not (reply := self._reply[0]):
            self._check()
            return None
        data = bytearray(_ffi.buffer(reply, REPLY_HEADER_BYTES + 4 * reply.length))
        xcffib.c_free(reply)
        return data

    def finish(self, exchange: Exchange[T]) -> T:
        """Runs it to its end, however long the server takes."""
        try:
            while True:
                next(exchange)
                wait_readable([self.descriptor], None)
        except StopIteration as end:
            result: T = end.value
            return result

    def events(self) -> list[int]:
        """The type of each event that has come. One type stands for changes to other windows."""
        types = []
        while event := _lib.xcb_poll_for_event(self._connection):
            type = event.response_type & _EVENT_TYPE_BITS
            if self.subject and Event.DESTROY_NOTIFY <= type <= Event.CONFIGURE_NOTIFY:
                told, about = event.pad[0], event.pad[1]
                type = type if told == about == self.subject else Event.OTHER_WINDOW
            types.append(type)
            xcffib.c_free(event)
        self._check()
        return types

    def generic_events(self) -> list[bytes]:
        """The whole of each event of XInput that has come. All others are thrown away."""
        found = []
        while event := _lib.xcb_poll_for_event(self._connection):
            if event.response_type == Event.GENERIC_EVENT:
                length = _ffi.sizeof(event[0]) + 4 * event.pad[0]
                found.append(bytes(_ffi.buffer(event, length)))
            xcffib.c_free(event)
        return found

    def _check(self) -> None:
        if _lib.xcb_connection_has_error(self._connection):
            raise display_lost(self._display)


class Server:
    """Connects to a display. Each extension that it lacks is None."""

    def __init__(self, display: str, authorization: bytes | None = None) -> None:
        self.display = display
        try:
            self.connection = xcffib.connect(display, auth=authorization)
        except (xcffib.ConnectionException, UnicodeError):
            raise NoDisplay(
                f"cannot open display {display!r}: check that it runs, "
                "and that XAUTHORITY holds its cookie"
            ) from None
        self.core = self.connection.core
        self.wire = Wire(self.connection, display)
        self.screen = self.connection.setup.roots[self.connection.pref_screen]
        self.root: int = self.screen.root
        self.socket = socket.socket(fileno=os.dup(self.connection.get_file_descriptor()))
        with self.talking():
            self.xfixes = self.extension(xcffib.xfixes, 2, 0)
            self.damage = self.extension(xcffib.damage, 1, 1)
            self.randr = self.extension(xcffib.randr, 1, 5)
            self.xinput = self.extension(xcffib.xinput, 2, 2)
            self.shm = self.extension(xcffib.shm, 1, 2)
            self.composite = self.extension(xcffib.composite, 0, 2)
            self.res = self.extension(xcffib.res, 1, 0)

    def extension(self, module: Any, major: int, minor: int) -> Any:
        """The extension's requests, or None if the server lacks that version of it."""
        name = module.key.name
        if not (found := self.core.QueryExtension(len(name), name).reply()).present:
            return None
        extension = self.connection(module.key)
        extension.opcode, extension.first_event = found.major_opcode, found.first_event
        ask = extension.XIQueryVersion if module is xcffib.xinput else extension.QueryVersion
        if module is xcffib.res:  # Its first version has all that we need.
            return extension
        has = (ask() if module is xcffib.shm else ask(major, minor)).reply()
        return extension if (has.major_version, has.minor_version) >= (major, minor) else None

    @contextlib.contextmanager
    def talking(self) -> Iterator[None]:
        """Turns xcffib's error for a lost connection into ours."""
        try:
            yield
        except xcffib.ConnectionException:
            raise display_lost(self.display) from None

    def atom(self, name: str) -> int:
        return int(self.core.InternAtom(False, len(name), name).reply().atom)

    def is_same_client(self, one: int, other: int) -> bool:
        """Each connection to the server has a range of ids of its own."""
        return not (one ^ other) & ~self.connection.setup.resource_id_mask

    @staticmethod
    def has_pixels(attributes: Any) -> bool:
        return bool(attributes._class == xcffib.xproto.WindowClass.InputOutput)

    def image(self, drawable: int, rect: Rect) -> bytearray:
        """The raw bytes of one rectangle, for what is seldom done."""
        asked = request(Request.GET_IMAGE, Z_PIXMAP, IMAGE_AREA.pack(drawable, *rect, ALL_PLANES))
        reply = self.wire.finish(self.wire.reply(self.wire.send(asked)))
        return (reply or bytearray())[REPLY_HEADER_BYTES:]

    def pixel_format(self, visual_id: int) -> PixelFormat:
        setup = self.connection.setup
        depth, visual = next(
            (depth.depth, visual)
            for depth in self.screen.allowed_depths
            for visual in depth.visuals
            if visual.visual_id == visual_id
        )
        bits = next(form.bits_per_pixel for form in setup.pixmap_formats if form.depth == depth)
        if bits not in (16, 32) or not visual.red_mask:
            raise CaptureError(
                f"display {self.display} has depth {depth} in {bits}-bit pixels; "
                "depths 15, 16, 24 and 30 can be recorded"
            )
        order = "<" if setup.image_byte_order == xcffib.xproto.ImageOrder.LSBFirst else ">"
        return PixelFormat(
            f"{order}u{bits // 8}", visual.red_mask, visual.green_mask, visual.blue_mask
        )

    def interrupt(self) -> None:
        with contextlib.suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self.socket.close()
        self.connection.disconnect()
