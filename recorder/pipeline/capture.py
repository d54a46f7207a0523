"""The render thread's loop: it does what the scheduler says, with a feed and a converter."""

import time
from collections.abc import Callable, Sequence
from typing import Protocol

from recorder.convert.base import Converter
from recorder.filters.overlay import sprites_drawn
from recorder.media.clock import wall_time
from recorder.media.frame import Frame, FrameInfo, PixelsNeeded
from recorder.pipeline.feed import Feed
from recorder.pipeline.scheduler import End, Look, Scheduler, Sleep, Stage, Submit

_SLOT_WAIT = 0.002


class Sleeper(Protocol):
    def wait(self, timeout: float, descriptors: Sequence[int], /) -> object: ...


class CaptureLoop:
    def __init__(
        self,
        feed: Feed,
        scheduler: Scheduler,
        sink: Converter,
        is_backed_up: Callable[[], bool] = lambda: False,
        while_waiting: Callable[[], None] = lambda: None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        """`while_waiting` is called during a wait for a slot, and raises if none will come."""
        self.scheduler = scheduler
        self.last_tick = -1
        self.last_change: float | None = None  # of the source's own picture, as a Unix time
        self._last_change_clock: float | None = None
        self._last_pointer: object = None
        self._feed, self._sink, self._clock = feed, sink, clock
        self._is_backed_up, self._while_waiting = is_backed_up, while_waiting

    @property
    def frame(self) -> Frame:
        """The latest, on loan until the next step."""
        return self._feed.frame

    def begin(self, timeout: float | None) -> None:
        """Submits the first frame. The timeline stands at zero until `resume`."""
        self._capture(self._clock(), timeout)
        self._submit(self.scheduler.first_frame())

    def step(self, wakeup: Sleeper) -> bool:
        """Does the next action. Returns False once the duration is reached."""
        now = self._clock()
        action = self.scheduler.next_action(now, self._feed.poll(now))
        if isinstance(action, Sleep):
            descriptors = [self._feed.source.fileno()] if action.wake_on_news else []
            wakeup.wait(action.until - self._clock(), descriptors)
            self.scheduler.woke(action, self._clock())
        elif isinstance(action, Look):
            self.look(now, action.has_news)
        elif isinstance(action, Submit):
            self._submit(action.ticks)
        return not isinstance(action, End)

    def repeat(self, ticks: list[int]) -> None:
        """Submits the last frame again."""
        self._submit(ticks)

    def offer_at(self, tick: int) -> None:
        """For a source that gives its frames' times. It waits, and drops nothing."""
        while self._is_backed_up():
            self._while_waiting()
            time.sleep(_SLOT_WAIT)
        self._capture(self._clock())
        self._submit([tick])

    def offer_now(self, now: float) -> None:
        """For a source whose frame cannot wait. Its owner has made sure of room."""
        self._capture(now)
        self._submit(self.scheduler.offered(now))

    def flush(self, timeout: float | None, final: bool = False) -> float:
        """Makes the file reach to this moment, and returns the clock's reading that it reached.

        With a `timeout`, it takes a fresh look first.
        """
        scheduler, now = self.scheduler, self._clock()
        self._submit(scheduler.bridge(now) + scheduler.catch_up(now))
        if timeout is not None and scheduler.may_look(now) and self._capture(now, timeout):
            scheduler.changed_out_of_turn(now)
        not_before, ticks = scheduler.flush(now, final)
        if not_before > now:
            time.sleep(max(0.0, not_before - self._clock()))
        self._submit(ticks)
        return max(now, not_before)

    def resume(self, timeout: float | None, since: float | None = None) -> float:
        """Lets the timeline run, from now or `since`, and returns that reading of the clock.

        With a `timeout` it looks first, so that what only the pause showed is not in the file.
        """
        if timeout is not None and self._capture(self._clock(), timeout):
            self.scheduler.changed_out_of_turn(self._clock())
        self.scheduler.timeline.resume(now := self._clock() if since is None else since)
        return now

    def look(self, now: float, has_news: bool) -> bool:
        """Returns whether a frame was submitted. It never waits for a slot."""
        changed = has_news and self._capture(now)
        blocked_by = None
        if self._is_backed_up():
            blocked_by = Stage.DISK
        elif not self._sink.reserve():
            blocked_by = Stage.ENCODER
        ticks = self.scheduler.looked(now, self._clock(), changed, blocked_by)
        self._submit(ticks)
        return bool(ticks)

    def _capture(self, now: float, timeout: float | None = None) -> bool:
        """Returns whether the picture has changed."""
        if timeout is not None:
            self._feed.source.refresh(now, timeout)
        return self._feed.capture(now)

    def _submit(self, ticks: list[int]) -> None:
        for tick in ticks:
            while not self._sink.reserve(_SLOT_WAIT):
                self._while_waiting()
            try:
                self._submit_at(tick)
            except PixelsNeeded:
                # What the screen shows in a pause must not stand in for the picture that is lost.
                if self.last_tick < 0 or not self.scheduler.timeline.paused:
                    self._feed.source.move_to_memory()
                    self._feed.capture(self._clock())
                    self._submit_at(tick)

    def _submit_at(self, tick: int) -> None:
        with sprites_drawn(frame := self._feed.frame):
            self._sink.submit(frame, tick, info := self._info(frame, tick))
        self.last_tick, self._last_pointer = tick, (info.pointer, self._feed.pointer_moves)
        if (changed_at := self._feed.changed_at) not in (None, self._last_change_clock):
            self._last_change_clock, self.last_change = changed_at, info.wall
        self._feed.clear_damage()

    def _info(self, frame: Frame, tick: int) -> FrameInfo:
        clock = frame.clock
        if not frame.damage:  # A repeat shows the screen at its own tick.
            now, file_time = self._clock(), float(tick * self.scheduler.time_base)
            clock = now - max(0.0, self.scheduler.timeline.at(now) - file_time)
        pointer = frame.pointer.position if frame.pointer else None
        if pointer and not frame.shows(*pointer):
            pointer = None
        return FrameInfo(
            *(wall_time(clock), clock, frame.size, frame.damage, pointer),
            has_pointer_moved=self._last_pointer not in (None, (pointer, self._feed.pointer_moves)),
            source_size=frame.size,
        )
