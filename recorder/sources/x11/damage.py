"""Where the server says that something was drawn."""

import struct

import xcffib.damage

from recorder.media.geometry import Rect, simplified
from recorder.sources.x11.server import Server
from recorder.sources.x11.wire import (
    DAMAGE_SUBTRACT,
    REPLY_HEADER_BYTES,
    XFIXES_FETCH_REGION,
    Exchange,
    request,
)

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
