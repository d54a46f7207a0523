"""Asks the server where something was drawn, and for the pixels there."""

import mmap
import os
import socket
import struct
from typing import Any, Protocol

import xcffib
import xcffib.damage

from recorder.media.frame import Pixels
from recorder.media.geometry import MAX_RECTS, Rect, simplified
from recorder.sources.pixels import PixelFormat
from recorder.sources.x11.server import (
    ALL_PLANES,
    DAMAGE_SUBTRACT,
    IMAGE_AREA,
    REPLY_HEADER_BYTES,
    SHM_GET_IMAGE,
    XFIXES_FETCH_REGION,
    Z_PIXMAP,
    Exchange,
    Request,
    Server,
    request,
)
from recorder.system.memory import new_memfd

_EXTENTS = slice(8, 16)  # in the reply to FetchRegion
_RECT = struct.Struct("=hhHH")
_MAX_RECTS_TO_READ = 256


class DamageTracker:
    """One event wakes us and one reply lists the rectangles, however much a program draws."""

    def __init__(self, server: Server, window: int) -> None:
        self._wire = server.wire
        damage, region = server.connection.generate_id(), server.connection.generate_id()
        server.damage.Create(damage, window, xcffib.damage.ReportLevel.NonEmpty)
        server.xfixes.CreateRegion(region, 0, [])
        self.event: int = server.damage.first_event
        self._subtract = request(
            server.damage.opcode, DAMAGE_SUBTRACT, struct.pack("=3I", damage, 0, region)
        )
        self._fetch = request(server.xfixes.opcode, XFIXES_FETCH_REGION, struct.pack("=I", region))
        self._last: tuple[bytearray | None, list[Rect]] = None, []

    def request(self) -> int:
        self._wire.send(self._subtract, void=True)
        return self._wire.send(self._fetch)

    def collect(self, sequence: int) -> Exchange[list[Rect]]:
        reply = (yield from self._wire.reply(sequence)) or bytearray(REPLY_HEADER_BYTES)
        extents, rects = reply[_EXTENTS], reply[REPLY_HEADER_BYTES:]
        listed = rects if len(rects) <= _RECT.size * _MAX_RECTS_TO_READ else extents
        if listed != self._last[0]:  # An animation gives the same answer every time.
            self._last = listed, simplified(list(map(Rect._make, _RECT.iter_unpack(listed))))
        return self._last[1]


_INTO = struct.Struct("=B3xII")  # the format, the segment and the offset in it
_CACHE_LINE = 64


class Grabber(Protocol):
    """Copies rectangles out of the server."""

    def reserve(self, area: Rect) -> None:
        """Makes room for any rectangles that `simplified` gives inside `area`."""

    def request(self, drawable: int, rects: list[Rect]) -> list[int]:
        """Returns the sequence numbers for `collect`."""

    def collect(self, sequences: list[int]) -> Exchange[list[Any] | None]:
        """One grab a rectangle, valid until the next request. None if the drawable has gone."""


class MemoryGrabber:
    """Grabs into shared memory, or over the socket where that cannot be had."""

    def __init__(self, server: Server, pixel_format: PixelFormat) -> None:
        self._server = server
        self._format = pixel_format
        self._segment = server.connection.generate_id()
        self._memory: mmap.mmap | None = None
        # Memory goes as a descriptor: a SysV id names something else in another container.
        self.shared = server.shm is not None and server.socket.family == socket.AF_UNIX
        self._planned: tuple[int, list[Rect]] | None = None
        self._requests: list[bytes] = []
        self._views: list[Pixels] = []  # of the shared memory, one for each request

    def _stride(self, width: int) -> int:
        return (width * self._format.bytes + 3) & ~3

    def reserve(self, area: Rect) -> None:
        if not self.shared:
            return
        padding = MAX_RECTS * (3 * area.height + _CACHE_LINE)
        length = self._stride(area.width) * area.height + padding
        if self._memory is not None:
            if len(self._memory) >= length:
                return
            self._server.shm.Detach(self._segment)
        self._planned = None
        with open(new_memfd(length), "r+b") as file:
            self._memory = mmap.mmap(file.fileno(), length)
            self._server.wire.attach(os.dup(file.fileno()))
        try:
            self._server.shm.AttachFdChecked(self._segment, False).check()
        except xcffib.Error:  # A proxy between us and the server has dropped the descriptor.
            self.shared, self._memory = False, None

    def _plan(self, drawable: int, rects: list[Rect]) -> None:
        self._planned, self._requests, self._views, offset = (drawable, rects), [], [], 0
        for rect in rects:
            area, stride = IMAGE_AREA.pack(drawable, *rect, ALL_PLANES), self._stride(rect.width)
            if not self.shared:
                self._requests.append(request(Request.GET_IMAGE, Z_PIXMAP, area))
                continue
            into = _INTO.pack(Z_PIXMAP, self._segment, offset)
            self._requests.append(request(self._server.shm.opcode, SHM_GET_IMAGE, area + into))
            self._views.append(self._format.view(self._memory, rect.size, stride, offset))
            offset += -(-stride * rect.height // _CACHE_LINE) * _CACHE_LINE

    def request(self, drawable: int, rects: list[Rect]) -> list[int]:
        if (drawable, rects) != self._planned:  # An animation asks for the same again.
            self._plan(drawable, rects)
        return list(map(self._server.wire.send, self._requests))

    def collect(self, sequences: list[int]) -> Exchange[list[Pixels] | None]:
        assert self._planned
        images = []
        for number, rect in enumerate(self._planned[1]):
            if not (reply := (yield from self._server.wire.reply(sequences[number]))):
                continue
            if self.shared:
                packed = self._views[number]
            else:
                stride = self._stride(rect.width)
                packed = self._format.view(reply, rect.size, stride, REPLY_HEADER_BYTES)
            images.append(self._format.unpack(packed))
        return images if len(images) == len(sequences) else None
