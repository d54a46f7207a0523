"""A connection to an X server, and the extensions that it has."""

import contextlib
import os
import socket
from collections.abc import Iterator
from typing import Any

import xcffib
import xcffib.composite
import xcffib.damage
import xcffib.randr
import xcffib.shm
import xcffib.xfixes
import xcffib.xinput
import xcffib.xproto

from recorder.errors import CaptureError
from recorder.media.geometry import Rect
from recorder.sources.base import NoDisplay, display_lost
from recorder.sources.pixels import PixelFormat
from recorder.sources.x11.wire import (
    ALL_PLANES,
    IMAGE_AREA,
    REPLY_HEADER_BYTES,
    Z_PIXMAP,
    Request,
    Wire,
    request,
)


class Server:
    def __init__(self, display: str) -> None:
        self.display = display
        try:
            self.connection = xcffib.connect(display)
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
            self.xfixes = self._extension(xcffib.xfixes, 2, 0)
            self.damage = self._extension(xcffib.damage, 1, 1)
            self.randr = self._extension(xcffib.randr, 1, 5)
            self.xinput = self._extension(xcffib.xinput, 2, 1)
            self.shm = self._extension(xcffib.shm, 1, 2)
            self.composite = self._extension(xcffib.composite, 0, 2)

    def _extension(self, module: Any, major: int, minor: int) -> Any:
        """The extension's requests, or None if the server lacks that version of it."""
        name = module.key.name
        if not (found := self.core.QueryExtension(len(name), name).reply()).present:
            return None
        extension = self.connection(module.key)
        extension.opcode, extension.first_event = found.major_opcode, found.first_event
        ask = extension.XIQueryVersion if module is xcffib.xinput else extension.QueryVersion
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
