"""The render thread's loop: wait, grab, compare, draw the overlays, convert, take them off."""

import time
from collections.abc import Callable, Sequence

from recorder.convert.base import Converter
from recorder.filters.overlay import sprites_drawn
from recorder.media.clock import wall_time
from recorder.media.frame import Frame, FrameInfo, PixelsNeeded
from recorder.pipeline.feed import Feed
from recorder.pipeline.scheduler import Bottleneck, Scheduler

# Sleeps for that many seconds, or until one of the descriptors is readable or a command comes.
Wait = Callable[[float, Sequence[int]], object]
_SLOT_WAIT = 0.002


class CaptureLoop:
    """Takes frames from a feed when the scheduler says so, and submits them to a converter."""

    def __init__(
        self,
        feed: Feed,
        scheduler: Scheduler,
        converter: Converter,
        clock: Callable[[], float],
        is_backed_up: Callable[[], bool],
        while_waiting: Callable[[], None],
    ) -> None:
        """`while_waiting` is called during a wait for a slot, and raises if none will come."""
        self.last_tick = -1
        self.last_change: float | None = None  # of the source's own picture, as a Unix time
        self._last_pointer: tuple[int, int] | None = None
        self._expects_news = False
        self._feed, self._scheduler, self._converter = feed, scheduler, converter
        self._clock, self._is_backed_up, self._while_waiting = clock, is_backed_up, while_waiting

    def step(self, wait: Wait) -> bool:
        """Waits for news, and records it. Returns False once the duration is reached."""
        feed, scheduler, now = self._feed, self._scheduler, self._clock()
        news_at = now if self._expects_news else feed.poll(now)
        is_news_early = news_at <= now
        if (wake_at := scheduler.wake_at(now, news_at)) > now:
            wait(wake_at - time.monotonic(), [] if is_news_early else [feed.source.fileno()])
        has_news, has_changed = feed.poll(now := self._clock()) <= now, False
        self.submit(scheduler.overdue(now))
        if scheduler.is_due(now, has_news):
            has_changed = has_news and feed.capture(now)
            self.submit(scheduler.grabbed(now, time.monotonic(), has_changed, self._bottleneck()))
        # If this change had to wait for its slot, so will the next. It need not wake us before.
        self._expects_news = is_news_early and has_changed
        return not scheduler.is_over(now)

    def flush(self, timeout: float | None, may_wait: bool = True) -> float:
        """Makes the file reach to this moment, and returns the clock's reading that it reached.

        The display has `timeout` seconds to give a fresh picture. With None, it is not asked.
        """
        scheduler, now = self._scheduler, self._clock()
        self.submit(scheduler.overdue(now))
        has_changed = False
        if timeout is not None and scheduler.may_grab(now):
            has_changed = self._feed.capture(now, timeout)
        not_before, ticks = scheduler.flush(now, has_changed, may_wait)
        if not_before > now:
            time.sleep(max(0.0, not_before - self._clock()))
        self.submit(ticks)
        return max(now, not_before)

    def wait_for_the_disk(self) -> None:
        while self._is_backed_up():
            self._while_waiting()
            time.sleep(_SLOT_WAIT)

    def submit(self, ticks: list[int]) -> None:
        """Submits the latest frame at each of these ticks, waiting for slots if need be."""
        for tick in ticks:
            while not self._converter.reserve(_SLOT_WAIT):
                self._while_waiting()
            try:
                self._convert(self._feed.frame, tick)
            except PixelsNeeded as cause:
                # What the screen shows in a pause must not stand in for the picture that is lost.
                if self.last_tick < 0 or not self._scheduler.timeline.paused:
                    self._feed.source.move_to_memory(cause)
                    self._feed.capture(self._clock())
                    self._convert(self._feed.frame, tick)

    def _bottleneck(self) -> Bottleneck | None:
        if self._is_backed_up():
            return Bottleneck.DISK
        return None if self._converter.reserve() else Bottleneck.ENCODER

    def _convert(self, frame: Frame, tick: int) -> None:
        info = self._describe(frame, tick)
        with sprites_drawn(frame):
            self._converter.submit(frame, tick, info)
        if self._feed.has_own_change:
            self.last_change = info.wall
        self.last_tick, self._last_pointer = tick, info.pointer
        self._feed.mark_used()

    def _describe(self, frame: Frame, tick: int) -> FrameInfo:
        clock = frame.clock
        if not frame.damage:  # A repeat shows the screen at its own tick.
            now, file_time = self._clock(), float(tick * self._scheduler.time_base)
            clock = now - max(0.0, self._scheduler.timeline.at(now) - file_time)
        pointer = frame.pointer.position if frame.pointer else None
        if pointer and not frame.shows(*pointer):
            pointer = None
        has_moved = self.last_tick >= 0 and (pointer != self._last_pointer or frame.is_pointer_move)
        size = frame.size
        return FrameInfo(wall_time(clock), clock, size, frame.damage, pointer, has_moved, size)
