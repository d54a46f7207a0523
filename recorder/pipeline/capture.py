"""The render thread's loop: it does what the scheduler says, with a feed and a converter."""

import time
from collections.abc import Callable, Sequence
from typing import Protocol

from recorder.convert.base import FrameSink, PixelsNeeded
from recorder.filters.base import Filter
from recorder.filters.fit import FitFilter
from recorder.filters.pointer import PointerFilter
from recorder.media.clock import wall_time
from recorder.media.frame import NO_DAMAGE, Frame, FrameInfo
from recorder.media.geometry import Size
from recorder.pipeline.scheduler import End, Look, Scheduler, Sleep, Stage, Submit
from recorder.sources.base import Source


class Feed:
    """A source and its filters, as one thing that gives frames."""

    def __init__(self, source: Source, filters: Sequence[Filter]) -> None:
        self.source = source
        self._filters = filters
        # These two are the source's own. What the filters draw, such as the pointer, is left out.
        self.source_size: Size | None = None
        self.changed_at: float | None = None
        self.pointer_moves = 0  # of a pointer that is part of the source's picture

    def poll(self, now: float) -> float:
        """Like the source's, but a filter can have news too."""
        news_at = self.source.poll(now)
        for filter in self._filters:
            news_at = min(news_at, filter.next_change)
        return news_at

    def capture(self, now: float, timeout: float | None = None) -> Frame:
        """Even if the source raises, the frame before stays as it was."""
        for filter in reversed(self._filters):
            filter.undo()
        try:
            frame = self.source.capture(now, timeout)
        except Exception:
            for filter in self._filters:
                filter.redo()
            raise
        self.pointer_moves += frame.is_pointer_move
        if frame.damage and not frame.is_pointer_move:
            self.source_size, self.changed_at = frame.size, frame.clock
        for filter in self._filters:
            frame = filter.apply(frame)
        return frame

    def capture_pixels(self, now: float) -> Frame:
        """Like `capture`, but no frame is a texture from now on."""
        return self.capture(now)


def screen_filters(
    fit_into: Size | None = None, padded: bool = False, captions: Filter | None = None
) -> list[Filter]:
    """With `padded`, the converter makes an odd size even."""
    filters: list[Filter] = [PointerFilter()]
    if fit_into:
        filters.append(FitFilter(fit_into, padded))
    return [*filters, captions] if captions else filters


_SLOT_WAIT = 0.002


class Sleeper(Protocol):
    def wait(self, timeout: float, descriptors: Sequence[int], /) -> object: ...


class CaptureLoop:
    def __init__(
        self,
        feed: Feed,
        scheduler: Scheduler,
        sink: FrameSink,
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
        self._frame: Frame | None = None  # the latest, with all damage since the last submit

    @property
    def frame(self) -> Frame:
        """The latest, on loan until the next step."""
        assert self._frame
        return self._frame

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
        before, frame = self._frame, self._feed.capture(now, timeout)
        self._frame = frame
        if before and before.damage and not frame.damage:
            self._frame = frame._replace(damage=before.damage, clock=before.clock)
        elif before and before.damage and frame.size.rect not in frame.damage:
            self._frame = frame._replace(damage=before.damage.plus(frame.damage))
        return bool(frame.damage)

    def _submit(self, ticks: list[int]) -> None:
        for tick in ticks:
            while not self._sink.reserve(_SLOT_WAIT):
                self._while_waiting()
            try:
                self._submit_at(tick)
            except PixelsNeeded:
                # What the screen shows in a pause must not stand in for the picture that is lost.
                if self.last_tick < 0 or not self.scheduler.timeline.paused:
                    self._frame = self._feed.capture_pixels(self._clock())
                    self._submit_at(tick)

    def _submit_at(self, tick: int) -> None:
        frame = self._frame
        assert frame
        self._sink.submit(frame, tick, info := self._info(frame, tick))
        self.last_tick, self._last_pointer = tick, (info.pointer, self._feed.pointer_moves)
        if (changed_at := self._feed.changed_at) not in (None, self._last_change_clock):
            self._last_change_clock, self.last_change = changed_at, info.wall
        if frame.damage:
            self._frame = frame._replace(damage=NO_DAMAGE)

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
            source_size=self._feed.source_size,
        )
