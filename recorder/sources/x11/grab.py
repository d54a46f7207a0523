"""Reads rectangles of a drawable: into shared memory, or else over the socket."""

import ctypes
import mmap
import os
import socket
from typing import Any

from recorder.geometry import MAX_RECTS, Rect, Size
from recorder.media import Pixels
from recorder.sources.pixels import PixelFormat
from recorder.sources.x11.server import Server, xcffib

_Z_PIXMAP = xcffib.xproto.ImageFormat.ZPixmap
_ALL_PLANES = 0xFFFFFFFF
_CACHE_LINE = 64

Request = tuple[Any, Rect, int]  # the cookie, and where in shared memory the image goes


def _send_descriptor(server: Server, descriptor: int) -> None:
    """Attach `descriptor` to the next request, which xcffib has no call for. XCB closes it."""
    address = int(xcffib.ffi.cast("uintptr_t", server.connection._conn))
    ctypes.CDLL("libxcb.so.1").xcb_send_fd(ctypes.c_void_p(address), descriptor)


class Grabber:
    def __init__(self, server: Server, pixel_format: PixelFormat) -> None:
        self._server = server
        self._format = pixel_format
        self._segment = server.connection.generate_id()
        self._memory: mmap.mmap | None = None
        # Memory goes as a descriptor: a SysV id names something else in another container.
        self.shared = server.shm is not None and server.socket.family == socket.AF_UNIX

    def _stride(self, width: int) -> int:
        return (width * self._format.bytes + 3) & ~3

    def reserve(self, size: Size) -> None:
        """Make room for any rectangles that `simplified` gives inside a picture of `size`."""
        if not self.shared:
            return
        padding = MAX_RECTS * (3 * size.height + _CACHE_LINE)
        length = self._stride(size.width) * size.height + padding
        if self._memory is not None:
            if len(self._memory) >= length:
                return
            self._server.shm.Detach(self._segment)
        with open(os.memfd_create("recorder-grab"), "r+b") as file:
            file.truncate(length)
            self._memory = mmap.mmap(file.fileno(), length)
            _send_descriptor(self._server, os.dup(file.fileno()))
        try:
            self._server.shm.AttachFdChecked(self._segment, False).check()
        except xcffib.Error:  # a proxy between us and the server dropped the descriptor
            self.shared, self._memory = False, None

    def request(self, drawable: int, rects: list[Rect]) -> list[Request]:
        requests, offset = [], 0
        for rect in rects:
            if self.shared:
                cookie = self._server.shm.GetImage(
                    drawable, *rect, _ALL_PLANES, _Z_PIXMAP, self._segment, offset
                )
            else:
                cookie = self._server.core.GetImage(_Z_PIXMAP, drawable, *rect, _ALL_PLANES)
            requests.append((cookie, rect, offset))
            offset += -(-self._stride(rect.width) * rect.height // _CACHE_LINE) * _CACHE_LINE
        return requests

    def collect(self, requests: list[Request]) -> list[Pixels] | None:
        """The images, valid until the next request; None if the drawable has shrunk or gone."""
        images = []
        for cookie, rect, offset in requests:
            try:
                # Not cookie.reply(): that makes a Python int of every byte.
                reply = self._server.connection.wait_for_reply(cookie.sequence)
            except xcffib.Error:
                continue
            memory: Any = self._memory
            if not self.shared:
                memory, offset = bytearray(reply.buf), 32
            images.append(self._format.read(memory, rect.size, self._stride(rect.width), offset))
        return images if len(images) == len(requests) else None
