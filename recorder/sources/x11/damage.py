"""Where the server says that something was drawn."""

import struct
from typing import Any

from recorder.geometry import Rect, simplified
from recorder.sources.x11.server import Server, xcffib

_RECT = struct.Struct("=hhHH")
_MOST_RECTS_TO_READ = 256


class Damage:
    """One event wakes us and one reply lists the rectangles, however much a program draws."""

    def __init__(self, server: Server, window: int) -> None:
        self._server = server
        self._damage = server.connection.generate_id()
        self._region = server.connection.generate_id()
        server.damage.Create(self._damage, window, xcffib.damage.ReportLevel.NonEmpty)
        server.xfixes.CreateRegion(self._region, 0, [])

    def request(self) -> Any:
        self._server.damage.Subtract(self._damage, xcffib.NONE, self._region)
        return self._server.xfixes.FetchRegion(self._region)

    def collect(self, cookie: Any) -> list[Rect]:
        unpacker = self._server.connection.wait_for_reply(cookie.sequence)
        reply = bytes(unpacker.buf)
        if len(reply) > 32 + _RECT.size * _MOST_RECTS_TO_READ:
            return [Rect(*_RECT.unpack_from(reply, 8))]  # their bounds
        return simplified([Rect(*rect) for rect in _RECT.iter_unpack(reply[32:])])
