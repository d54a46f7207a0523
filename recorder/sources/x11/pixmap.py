"""Has the server copy rectangles into a pixmap, so that no pixel passes through our memory."""

from typing import Any

import xcffib
from xcffib import xproto

from recorder.errors import CaptureError
from recorder.media.geometry import Rect
from recorder.sources.x11.server import Server
from recorder.sources.x11.wire import request

_GET_INPUT_FOCUS = request(43, 0)  # any request with a reply: it tells that the copies are done


class PixmapGrabber:
    """Its "images" are all the same thing: the pixmap, laid out as the canvas is."""

    def __init__(self, server: Server) -> None:
        if server.screen.root_depth != 24:
            raise CaptureError(f"the display has depth {server.screen.root_depth}, not 24")
        self._server = server
        self.pixmap = 0
        self._area = Rect(0, 0, 0, 0)
        self._gc = server.connection.generate_id()
        settings = xproto.GC.SubwindowMode | xproto.GC.GraphicsExposures
        server.core.CreateGC(
            self._gc, server.root, settings, [xproto.SubwindowMode.IncludeInferiors, 0]
        )

    def reserve(self, area: Rect) -> None:
        server, self._area = self._server, area
        if self.pixmap:
            server.core.FreePixmap(self.pixmap)
        self.pixmap = server.connection.generate_id()
        try:
            server.core.CreatePixmapChecked(24, self.pixmap, server.root, *area.size).check()
        except xcffib.Error:
            raise CaptureError(f"the display has no room for a pixmap of {area.size}") from None

    def request(self, drawable: int, rects: list[Rect]) -> list[int]:
        with self._server.talking():
            for rect in rects:
                self._server.core.CopyArea(
                    drawable, self.pixmap, self._gc, rect.x, rect.y, *rect.within(self._area)
                )
        return [self._server.wire.send(_GET_INPUT_FOCUS) for _ in rects]

    def collect(self, sequences: list[int]) -> list[Any] | None:
        return [self.pixmap for sequence in sequences if self._server.wire.reply(sequence)]
