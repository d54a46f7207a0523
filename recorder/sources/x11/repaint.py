"""Keeps other windows' pixels out of a window's new pixmap.

X fills a new pixmap with a copy of the screen. In a window with no background that copy stays
until its program draws, which a busy program may not do for a long time.
"""

import contextlib
import time
from collections.abc import Iterator

import xcffib
import xcffib.damage
from xcffib import xproto

from recorder.media.geometry import Rect
from recorder.sources.x11.server import Server

_LONGEST_WAIT, _CHECK_INTERVAL = 1.5, 0.03


def _with_descendants(server: Server, window: int) -> Iterator[int]:
    with contextlib.suppress(xcffib.Error):  # A child may have just gone.
        children = server.core.QueryTree(window).reply().children
        yield window
        for child in children:
            yield from _with_descendants(server, child)


class Repaint:
    """Has a window drawn anew, and blacks out whatever its program does not draw in time.

    Its methods are called while the server is grabbed.
    """

    def __init__(self, server: Server, window: int, settling: float) -> None:
        """Asks for the drawing. Even a window that is drawn whole gets `settling` seconds."""
        self._server, self._window = server, window
        now = time.monotonic()
        self.next_check, self._give_up = now + settling, now + _LONGEST_WAIT
        self._damage, self._undrawn = (server.connection.generate_id() for _ in range(2))
        server.damage.Create(self._damage, window, xcffib.damage.ReportLevel.NonEmpty)
        server.damage.Subtract(self._damage, 0, 0)  # It begins as the whole window.
        server.composite.CreateRegionFromBorderClip(self._undrawn, window)
        size = server.core.GetGeometry(window).reply()
        self._inside = Rect(0, 0, size.width, size.height)
        for one in _with_descendants(server, window):
            server.core.ClearArea(True, one, 0, 0, 0, 0)

    def is_done(self) -> bool:
        """Returns True once the pixmap holds only the window's own pixels, and black."""
        if (now := time.monotonic()) < self.next_check:
            return False
        parts = self._undrawn_parts()
        if parts and now < self._give_up:
            self.next_check = now + _CHECK_INTERVAL
            return False
        if parts:
            self._black_out(parts)
        return True

    def _undrawn_parts(self) -> list[Rect]:
        xfixes, drawn = self._server.xfixes, self._server.connection.generate_id()
        xfixes.CreateRegion(drawn, 0, [])
        self._server.damage.Subtract(self._damage, 0, drawn)
        xfixes.SubtractRegion(self._undrawn, drawn, self._undrawn)
        xfixes.DestroyRegion(drawn)
        found = xfixes.FetchRegion(self._undrawn).reply().rectangles
        parts = (Rect(one.x, one.y, one.width, one.height).overlap(self._inside) for one in found)
        return [part for part in parts if part]

    def _black_out(self, parts: list[Rect]) -> None:
        core, pen = self._server.core, self._server.connection.generate_id()
        settings = xproto.GC.Foreground | xproto.GC.SubwindowMode
        core.CreateGC(pen, self._window, settings, [0, xproto.SubwindowMode.IncludeInferiors])
        rects = [xproto.RECTANGLE.synthetic(*part) for part in parts]
        core.PolyFillRectangle(self._window, pen, len(rects), rects)
        core.FreeGC(pen)

    def close(self) -> None:
        self._server.damage.Destroy(self._damage)
        self._server.xfixes.DestroyRegion(self._undrawn)
