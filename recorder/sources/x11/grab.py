"""Reads rectangles of a drawable: into shared memory, or else over the socket."""

import mmap
import os
import socket
import struct
from typing import Any, Protocol

import xcffib

from recorder.media.frame import Pixels
from recorder.media.geometry import MAX_RECTS, Rect, Size
from recorder.sources.pixels import PixelFormat
from recorder.sources.x11.server import Server
from recorder.sources.x11.wire import (
    ALL_PLANES,
    IMAGE_AREA,
    REPLY_HEADER_BYTES,
    SHM_GET_IMAGE,
    Z_PIXMAP,
    Exchange,
    Request,
    request,
)
from recorder.system.memfd import new_memfd

_INTO = struct.Struct("=B3xII")  # the format, the segment and the offset in it
_CACHE_LINE = 64


class Grabber(Protocol):
    def reserve(self, area: Rect) -> None:
        """Makes room for any rectangles that `simplified` gives inside `area`."""

    def request(self, drawable: int, rects: list[Rect]) -> list[int]:
        """Returns the sequence numbers for `collect`."""

    def collect(self, sequences: list[int]) -> Exchange[list[Any] | None]:
        """One grab a rectangle, valid until the next request. None if the drawable has gone."""


class MemoryGrabber:
    def __init__(self, server: Server, pixel_format: PixelFormat) -> None:
        self._server = server
        self._format = pixel_format
        self._segment = server.connection.generate_id()
        self._memory: mmap.mmap | None = None
        # Memory goes as a descriptor: a SysV id names something else in another container.
        self.shared = server.shm is not None and server.socket.family == socket.AF_UNIX
        self._planned: tuple[int, list[Rect]] | None = None
        self._plan: list[tuple[bytes, Size, int]] = []  # request, size, place in shared memory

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
        with open(new_memfd(length), "r+b") as file:
            self._memory = mmap.mmap(file.fileno(), length)
            self._server.wire.attach(os.dup(file.fileno()))
        try:
            self._server.shm.AttachFdChecked(self._segment, False).check()
        except xcffib.Error:  # A proxy between us and the server has dropped the descriptor.
            self.shared, self._memory, self._planned = False, None, None

    def request(self, drawable: int, rects: list[Rect]) -> list[int]:
        if (drawable, rects) != self._planned:
            self._planned, self._plan, offset = (drawable, rects), [], 0
            for rect in rects:
                area = IMAGE_AREA.pack(drawable, *rect, ALL_PLANES)
                if self.shared:
                    into = _INTO.pack(Z_PIXMAP, self._segment, offset)
                    packed = request(self._server.shm.opcode, SHM_GET_IMAGE, area + into)
                else:
                    packed = request(Request.GET_IMAGE, Z_PIXMAP, area)
                self._plan.append((packed, rect.size, offset))
                offset += -(-self._stride(rect.width) * rect.height // _CACHE_LINE) * _CACHE_LINE
        return [self._server.wire.send(packed) for packed, _, _ in self._plan]

    def collect(self, sequences: list[int]) -> Exchange[list[Pixels] | None]:
        images = []
        for sequence, (_, size, offset) in zip(sequences, self._plan, strict=True):
            if reply := (yield from self._server.wire.reply(sequence)):
                memory, start = (
                    (self._memory, offset) if self.shared else (reply, REPLY_HEADER_BYTES)
                )
                packed = self._format.view(memory, size, self._stride(size.width), start)
                images.append(self._format.unpack(packed))
        return images if len(images) == len(sequences) else None
