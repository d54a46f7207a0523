"""What an X display has to record: its desktop, monitors and windows."""

from contextlib import closing

from recorder import results
from recorder.media.geometry import Rect
from recorder.sources.base import listing
from recorder.sources.x11.server import Server
from recorder.sources.x11.targets import desktop_of, monitors_of
from recorder.sources.x11.windows import titled_windows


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
