"""Has Composite keep a window's pixels apart from whatever covers it."""

from xcffib import composite, xproto

from recorder.media.geometry import Rect, clipped
from recorder.sources.x11.server import Server
from recorder.sources.x11.windows import visible_area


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
