"""What `recorder sources` shows of an X display."""

from contextlib import closing

from recorder.results import Sources, Window
from recorder.sources.base import listing
from recorder.sources.x11.screen import desktop_of, monitors_of
from recorder.sources.x11.server import Server
from recorder.sources.x11.window import titled_windows


def describe(display: str) -> Sources:
    with closing(Server(display)) as server, server.talking():
        sources = listing(display, monitors_of(server))
        sources.size = str(desktop_of(server).size)
        sources.windows = [
            Window(f"{one.id:#x}", one.title, str(one.size)) for one in titled_windows(server)
        ]
        return sources
