"""What an X display has to record: its desktop, monitors and windows."""

from contextlib import closing, suppress

import xcffib

from recorder import results
from recorder.media.geometry import Rect
from recorder.sources.base import listing
from recorder.sources.x11.server import Server
from recorder.sources.x11.targets import desktop_of, monitors_of
from recorder.sources.x11.windows import titled_windows, visible_area


def root_of(display: str) -> tuple[int, Rect]:
    with closing(Server(display)) as server, server.talking():
        return server.root, desktop_of(server)


def describe(display: str) -> results.Sources:
    with closing(Server(display)) as server, server.talking():
        sources = listing(display, monitors_of(server))
        sources.size = str(desktop_of(server).size)
        sources.windows = [
            results.Window(f"{one.id:#x}", one.titles[0], str(one.size))
            for one in titled_windows(server)
        ]
        return sources


def windows_that_stick_out(display: str) -> list[str]:
    """Describes each window that is shown but does not fit on the display."""
    found = []
    with closing(Server(display)) as server, server.talking(), suppress(xcffib.Error):
        desktop = desktop_of(server)
        for window in titled_windows(server):
            shown, _ = visible_area(server, window.id)
            corner = server.core.TranslateCoordinates(window.id, server.root, 0, 0).reply()
            place = shown.moved(corner.dst_x, corner.dst_y)
            if place.overlap(desktop) and not desktop.contains(place):
                name = f"the window {window.titles[0]!r} ({place})"
                found.append(f"{name} does not fit the display of {desktop.size}")
    return found
