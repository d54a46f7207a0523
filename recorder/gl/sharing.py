"""Hands the frames of a `shared` Readback to another process. Only slot numbers cross over."""

import contextlib
import json
import os
import socket
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, cast

from recorder.errors import StateError
from recorder.gl.frame import Frame, Layout, SharedMemory, lend
from recorder.media.geometry import Size
from recorder.system.channel import receive, send, to_json

if TYPE_CHECKING:
    from recorder.gl.readback import Readback


def _checked(channel: socket.socket) -> socket.socket:
    if (channel.family, channel.type) != (socket.AF_UNIX, socket.SOCK_SEQPACKET):
        raise StateError("frames are shared over an AF_UNIX socket of type SOCK_SEQPACKET")
    return channel


class FrameSender:
    """Collects the ring's frames, and keeps each slot until the reader has let go of it."""

    def __init__(self, ring: "Readback", channel: socket.socket) -> None:
        self._ring = ring
        self._channel = _checked(channel)
        self._lent: dict[int, Frame] = {}
        socket.send_fds(channel, [to_json([ring.layout, ring.slot_bytes])], [ring.fd])

    def send(self, wait: bool = False) -> None:
        """Passes on the frames that are ready. Their tags must be JSON values.

        With `wait`, it returns only once the ring has a free slot. Raises BrokenPipeError if the
        reader has gone.
        """
        self._pass_on(0)
        while self._take_back(socket.MSG_DONTWAIT):
            pass
        while wait and not self._ring.wait_for_slot():
            if not self._pass_on(None):
                self._take_back(0)

    def _pass_on(self, timeout: float | None) -> bool:
        passed = False
        while frame := self._ring.take(0 if passed else timeout):
            self._lent[frame.slot] = frame
            send(self._channel, [frame.slot, frame.tag])
            passed = True
        return passed

    def _take_back(self, flags: int) -> bool:
        try:
            message = self._channel.recv(64, flags)
        except BlockingIOError:
            return False
        except ConnectionResetError:
            message = b""
        if not message:
            self._lent.clear()
            raise BrokenPipeError("the reader of the frames has gone")
        del self._lent[json.loads(message)]
        return True

    def close(self) -> None:
        """Sends what is left, and ends the reader's loop. Trigger no more after this."""
        with contextlib.suppress(ConnectionError):
            while self._pass_on(None):
                pass
            self._channel.shutdown(socket.SHUT_WR)


def _give_back(channel: socket.socket, slot: int) -> None:
    with contextlib.suppress(OSError):  # A sender that has gone needs no slot.
        send(channel, slot)


def receive_frames(channel: socket.socket) -> Iterator[Frame]:
    """Yields a `FrameSender`'s frames, and releases each at the next. It needs no OpenGL."""
    message, descriptors, _, _ = socket.recv_fds(_checked(channel), 4096, 1)
    if not descriptors:
        return
    (format, size, stride), slot_bytes = json.loads(message)
    layout = Layout(format, Size(*size), stride)
    with open(descriptors[0], "rb") as file:
        memory = SharedMemory(os.fstat(file.fileno()).st_size, file.fileno())
    memory.close()
    while notice := receive(channel):
        slot, tag = cast(tuple[int, object], notice)
        address = memory.bytes[slot * slot_bytes :].ctypes.data
        give_back = partial(_give_back, channel, slot)
        frame = Frame(lend(address, layout.bytes, memory, give_back), layout, tag, slot)
        yield frame
        frame.release()
