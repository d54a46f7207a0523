"""Where the server says that something was drawn."""

import struct

import xcffib.damage

from recorder.media.geometry import Rect, simplified
from recorder.sources.x11.server import Server
from recorder.sources.x11.wire import request

_SUBTRACT, _FETCH_REGION = 3, 19
_RECT = struct.Struct("=hhHH")
_MOST_RECTS_TO_READ = 256


class Damage:
    """One event wakes us and one reply lists the rectangles, however much a program draws."""

    def __init__(self, server: Server, window: int) -> None:
        self._wire = server.wire
        damage, region = server.connection.generate_id(), server.connection.generate_id()
        server.damage.Create(damage, window, xcffib.damage.ReportLevel.NonEmpty)
        server.xfixes.CreateRegion(region, 0, [])
        self.event: int = server.damage.first_event
        self._move = request(server.damage.opcode, _SUBTRACT, struct.pack("=3I", damage, 0, region))
        self._fetch = request(server.xfixes.opcode, _FETCH_REGION, struct.pack("=I", region))
        self._last: tuple[bytearray | None, list[Rect]] = None, []

    def request(self) -> int:
        self._wire.send(self._move, void=True)
        return self._wire.send(self._fetch)

    def collect(self, sequence: int) -> list[Rect]:
        reply = (self._wire.reply(sequence) or bytearray())[8:]  # their bounds, padding, them
        if reply != self._last[0]:  # an animation gives the same answer every time
            many = len(reply) > 24 + _RECT.size * _MOST_RECTS_TO_READ
            rects = _RECT.iter_unpack(reply[: _RECT.size] if many else reply[24:])
            self._last = reply, simplified(list(map(Rect._make, rects)))
        return self._last[1]
