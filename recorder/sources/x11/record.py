"""Reads what happens in an X server, in the order in which it happened, through RECORD.

Input, changes of focus and changes of windows come in one stream. So each key and click can be
judged by the state that the server had at that moment, however late it is read.
"""

import struct
from collections.abc import Iterator
from typing import NamedTuple

import xcffib.record

from recorder.errors import CaptureError
from recorder.sources.x11.server import REPLY_HEADER_BYTES, Event, Request, Server, request

BOOKMARK = request(Request.NO_OPERATION)  # Sent by the watcher, it shows in the stream.
_CREATE_CONTEXT, _REGISTER_CLIENTS, _ENABLE_CONTEXT, _ALL_CLIENTS = 1, 2, 5, 3
_FROM_SERVER, _FROM_CLIENT = 0, 1
_EVENT_BYTES = 32
_RANGE = struct.Struct("=2B2x12x2B2B4x")  # of core requests, delivered events and device events
_REPLY = struct.Struct("=xB7x?6xI")  # the category, whether its bytes are swapped, and the time
_STROKE = struct.Struct("=BB2xI12xhh4xH")
_FOCUS = struct.Struct("=xB2xIB")


class Stroke(NamedTuple):
    """A key or a button, as the device has sent it."""

    type: int
    detail: int  # the key's code, or the button's number before the pointer's map is applied
    milliseconds: int
    x: int
    y: int
    state: int


class FocusChange(NamedTuple):
    """The keyboard's focus, or a grab of it, arrives at a window or leaves it."""

    arrives: bool
    detail: int
    window: int
    mode: int


class Remap(NamedTuple):
    """A program has given a key other symbols."""

    keycode: int
    keysyms: list[int]


class Notice(NamedTuple):
    """Any other event that the watcher has asked for."""

    type: int
    data: bytes


class Bookmark(NamedTuple):
    """The place in the stream at which the watcher sent BOOKMARK."""


Recorded = Stroke | FocusChange | Remap | Notice | Bookmark


def _events_in(data: bytes) -> Iterator[Recorded]:
    for start in range(0, len(data) - _EVENT_BYTES + 1, _EVENT_BYTES):
        type = data[start]
        if type in (Event.FOCUS_IN, Event.FOCUS_OUT):
            yield FocusChange(type == Event.FOCUS_IN, *_FOCUS.unpack_from(data, start))
        elif type in (Event.KEY_PRESS, Event.BUTTON_PRESS, Event.BUTTON_RELEASE):
            yield Stroke(*_STROKE.unpack_from(data, start))
        else:
            yield Notice(type, data[start : start + _EVENT_BYTES])


def _requests_in(data: bytes) -> Iterator[Recorded]:
    while data:
        opcode, count, words = struct.unpack_from("=BBH", data)
        body, data = data[4 : 4 * words], data[4 * max(1, words) :]
        if opcode == Request.NO_OPERATION:
            yield Bookmark()
        elif body:
            (first, each), keysyms = body[:2], memoryview(body[4:]).cast("I").tolist()
            for key in range(count):
                yield Remap(first + key, keysyms[key * each :][:each])


def _range(requests: int = 0, delivered: tuple[int, ...] = (0, 0), *devices: int) -> bytes:
    return _RANGE.pack(requests, requests, *delivered, *(devices or (0, 0)))


class RecordStream:
    """Reads RECORD on a connection that it takes for itself. The `watcher` asks for events."""

    def __init__(self, server: Server, watcher: Server, with_keys: bool) -> None:
        self._wire = wire = server.wire
        if not (extension := server.extension(xcffib.record, 1, 13)):
            raise CaptureError(f"display {server.display} has no RECORD, which --input needs")
        of_all = [_range(0, (0, 0), Event.BUTTON_PRESS, Event.BUTTON_RELEASE)]
        if with_keys:
            focus, keys = (Event.FOCUS_IN, Event.FOCUS_OUT), [Event.KEY_PRESS] * 2
            of_all.append(_range(Request.CHANGE_KEYBOARD_MAPPING, focus, *keys))
        of_watcher = [_range(Request.NO_OPERATION, (Event.FOCUS_IN, Event.LAST))]
        context = server.connection.generate_id()
        for minor, clients, ranges in (
            (_CREATE_CONTEXT, _ALL_CLIENTS, of_all),
            (_REGISTER_CLIENTS, watcher.connection.setup.resource_id_base, of_watcher),
        ):
            body = struct.pack("=I4xIII", context, 1, len(ranges), clients) + b"".join(ranges)
            wire.send(request(extension.opcode, minor, body), void=True)
        enable = request(extension.opcode, _ENABLE_CONTEXT, struct.pack("=I", context))
        self._sequence = wire.send(enable)
        if not (first := wire.finish(wire.reply(self._sequence))):
            raise CaptureError(f"display {server.display} refuses to let its input be recorded")
        self.milliseconds: int = _REPLY.unpack_from(first)[-1]  # the server's, at its last message

    def read(self, wait: bool) -> list[Recorded] | None:
        """Returns the next message's contents, or None if it has not come and we do not `wait`."""
        exchange = self._wire.reply(self._sequence)
        reply = self._wire.finish(exchange) if wait else self._wire.if_there(exchange)
        if not reply:
            return None
        category, is_swapped, self.milliseconds = _REPLY.unpack_from(reply)
        data = bytes(reply[REPLY_HEADER_BYTES:])
        if is_swapped or category not in (_FROM_SERVER, _FROM_CLIENT):
            return []
        return list(_events_in(data) if category == _FROM_SERVER else _requests_in(data))
