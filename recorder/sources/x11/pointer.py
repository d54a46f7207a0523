"""Where the pointer is and what it looks like. A grab never includes it."""

import struct

import numpy as np
import xcffib.xfixes
import xcffib.xinput

from recorder.media.frame import Pixels
from recorder.sources.canvas import Pointer
from recorder.sources.x11.server import Server
from recorder.sources.x11.wire import request

_QUERY_POINTER, _GENERIC_EVENT = 38, 35
_POSITION = struct.Struct("=x?18xhh")  # whether it is on this screen, and where in the window

# A mouse announces its first move. A program's warp, as xdotool's is, announces nothing.
_RESTING_INTERVAL = 0.15
_MOVING_INTERVAL = 1 / 120
_SETTLES_AFTER = 0.25


def _arrow() -> Pixels:
    """For a server that cannot say what its pointer looks like."""
    y, x = np.mgrid[:16, :12]
    shape = (x <= y) & (x + 3 * y <= 45)
    inside = (x > 0) & (x < y) & (x + 3 * y <= 42)
    return np.select([inside, shape], [0xFF000000, 0xFFFFFFFF]).astype(np.uint32)


class PointerTracker:
    def __init__(self, server: Server, window: int) -> None:
        self._server = server
        self._query = request(_QUERY_POINTER, 0, struct.pack("=I", window))
        self._shape: tuple[Pixels, tuple[int, int]] | None = None
        self._position: tuple[int, int] | None = None
        self._moved_at = -_SETTLES_AFTER
        self._listening = False
        self._new_shape = True
        self.next_query = 0.0
        if server.xfixes:
            display_cursor = xcffib.xfixes.CursorNotifyMask.DisplayCursor
            server.xfixes.SelectCursorInput(server.root, display_cursor)

    def notice(self, event: int) -> None:
        if self._server.xfixes and event == self._server.xfixes.first_event + 1:
            self._new_shape = True
            self.next_query = 0.0
        elif event == _GENERIC_EVENT:
            self.next_query = 0.0

    def request(self) -> int:
        return self._server.wire.send(self._query)

    def collect(self, sequence: int, now: float) -> bool:
        """Returns whether the pointer has moved or changed."""
        here, x, y = _POSITION.unpack_from(self._server.wire.reply(sequence) or bytes(32))
        position = (x, y) if here else None
        changed = self._new_shape or position != self._position
        if position != self._position:
            self._position, self._moved_at = position, now
        if self._new_shape:
            self._shape, self._new_shape = self._read_shape(), False
        resting = now - self._moved_at >= _SETTLES_AFTER
        if self._server.xinput and resting != self._listening:
            self._listen(resting)
        self.next_query = now + (_RESTING_INTERVAL if resting else _MOVING_INTERVAL)
        return changed

    def seen_from(self, x: int, y: int) -> Pointer | None:
        if self._shape is None or self._position is None:
            return None
        return Pointer(*self._shape, (self._position[0] - x, self._position[1] - y))

    def _read_shape(self) -> tuple[Pixels, tuple[int, int]] | None:
        if not self._server.xfixes:
            return _arrow(), (0, 0)
        try:
            with self._server.talking():
                shape = self._server.xfixes.GetCursorImage().reply()
        except xcffib.Error:  # no cursor is shown, or its owner has gone
            return None
        image = np.frombuffer(shape.cursor_image.buf(), np.uint32)
        return image.reshape(shape.height, shape.width), (shape.xhot, shape.yhot)

    def _listen(self, wanted: bool) -> None:
        """A moving mouse sends up to a thousand events a second, so asking is cheaper then."""
        with self._server.talking():
            xinput = xcffib.xinput
            bits = xinput.XIEventMask.RawMotion if wanted else 0
            mask = xinput.EventMask.synthetic(xinput.Device.AllMaster, 1, [bits])
            self._server.xinput.XISelectEvents(self._server.root, 1, [mask])
            self._server.connection.flush()
            self._listening = wanted
