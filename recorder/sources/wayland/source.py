"""Keeps a canvas equal to a compositor's outputs, or to a window. It says when they change."""

import math
import time
from collections.abc import Hashable, Iterable, Mapping

from recorder.config.spec import SourceSpec
from recorder.errors import CaptureError
from recorder.media.frame import Frame, PixelsNeeded
from recorder.media.geometry import Rect
from recorder.sources.base import Monitor, window_closed, window_place_unknown
from recorder.sources.canvas import Canvas, MemoryCanvas
from recorder.sources.compositor import CompositorSource
from recorder.sources.mosaic import Mosaic, Tile
from recorder.sources.pictures import DmabufPicture, OutputPicture
from recorder.sources.wayland.activity import UserActivity
from recorder.sources.wayland.buffers import Allocator
from recorder.sources.wayland.copiers import Copier, ExtCopier, WlrCopier
from recorder.sources.wayland.desktop import Desktop, Output
from recorder.sources.wayland.ping import Ping
from recorder.sources.wayland.toplevels import Toplevel, find_toplevel, with_active_monitor
from recorder.system.liveness import COPY_DEADLINE, FIRST_COPY_DEADLINE, WAKING_GRACE
from recorder.system.logs import Warnings

Target = Output | Toplevel
_STALE_SECONDS = 0.04
_WAKING_PICTURES = 3


def can_copy(desktop: Desktop) -> type[Copier] | None:
    """Returns a copier that works here. wlr-screencopy wins, as a refresh needs no new session."""
    for kind in (WlrCopier, ExtCopier):
        if all(desktop.version(needed) >= version for needed, version in kind.MANAGERS.items()):
            return kind
    return None


class WaylandSource(CompositorSource):
    """Copies the outputs of a wlroots compositor."""

    def __init__(
        self, desktop: Desktop, kind: type[Copier], spec: SourceSpec, warnings: Warnings
    ) -> None:
        super().__init__(spec, warnings)
        self._kind, self._desktop, self._cursor = kind, desktop, spec.cursor
        self.protocol = kind.PROTOCOL
        self._connection = desktop.connection
        self._ping = Ping(desktop.connection, self._set_frozen)
        self._activity = UserActivity(desktop)
        self._layout = Mosaic(with_active_monitor(spec, desktop), self._monitors())
        self._allocator: Allocator | None = None
        self._copiers: dict[Target, Copier] = {}
        self.description = self._connection.name + self._layout.description
        self._follow_layout(FIRST_COPY_DEADLINE)
        if self._copiers and not any(copier.ready for copier in self._copiers.values()):
            raise CaptureError(f"{self._connection.name} gives no picture: is the screen off?")
        self._paint()

    @property
    def _mosaic(self) -> Mosaic:
        return self._layout

    def _monitors(self) -> list[Monitor]:
        return self._desktop.monitors()

    def fileno(self) -> int:
        return self._connection.fileno()

    def poll(self, now: float) -> float:
        self._connection.dispatch()
        self._ping.poll(now)
        copiers, look_at = self._copiers.values(), self._watch_for_late_pixels(now)
        if self._desktop.changed or any(copier.ready or copier.fault for copier in copiers):
            return now
        retries = (copier.retry_at for copier in copiers if not copier.asked)
        return min(look_at, min(retries, default=math.inf))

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
        for target, copier in self._copiers.items():
            if fault := self._fault or copier.fault:
                raise fault
            # After a change to the outputs, a picture may belong to a layout that we lack yet.
            if copier.ready and not self._desktop.changed:
                self._set_frozen(False)
                self._paint_one(target, *copier.take())
            if ask_again and not (copier.asked or copier.ready) and now >= copier.retry_at:
                copier.ask(at_once=False)
        self._connection.flush()

    def _paint_one(self, target: Target, picture: OutputPicture, damage: list[Rect] | None) -> None:
        self._mosaic.paint(target, picture, damage)

    def _painted_pictures(self) -> Iterable[tuple[Hashable, DmabufPicture]]:
        for target, copier in self._copiers.items():
            if copier.dmabufs and copier.dmabufs.taken:
                yield target, copier.dmabufs.taken

    def _follow_layout(self, timeout: float = COPY_DEADLINE) -> bool:
        """Adapts to the outputs, and waits for new pictures. Returns whether they had changed."""
        self._connection.round_trip(timeout)  # The rest of the news is on its way.
        self._desktop.changed = False
        if (targets := self._arrange()) is None:
            return False
        self._open_copiers(targets)
        self._wait_for(list(self._copiers.values()), timeout)
        return True

    def _arrange(self) -> list[Target] | None:
        """Lays the canvas out. Returns what to copy from now on, or None if nothing has changed."""
        if not self._mosaic.arrange(self._desktop.tiles()):
            return None
        self.layout_changes = self._mosaic.layout_changes
        return [output for output in self._desktop.outputs.values() if self._mosaic.shows(output)]

    def _open_copiers(self, targets: Iterable[Target]) -> None:
        allocator = None if isinstance(self.canvas, MemoryCanvas) else self._allocator
        for copier in self._copiers.values():
            copier.close()
        self._copiers = {
            one: self._kind(self._desktop, one, self._cursor, allocator) for one in targets
        }

    def _switch(self, canvas: Canvas) -> None:
        if not (self._allocator or isinstance(canvas, MemoryCanvas)):
            self._allocator = Allocator(self._desktop)
        self._mosaic.use(canvas)
        self._open_copiers(list(self._copiers))
        # An output that is switched off never answers, so only the others are waited for.
        awake = [self._copiers[one] for one in self._copiers if self._mosaic.was_painted(one)]
        self._wait_for(awake, FIRST_COPY_DEADLINE)
        if not isinstance(canvas, MemoryCanvas) and any(copier.asked for copier in awake):
            raise PixelsNeeded("the compositor copies nothing into a dma-buf")
        self._paint()

    def close(self) -> None:
        self._open_copiers([])
        self._desktop.close()


class WindowSource(WaylandSource):
    """Copies one window, wherever it is and whatever covers it."""

    def __init__(self, desktop: Desktop, spec: SourceSpec, warnings: Warnings) -> None:
        assert spec.window
        if spec.masks:
            raise window_place_unknown("Wayland")
        self._window = find_toplevel(desktop, spec.window, spec.owner)
        super().__init__(desktop, ExtCopier, spec, warnings)
        self.description += f" window {self._window}"
        # A hidden window's program draws only once it is captured, so its first picture is old.
        for _ in range(_WAKING_PICTURES):
            if self._connection.wait_until(lambda: self._copiers[self._window].ready, WAKING_GRACE):
                self._paint()
            else:
                break

    def _monitors(self) -> list[Monitor]:
        return []

    def still_matches_spec(self) -> bool:
        return False  # Titles and the focus change, and looking them up costs as much as opening.

    def poll(self, now: float) -> float:
        news_at = super().poll(now)
        if self._window.is_closed:
            raise window_closed()
        return news_at

    def _arrange(self) -> list[Target] | None:
        return None if self._copiers else [self._window]

    def _paint_one(self, target: Target, picture: OutputPicture, damage: list[Rect] | None) -> None:
        tiles: Mapping[Target, Tile] = {target: Tile("", picture.size.rect, picture.size)}
        is_resized = self._mosaic.arrange(tiles)
        self.layout_changes = self._mosaic.layout_changes
        self._mosaic.paint(target, picture, None if is_resized else damage)
