"""A share that goes on after the desktop has closed it for reasons of its own.

GNOME closes a share when the screen locks and when a shared monitor changes, in just the way that
it does for the user's "stop sharing". Only what happens around that moment tells them apart.
"""

import math
import threading
import time
from collections.abc import Hashable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import closing, contextmanager

from msgspec.structs import replace

from recorder.config.spec import Route, SourceSpec
from recorder.errors import UsageError
from recorder.media.frame import Frame
from recorder.media.geometry import Rect
from recorder.results import Reason
from recorder.sources.base import (
    CancelToken,
    Condition,
    NoDisplay,
    SourceEnded,
    pick_monitor,
)
from recorder.sources.canvas import Canvas, MemoryCanvas
from recorder.sources.compositor import CompositorSource
from recorder.sources.mosaic import Mosaic
from recorder.sources.pictures import DmabufPicture
from recorder.sources.portal.session import Choice, Portal, share_ended
from recorder.sources.portal.share import Share
from recorder.sources.wayland.desktop import Desktop
from recorder.sources.wayland.toplevels import with_active_monitor
from recorder.system.logs import Warnings
from recorder.system.wakeup import Wakeup

_SAME_MOMENT = 1.5  # GNOME says that it is locked only after its animation.
_STEP_SECONDS, _RETRY_SECONDS = 0.1, 0.5


class PortalSource(CompositorSource):
    """Gives what the user shares, and opens a new share when the desktop has closed one.

    While no share is open, another thread owns the desktop and opens the next.
    """

    def __init__(
        self, desktop: Desktop | None, spec: SourceSpec, warnings: Warnings, cancel: CancelToken
    ) -> None:
        super().__init__(spec, warnings)
        self._desktop, self._spec = desktop, (spec := with_active_monitor(spec, desktop))
        self._choice = Choice(desktop, spec)
        self._share = Share(desktop, spec, self._choice, self._set_frozen, cancel)
        self.description = self._share.description
        self._first_place = self._monitor_place()
        self._layout, self._rearranged_at = self._tiles(), -math.inf
        self._earlier_changes = 0
        self._is_unseen = True  # whether the caller has had no frame of this share yet
        self._is_just_back = False
        self._next: Future[Share] | None = None
        self._cancel, self._arrived = CancelToken(), Wakeup()

    @property
    def _mosaic(self) -> Mosaic:
        return self._share.mosaic

    def _switch(self, canvas: Canvas) -> None:
        if self._next:
            self._mosaic.use(canvas)
            return
        with self._leaving_the_end_to_poll():
            self._share.switch(canvas)

    def _painted_pictures(self) -> Iterable[tuple[Hashable, DmabufPicture]]:
        return self._share.painted_pictures()

    @contextmanager
    def _leaving_the_end_to_poll(self) -> Iterator[None]:
        """The share may close while we wait for a picture. `poll` then decides what follows."""
        try:
            yield
        except SourceEnded as ending:
            if ending.reason != Reason.SHARE_ENDED:
                raise
            self._is_unseen = True

    def _tiles(self) -> list[object]:
        return list(self._desktop.tiles().values()) if self._desktop else []

    def _monitor_place(self) -> Rect | None:
        if not (self._desktop and self._spec.monitor):
            return None
        return pick_monitor(self._desktop.monitors(), self._spec.monitor).rect

    def _note_layout(self) -> None:
        if self._desktop and self._desktop.changed:
            self._desktop.changed = False
            if (layout := self._tiles()) != self._layout:
                self._layout, self._rearranged_at = layout, time.monotonic()

    def fileno(self) -> int:
        return self._arrived.fileno() if self._next or self._is_just_back else self._share.fileno()

    def poll(self, now: float) -> float:
        if self._next:
            self._arrived.clear()
            if self._next.done():
                self._take_over(self._next.result())
                self._arrived.set()  # The recording must wake to see that the share is back.
            return math.inf
        self._is_just_back = False
        try:
            news_at = self._share.poll(now)
        except SourceEnded as ending:
            if ending.reason != Reason.SHARE_ENDED:
                raise
            self._begin_reopening(is_ours=False)
            return math.inf
        self._note_layout()
        if self._choice.pointer_apart and len(self._layout) > 1:
            self._begin_reopening(is_ours=True)  # The cursor mode no longer suits.
            return math.inf
        return now if self._is_unseen else min(news_at, self._watch_for_late_pixels(now))

    def _begin_reopening(self, is_ours: bool) -> None:
        def run() -> None:
            try:
                if not (is_ours or self._was_closed_by_the_desktop(closed_at)):
                    raise share_ended()
                self._enter(Condition.SUSPENDED)
                self._arrived.set()
                outcome.set_result(self._reopen())
            except Exception as error:
                outcome.set_exception(error)
            self._arrived.set()

        closed_at = time.monotonic()
        self._enter(Condition.CLOSED)
        self._share.close()
        outcome: Future[Share] = Future()
        self._next = outcome
        threading.Thread(target=run, name="portal", daemon=True).start()

    def _was_closed_by_the_desktop(self, closed_at: float) -> bool:
        with closing(Portal(self._cancel)) as portal:
            while True:
                if self._desktop:
                    self._desktop.connection.round_trip(_RETRY_SECONDS)
                self._note_layout()
                is_locked = portal.is_locked()
                if is_locked or self._rearranged_at > closed_at - _SAME_MOMENT:
                    return True
                waited = time.monotonic() - closed_at
                if waited > (_STEP_SECONDS if is_locked is None else _SAME_MOMENT):
                    return False
                self._cancel.wait(_STEP_SECONDS)

    def _reopen(self) -> Share:
        while True:
            try:
                if self._desktop:
                    self._desktop.connection.round_trip(_RETRY_SECONDS)
                spec = self._with_masks_in_place()
                self._choice = Choice(self._desktop, spec, is_resuming=True)
                break
            except (UsageError, NoDisplay):  # The monitor is gone, and may come back.
                self._cancel.wait(_RETRY_SECONDS)
        return Share(self._desktop, spec, self._choice, self._set_frozen, self._cancel)

    def _with_masks_in_place(self) -> SourceSpec:
        """Returns the spec with its masks moved to where the monitor is now."""
        first, place = self._first_place, self._monitor_place()
        if not (first and place):
            return self._spec
        masks = tuple(mask.relative_to(first).moved(place.x, place.y) for mask in self._spec.masks)
        return replace(self._spec, masks=masks)

    def _take_over(self, share: Share) -> None:
        self._earlier_changes = self.layout_changes + (share.mosaic.canvas.size != self.canvas.size)
        self._share, self._next = share, None
        self._is_unseen = self._is_just_back = True
        self._layout, self._rearranged_at = self._tiles(), -math.inf
        self._enter(Condition.LIVE)

    def refresh(self, now: float, timeout: float) -> None:
        if not self._next:
            self._share.wait_for_news()

    def capture(self, now: float) -> Frame:
        if not self._next:
            if self._fault:
                raise self._fault
            if self.route is Route.DMABUF and isinstance(self.canvas, MemoryCanvas):
                self.move_to_gpu()  # A new share opens in memory, since its thread has no context.
            self._is_unseen = False
            with self._leaving_the_end_to_poll():
                self._share.paint()
            self.layout_changes = self._earlier_changes + self._mosaic.layout_changes
        return self.canvas.frame(now, self._share.pointer)

    def close(self) -> None:
        self._cancel.cancel()
        if not self._next:
            self._share.close()
        elif not self._next.exception():
            self._next.result().close()
        self._cancel.close()
        self._arrived.close()
        if self._desktop:
            self._desktop.close()
