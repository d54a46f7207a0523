"""Wayland's wire format.

Copying outputs takes a dozen kinds of message. The libraries for Python either need a compiler and
headers, or keep one connection for the whole process, which `recorder.frames()` cannot have.
"""

import contextlib
import itertools
import os
import socket
import struct
import time
from collections.abc import Callable
from typing import Any

from recorder.errors import CaptureError
from recorder.sources.base import NoDisplay, display_lost
from recorder.sources.wayland import protocol
from recorder.system.wakeup import wait_readable

Handler = Callable[[str, bytes], object]  # It takes an event's name and its packed arguments.
DISPLAY = 1  # the id of the wl_display object
_HEADER = struct.Struct("=IHH")


def string(text: str) -> bytes:
    data = text.encode() + b"\0"
    return struct.pack("=I", len(data)) + data + bytes(-len(data) % 4)


def read_string(body: bytes, offset: int = 0) -> str:
    (length,) = struct.unpack_from("=I", body, offset)
    return body[offset + 4 : offset + 3 + length].decode(errors="replace")


def read_array(body: bytes, type: str) -> list[int]:
    """Returns the numbers in an array. `type` is their letter, as `struct` has it."""
    (length,) = struct.unpack_from("=I", body)
    return [number for (number,) in struct.iter_unpack(f"={type}", body[4 : 4 + length])]


def words(body: bytes) -> tuple[Any, ...]:
    return struct.unpack(f"={len(body) // 4}i", body)


class Connection:
    """A socket to a compositor, with the ids and the event handlers of our objects."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._socket = socket.socket(socket.AF_UNIX)
        try:
            self._socket.connect(os.path.join(os.environ.get("XDG_RUNTIME_DIR", ""), name))
        except OSError as error:
            self._socket.close()
            raise NoDisplay(
                f"cannot open Wayland display {name!r}: {error.strerror or error}; "
                "check XDG_RUNTIME_DIR, or name an X display, such as --display :0"
            ) from None
        self._handlers: dict[int, Handler | None] = {DISPLAY: self._on_display}
        self._interfaces = {DISPLAY: protocol.WL_DISPLAY}
        self._free: list[int] = []
        self._unused = itertools.count(DISPLAY + 1)
        self._incoming = b""
        self._outgoing = bytearray()

    def fileno(self) -> int:
        return self._socket.fileno()

    def new(self, interface: protocol.Interface, handler: Handler | None = None) -> int:
        """Returns an id, for the request that makes the object. New ids must be sent in order."""
        number = self._free.pop() if self._free else next(self._unused)
        self._handlers[number], self._interfaces[number] = handler, interface
        return number

    def adopt(
        self, body: bytes, interface: protocol.Interface, handler: Handler | None = None
    ) -> int:
        """Returns the id of an object that the compositor has made, from the event that tells."""
        number: int = struct.unpack_from("=I", body)[0]
        self._handlers[number], self._interfaces[number] = handler, interface
        return number

    def send(self, target: int, request: str, *arguments: int | bytes, fd: int = -1) -> None:
        """Queues a request until `flush`. One that carries a descriptor is sent at once."""
        body = b"".join(
            one if isinstance(one, bytes) else struct.pack("=I", one & 0xFFFFFFFF)
            for one in arguments
        )
        opcode = self._interfaces[target].opcodes[request]
        self._outgoing += _HEADER.pack(target, opcode, _HEADER.size + len(body)) + body
        if fd >= 0:
            self.flush([fd])

    def destroy(self, target: int) -> None:
        self._handlers[target] = None
        self.send(target, "destroy")

    def flush(self, descriptors: list[int] | None = None) -> None:
        data, self._outgoing = self._outgoing, bytearray()
        # If the connection has failed, the next read tells why.
        with contextlib.suppress(ConnectionError):
            if descriptors:
                del data[: socket.send_fds(self._socket, [data], descriptors, socket.MSG_NOSIGNAL)]
            if data:
                self._socket.sendall(data, socket.MSG_NOSIGNAL)

    def dispatch(self) -> None:
        """Handles the events that have come, and sends what is queued."""
        try:
            data = self._socket.recv(1 << 16, socket.MSG_DONTWAIT)
        except BlockingIOError:
            return self.flush()
        except ConnectionError:
            data = b""
        if not data:
            raise display_lost(self.name)
        data, at = self._incoming + data, 0
        while len(data) - at >= _HEADER.size:
            target, opcode, length = _HEADER.unpack_from(data, at)
            if at + length > len(data):
                break
            handler = self._handlers.get(target)
            if handler and opcode < len(events := self._interfaces[target].events):
                handler(events[opcode], data[at + _HEADER.size : at + length])
            at += max(length, _HEADER.size)
        self._incoming = data[at:]
        return self.flush()

    def wait_until(self, condition: Callable[[], object], timeout: float) -> bool:
        give_up = time.monotonic() + timeout
        self.flush()
        while not condition():
            if not wait_readable([self.fileno()], give_up - time.monotonic()):
                return False
            self.dispatch()
        return True

    def round_trip(self, timeout: float) -> bool:
        done: list[object] = []
        self.send(DISPLAY, "sync", self.new(protocol.WL_CALLBACK, lambda *_: done.append(True)))
        return self.wait_until(lambda: done, timeout)

    def _on_display(self, event: str, body: bytes) -> None:
        if event == "error":
            raise CaptureError(f"the compositor refuses a request: {read_string(body, 8)}")
        (number,) = words(body)
        self._handlers[number] = None
        self._free.append(number)

    def close(self) -> None:
        self._socket.close()
