"""Sends whole messages of any size between two processes."""

import errno
import json
import os
import socket

import msgspec

# A larger message travels as a descriptor, since a datagram must fit the socket's buffer.
_MAX_DATAGRAM = 1 << 15
_IN_DESCRIPTOR = b"@"


def to_json(value: object) -> bytes:
    # msgspec's own encoder refuses a file name that is not valid Unicode.
    return json.dumps(value, default=_plain, separators=(",", ":")).encode()


def _plain(value: object) -> object:
    return msgspec.to_builtins(value, enc_hook=_fraction_as_text)


def _fraction_as_text(value: object) -> str:
    from fractions import Fraction

    if not isinstance(value, Fraction):
        raise TypeError(f"{type(value).__name__} has no JSON form")
    return str(value)


def socket_pair() -> tuple[socket.socket, socket.socket]:
    return socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)


def send(channel: socket.socket, message: object) -> None:
    """Sends all of it as JSON, or raises OSError. Any thread or signal handler may call it."""
    data = to_json(message)
    if len(data) <= _MAX_DATAGRAM:
        channel.send(data, socket.MSG_NOSIGNAL)
        return
    from recorder.system.memory import new_memfd

    with open(new_memfd(len(data)), "r+b") as file:
        file.write(data)
        file.seek(0)
        socket.send_fds(channel, [_IN_DESCRIPTOR], [file.fileno()])


def receive(channel: socket.socket) -> object:
    """Returns the next JSON value, or None once the other end has gone."""
    try:
        data, descriptors, _, _ = socket.recv_fds(channel, _MAX_DATAGRAM, 1)
    except ConnectionResetError:
        # This only says that the other end left our messages unread. Its own can still be read.
        return receive(channel)
    if data == _IN_DESCRIPTOR:
        if not descriptors:
            raise OSError(errno.EMFILE, os.strerror(errno.EMFILE))
        with open(descriptors[0], "rb") as file:
            data = file.read()
    return json.loads(data) if data else None
