"""Keeps a canvas equal to a compositor's outputs. The compositor says when they change."""

import math
import time

from recorder.config.spec import SourceSpec
from recorder.errors import CaptureError
from recorder.media.frame import Frame
from recorder.sources.base import ScreenSource
from recorder.sources.canvas import Canvas
from recorder.sources.mosaic import Mosaic
from recorder.sources.wayland.activity import UserActivity
from recorder.sources.wayland.copiers import Copier, ExtCopier, WlrCopier
from recorder.sources.wayland.desktop import Desktop, Output
from recorder.sources.wayland.ping import Ping
from recorder.system.liveness import COPY_DEADLINE, FIRST_COPY_DEADLINE
from recorder.system.logs import Warnings

_STALE_SECONDS = 0.04


def can_copy(desktop: Desktop) -> type[Copier] | None:
    """Returns a copier that works here. wlr-screencopy wins, as a refresh needs no new session."""
    for kind in (WlrCopier, ExtCopier):
        if all(desktop.version(needed) >= version for needed, version in kind.MANAGERS.items()):
            return kind
    return None


class WaylandSource(ScreenSource):
    """Copies the outputs of a wlroots compositor."""

    def __init__(
        self, desktop: Desktop, kind: type[Copier], spec: SourceSpec, warnings: Warnings
    ) -> None:
        super().__init__(warnings)
        self._kind, self._desktop, self._cursor = kind, desktop, spec.cursor
        self._connection = desktop.connection
        self._ping = Ping(desktop.connection, self._set_frozen)
        self._activity = UserActivity(desktop)
        self._bound = {one: desktop.bind(one, newest) for one, newest in kind.MANAGERS.items()}
        self._mosaic = Mosaic(spec, desktop.monitors())
        self._copiers: dict[Output, Copier] = {}
        self.description = self._connection.name + self._mosaic.description
        self._follow_layout(FIRST_COPY_DEADLINE)
        if self._copiers and not any(copier.ready for copier in self._copiers.values()):
            raise CaptureError(f"{self._connection.name} gives no picture: is the screen off?")
        self._paint()

    @property
    def canvas(self) -> Canvas:
        return self._mosaic.canvas

    def fileno(self) -> int:
        return self._connection.fileno()

    def poll(self, now: float) -> float:
        self._connection.dispatch()
        self._ping.poll(now)
        copiers = self._copiers.values()
        if self._desktop.changed or any(copier.ready for copier in copiers):
            return now
        return min((copier.retry_at for copier in copiers if not copier.asked), default=math.inf)

    def refresh(self, now: float, timeout: float) -> None:
        # A picture that is ready may be from a pause, so it is not used.
        if not (self._desktop.changed and self._follow_layout()):
            self._wait_for(list(self._copiers.values()), min(timeout, COPY_DEADLINE))

    def capture(self, now: float) -> Frame:
        if self._desktop.changed:
            self._follow_layout()
        # A picture that has waited for its turn is no longer what the screen shows.
        copiers = self._copiers.values()
        if stale := [one for one in copiers if one.ready and now - one.shown_at > _STALE_SECONDS]:
            self._paint(ask_again=False)
            self._wait_for(stale, COPY_DEADLINE)
        self._paint()
        frame = self.canvas.frame(now)
        frame.is_pointer_move = self._activity.is_pointer_move(frame.damage, now)
        return frame

    def _wait_for(self, copiers: list[Copier], timeout: float) -> None:
        for copier in copiers:
            copier.ask(at_once=True)
        if not self._connection.wait_until(lambda: not any(one.asked for one in copiers), timeout):
            self._set_frozen(True)

    def _paint(self, ask_again: bool = True) -> None:
        now = time.monotonic()
        for output, copier in self._copiers.items():
            # After a change to the outputs, a picture may belong to a layout that we lack yet.
            if copier.ready and not self._desktop.changed:
                self._set_frozen(False)
                self._mosaic.paint(output, *copier.take())
            if ask_again and not (copier.asked or copier.ready) and now >= copier.retry_at:
                copier.ask(at_once=False)
        self._connection.flush()

    def _follow_layout(self, timeout: float = COPY_DEADLINE) -> bool:
        """Adapts to the outputs, and waits for new pictures. Returns whether they had changed."""
        self._connection.round_trip(timeout)  # The rest of the news is on its way.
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
        self.layout_changes = self._mosaic.layout_changes
        self._wait_for(list(self._copiers.values()), timeout)
        return True

    def close(self) -> None:
        self._desktop.close()
