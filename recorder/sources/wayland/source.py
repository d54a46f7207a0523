"""Keeps a canvas equal to a compositor's outputs. The compositor says when they change."""

import math
import time
from collections.abc import Callable

from recorder.config.spec import SourceSpec
from recorder.errors import CaptureError
from recorder.sources.mosaic import Mosaic
from recorder.sources.wayland.copier import Copier
from recorder.sources.wayland.desktop import Desktop, Output
from recorder.sources.wayland.ext import ExtCopier
from recorder.sources.wayland.wlr import WlrCopier

_FIRST_PICTURE_SECONDS = 3.0
_PICTURE_SECONDS = 0.3  # a switched-off or frozen output never answers
_STALE_SECONDS = 0.04


def can_copy(desktop: Desktop) -> type[Copier] | None:
    """wlr-screencopy comes first: it can ask for the picture as it is without a new session."""
    for kind in (WlrCopier, ExtCopier):
        if all(desktop.version(name) >= version for name, version in kind.MANAGERS.items()):
            return kind
    return None


class WaylandSource:
    x_display: str | None = None

    def __init__(self, desktop: Desktop, spec: SourceSpec) -> None:
        kind = can_copy(desktop)
        assert kind
        self.notes: list[str] = []
        self._kind, self._desktop, self._cursor = kind, desktop, spec.cursor
        self._connection = desktop.connection
        self._bound = {name: desktop.bind(name, newest) for name, newest in kind.MANAGERS.items()}
        self._mosaic = Mosaic(spec, desktop.screens())
        self._copiers: dict[Output, Copier] = {}
        self.canvas = self._mosaic.canvas
        self.description = self._connection.name + self._mosaic.description
        self._follow_layout()
        self._wait_for(list(self._copiers.values()), _FIRST_PICTURE_SECONDS)
        if self._copiers and not any(copier.ready for copier in self._copiers.values()):
            raise CaptureError(f"{self._connection.name} gives no picture: is the screen off?")
        self._paint()

    @property
    def layouts(self) -> int:
        return self._mosaic.layouts

    def fileno(self) -> int:
        return self._connection.fileno()

    def poll(self, now: float) -> float:
        self._connection.dispatch()
        copiers = self._copiers.values()
        if self._desktop.changed or any(copier.ready for copier in copiers):
            return now
        return min((copier.retry_at for copier in copiers if not copier.asked), default=math.inf)

    def capture(self, now: float, at_once: bool = False) -> None:
        if self._desktop.changed:
            self._connection.round_trip(_PICTURE_SECONDS)  # for the rest of the news
            at_once |= self._follow_layout()
        # A picture that has waited for its turn is no longer what the screen shows.
        wanted = [
            copier
            for copier in self._copiers.values()
            if at_once or (copier.ready and now - copier.shown_at > _STALE_SECONDS)
        ]
        if wanted:
            self._paint(ask_again=False)
            self._wait_for(wanted, _PICTURE_SECONDS)
        self._paint()

    def _wait_for(self, copiers: list[Copier], timeout: float) -> None:
        for copier in copiers:
            copier.ask(at_once=True)
        self._connection.wait_until(lambda: not any(one.asked for one in copiers), timeout)

    def _paint(self, ask_again: bool = True) -> None:
        now = time.monotonic()
        for output, copier in self._copiers.items():
            if copier.ready and not self._desktop.changed:  # else it may belong to a new layout
                self._mosaic.paint(output, *copier.take())
            if ask_again and not (copier.asked or copier.ready) and now >= copier.retry_at:
                copier.ask(at_once=False)
        self._connection.flush()

    def _follow_layout(self) -> bool:
        self._desktop.changed = False
        if not self._mosaic.arrange(self._desktop.tiles()):
            return False
        for copier in self._copiers.values():
            copier.close()
        self._copiers = {
            output: self._kind(self._desktop, self._bound, output, self._cursor)
            for output in self._desktop.outputs.values()
            if self._mosaic.shows(output)
        }
        return True

    def while_stalled(self, callback: Callable[[], None]) -> None:
        """No call here waits for long."""

    def interrupt(self) -> None:
        """Nor is there one to interrupt."""

    def close(self) -> None:
        self._desktop.close()
