"""Where the pointer is and what it looks like. A grab never includes it."""

import math
import struct
from fractions import Fraction

import numpy as np
import xcffib.xfixes
import xcffib.xinput

from recorder.media.frame import Pixels, Pointer
from recorder.sources.x11.server import (
    REPLY_HEADER_BYTES,
    RES_QUERY_CLIENT_RESOURCES,
    RES_QUERY_CLIENTS,
    XFIXES_GET_CURSOR_IMAGE,
    Event,
    Exchange,
    Request,
    Server,
    request,
)

_XFIXES_CURSOR_NOTIFY = 1  # counted from the extension's first event
_SHAPE = struct.Struct("=12x4H")  # the size and the hotspot
# Whether it is on this screen, the child that it is in, and its place on the root and the window.
_POSITION = struct.Struct("=x?10xI4h")

# A mouse announces its first move. A program's warp, as xdotool's is, announces nothing.
_RESTING_INTERVAL = 0.15
_SHARE_OF_A_FRAME = 0.9  # A moving pointer is asked for just before each frame is due.
_WAIT_FOR_A_GRAB = 1.4  # times that. While something animates, each grab brings the pointer too.
_SETTLES_AFTER = 0.25
_HIDING_INTERVAL = 0.4


def _first_of_each_pair(reply: bytearray | None) -> memoryview:
    """Both replies of X-Resource are lists of pairs of words."""
    return memoryview(reply or b"")[REPLY_HEADER_BYTES:].cast("I")[::2]


def _arrow() -> Pixels:
    """Returns a plain arrow, for a server that cannot say what its pointer looks like."""
    y, x = np.mgrid[:16, :12]
    shape = (x <= y) & (x + 3 * y <= 45)
    inside = (x > 0) & (x < y) & (x + 3 * y <= 42)
    return np.select([inside, shape], [0xFF000000, 0xFFFFFFFF]).astype(np.uint32)


class PointerTracker:
    """Asks for the pointer's place and shape: often while it moves, and seldom at rest."""

    def __init__(
        self, server: Server, window: int, fps: Fraction, is_virtual: bool = False
    ) -> None:
        """A virtual display's pointer begins in the middle. It is not shown until it is used."""
        screen = server.screen
        middle = screen.width_in_pixels // 2, screen.height_in_pixels // 2
        self._parked_at = middle if is_virtual else None
        self._server = server
        self._moving_interval = min(_RESTING_INTERVAL, float(_SHARE_OF_A_FRAME / fps))
        self._queries = [
            request(Request.QUERY_POINTER, 0, struct.pack("=I", one))
            for one in (window, server.root)
        ]
        self.frames: tuple[int, ...] = ()  # If any, the pointer counts only in these top levels.
        self._hide_count = server.atom("XFixesCursorHideCount")
        self._hidden, self._hiding_checked_at = False, -math.inf
        self._shape: tuple[Pixels, tuple[int, int]] | None = None
        self._position: tuple[int, int] | None = None
        self._moved_at = -_SETTLES_AFTER
        self._listening = False
        self._new_shape = True
        self.next_query = 0.0
        self.changed = False  # since `take`
        if server.xfixes:
            display_cursor = xcffib.xfixes.CursorNotifyMask.DisplayCursor
            server.xfixes.SelectCursorInput(server.root, display_cursor)

    def notice(self, event: int) -> None:
        if self._server.xfixes and event == self._server.xfixes.first_event + _XFIXES_CURSOR_NOTIFY:
            self._new_shape = True
            self.next_query = 0.0
        elif event == Event.GENERIC_EVENT:  # The only one that we ask for is RawMotion.
            self.next_query = 0.0

    def request(self) -> list[int]:
        return list(map(self._server.wire.send, self._queries[: 2 if self.frames else 1]))

    def collect(self, sequences: list[int], now: float, animating: bool = False) -> Exchange[None]:
        replies = []
        for sequence in sequences:
            reply = yield from self._server.wire.reply(sequence)
            replies.append(_POSITION.unpack_from(reply or bytes(REPLY_HEADER_BYTES)))
        (on_this_screen, _, root_x, root_y, x, y), *from_root = replies
        if (root_x, root_y) != self._parked_at:
            self._parked_at = None
        on_another_window = from_root and from_root[0][1] not in self.frames
        position = (x, y) if on_this_screen and not (on_another_window or self._parked_at) else None
        if position != self._position:
            self._position, self._moved_at, self.changed = position, now, True
            if self._hidden:  # Programs that hide the pointer show it again when it moves.
                self._hiding_checked_at = min(self._hiding_checked_at, now - 0.8 * _HIDING_INTERVAL)
        if self._new_shape:
            self._new_shape = False
            self._shape, self.changed = (yield from self._read_shape()), True
        if self._server.res and now - self._hiding_checked_at >= _HIDING_INTERVAL:
            self._hiding_checked_at, hidden = now, (yield from self._is_hidden())
            self.changed |= hidden != self._hidden
            self._hidden = hidden
        resting = now - self._moved_at >= _SETTLES_AFTER
        if self._server.xinput and resting != self._listening:
            self._listen(resting)
        interval = self._moving_interval * (_WAIT_FOR_A_GRAB if animating else 1)
        self.next_query = now + (_RESTING_INTERVAL if resting else interval)

    def take(self, x: int, y: int) -> Pointer | None:
        """The pointer, in a picture whose corner is at x, y."""
        self.changed = False
        if self._shape is None or self._position is None or self._hidden:
            return None
        return Pointer(*self._shape, (self._position[0] - x, self._position[1] - y))

    def recheck(self) -> None:
        self._hiding_checked_at = -math.inf

    def _is_hidden(self) -> Exchange[bool]:
        """XFIXES never tells that a client has hidden the pointer. The client's resources do."""
        wire, opcode = self._server.wire, self._server.res.opcode
        clients = yield from wire.reply(wire.send(request(opcode, RES_QUERY_CLIENTS)))
        sequences = [
            wire.send(request(opcode, RES_QUERY_CLIENT_RESOURCES, struct.pack("=I", client)))
            for client in _first_of_each_pair(clients)
        ]
        hidden = False
        for sequence in sequences:
            hidden |= self._hide_count in _first_of_each_pair((yield from wire.reply(sequence)))
        return hidden

    def _read_shape(self) -> Exchange[tuple[Pixels, tuple[int, int]] | None]:
        server = self._server
        if not server.xfixes:
            return _arrow(), (0, 0)
        sequence = server.wire.send(request(server.xfixes.opcode, XFIXES_GET_CURSOR_IMAGE))
        if not (reply := (yield from server.wire.reply(sequence))):
            return None  # No cursor is shown, or its owner has gone.
        width, height, left, top = _SHAPE.unpack_from(reply)
        image = np.frombuffer(reply, np.uint32, width * height, REPLY_HEADER_BYTES)
        return image.reshape(height, width), (left, top)

    def _listen(self, wanted: bool) -> None:
        """A moving mouse sends up to a thousand events a second, so asking is cheaper then."""
        with self._server.talking():
            xinput = xcffib.xinput
            bits = xinput.XIEventMask.RawMotion if wanted else 0
            mask = xinput.EventMask.synthetic(xinput.Device.AllMaster, 1, [bits])
            self._server.xinput.XISelectEvents(self._server.root, 1, [mask])
            self._server.connection.flush()
            self._listening = wanted
