"""JSON messages between a recording's process and its supervisor, one datagram each."""

import contextlib
import json
import socket
from typing import Any

import msgspec

_MAX_MESSAGE = 1 << 18


def to_json(value: object) -> bytes:
    # The standard encoder, because a file name need not be valid Unicode.
    return json.dumps(value, default=msgspec.structs.asdict, separators=(",", ":")).encode()


def socket_pair() -> tuple[socket.socket, socket.socket]:
    return socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)


def send(channel: socket.socket, **message: object) -> None:
    with contextlib.suppress(OSError):  # the other end has gone, which `receive` reports
        channel.send(to_json(message))


def receive(channel: socket.socket) -> dict[str, Any] | None:
    """None once the other end has gone."""
    while True:
        # A reset only says that it left ours unread. What it sent can still be read.
        with contextlib.suppress(ConnectionResetError):
            data = channel.recv(_MAX_MESSAGE)
            return json.loads(data) if data else None
