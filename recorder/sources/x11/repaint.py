"""Gives a window a pixmap of its own, and keeps other windows' pixels out of that.

X fills a new pixmap with a copy of the screen. In a window with no background that copy stays
until its program draws, which a busy program may not do for a long time.
"""

import contextlib
import time
from collections.abc import Iterator

import xcffib
import xcffib.damage
from xcffib import composite, xproto

from recorder.media.geometry import Rect, clipped
from recorder.sources.x11.server import Server
from recorder.sources.x11.windows import visible_area

_LONGEST_WAIT, _CHECK_INTERVAL = 1.5, 0.03


def _hidden_parts(server: Server, window: int, area: Rect) -> list[Rect]:
    region = server.connection.generate_id()
    server.composite.CreateRegionFromBorderClip(region, window)
    server.xfixes.InvertRegion(region, xproto.RECTANGLE.synthetic(*area), region)
    found = server.xfixes.FetchRegion(region).reply().rectangles
    server.xfixes.DestroyRegion(region)
    return [Rect(part.x, part.y, part.width, part.height) for part in found]


def redirect(server: Server, window: int) -> list[Rect]:
    """Redirects a window. Returns the parts that were covered, which its program must yet draw.

    In a window with no background, what covered those parts would stay until then, so it is blacked
    out.
    """
    core, (area, border) = server.core, visible_area(server, window)
    hidden = _hidden_parts(server, window, area)
    server.composite.RedirectWindow(window, composite.Redirect.Automatic)
    if not hidden:
        return []
    pixmap, pen = server.connection.generate_id(), server.connection.generate_id()
    server.composite.NameWindowPixmapChecked(window, pixmap).check()
    core.CreateGC(pen, pixmap, xproto.GC.Foreground, [0])
    corner = core.TranslateCoordinates(window, server.root, 0, 0).reply()
    root = core.GetGeometry(server.root).reply()
    on_screen = (part.moved(corner.dst_x, corner.dst_y) for part in hidden)
    for part in clipped(on_screen, Rect(0, 0, root.width, root.height)):
        inside = part.moved(border - corner.dst_x, border - corner.dst_y)
        if server.image(pixmap, inside) == server.image(server.root, part):
            core.PolyFillRectangle(pixmap, pen, 1, [xproto.RECTANGLE.synthetic(*inside)])
    core.FreeGC(pen)
    core.FreePixmap(pixmap)
    return hidden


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
