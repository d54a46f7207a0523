"""Decides when to grab the source, and which ticks get a frame.

It is pure: times go in, and decisions come out. It never reads a clock, and never waits.
"""

import math
from enum import StrEnum, auto
from fractions import Fraction

from recorder.config.spec import TimingSpec
from recorder.media.clock import Pacer, Timeline
from recorder.pipeline.losses import LossEstimate

_LONGEST_SLEEP = 0.5  # A lost display must be noticed during a pause too.
_USUAL_GRAB = 0.02
_ROUNDING = 1e-6
_LONGEST_FRAME = 3600.0  # An MP4's frame lasts at most 2**31 ticks, which may be under 7 hours.
_LONG_DELAY = 1.0


class Bottleneck(StrEnum):
    """What was too slow when a change was dropped."""

    CAPTURE = auto()
    ENCODER = auto()
    DISK = auto()


class Scheduler:
    """Keeps a recording's time. The caller must submit every tick that it returns, in order."""

    def __init__(self, timing: TimingSpec, time_base: Fraction | None = None) -> None:
        """`time_base` is for ticks that are a whole number of times as fine as its own grid."""
        self.timeline = Timeline()
        self.dropped = dict.fromkeys(Bottleneck, 0)
        self.was_held_up = False  # whether a change had to wait long for a grab
        self._timing, self._losses = timing, LossEstimate(float(1 / timing.fps))
        self._pacer = pacer = Pacer(timing.fps, timing.constant_rate)
        self.time_base = time_base or pacer.time_base
        self._subdivision = round(pacer.time_base / self.time_base)
        self._limit = timing.duration or math.inf
        self._final_tick = pacer.tick_before(timing.duration) if timing.duration else None
        self._segment_ticks = pacer.tick_at(timing.segment) if timing.segment else 0
        self._next_cut = self._segment_ticks
        self._longest_ticks = pacer.tick_at(_LONGEST_FRAME)
        self._heartbeat = math.inf if timing.heartbeat is None else timing.heartbeat
        self._repeat_at = math.inf  # the time in the file at which the last frame is repeated
        self._unsent: int | None = None  # the tick of a change that has had no slot yet
        self._bottleneck = Bottleneck.ENCODER  # that this change waits for
        self._sleeps_until: float | None = None
        self._idle_until = 0.0  # the last time in the file at which nothing was waiting for us
        self._offered_slot = self._given_tick = 0

    @property
    def last_time(self) -> float:
        """The time in the file of the last frame, in seconds."""
        return self._pacer.time_of(self._pacer.last_tick)

    def first_frame(self) -> list[int]:
        """Returns the first tick. The timeline stands at zero until `resume`."""
        self._unsent = 0
        self._pacer.use_slot(0)
        return [self._stamp(0)]

    def resume(self, now: float, has_changed: bool = False) -> None:
        """Lets the timeline run. A change that came during the pause gets the next frame."""
        if has_changed:
            self._note_change(self._tick_at(now))
        self.timeline.resume(now)

    # These four make one step of the capture loop.

    def wake_at(self, now: float, news_at: float) -> float:
        """Returns until when to sleep. `news_at` is when the source must be polled again."""
        has_news, end = news_at <= now, self._limit
        if self._next_cut:
            end = min(end, self._pacer.time_of(self._next_cut))
        until = self.timeline.clock_at(min(self._next_grab(has_news), end))
        until = min(until, now + _LONGEST_SLEEP, math.inf if has_news else news_at)
        self._sleeps_until = until if until > now else None
        return until

    def overdue(self, now: float) -> list[int]:
        """Returns the ticks at which the last frame must be repeated before any new one.

        A frame on each side of a boundary makes each segment exactly as long as was asked.
        """
        pacer, tick, ticks = self._pacer, self._tick_at(now), []
        while True:
            repeat = pacer.last_tick + self._longest_ticks
            if self._next_cut and self._next_cut <= min(tick, repeat):
                ticks += self._reach(self._next_cut - 1) + self._reach(self._next_cut)
                self._next_cut += self._segment_ticks
            elif repeat < tick - self._longest_ticks // 2:
                ticks += self._reach(repeat)
            elif self._next_cut and self._next_cut <= tick:
                ticks += self._reach(self._next_cut - 1)
            else:
                return ticks

    def is_due(self, now: float, has_news: bool) -> bool:
        """Returns whether to capture now, if there is news, and then to call `grabbed`."""
        time = self.timeline.at(now)
        if self._sleeps_until is not None:
            self._idle_until = time - max(0.0, now - self._sleeps_until)
        is_running = not self.timeline.paused and time < self._limit
        return is_running and self._next_grab(has_news) <= time + _ROUNDING

    def grabbed(
        self, began: float, ended: float, has_changed: bool, bottleneck: Bottleneck | None
    ) -> list[int]:
        """Returns the tick to submit, if there is one and no bottleneck is in the way."""
        # A grab that was slow to come shows the screen as it was near its end.
        pacer, clock = self._pacer, max(began, ended - _USUAL_GRAB)
        time, tick = self.timeline.at(clock), self._tick_at(clock)
        if self._next_cut:
            tick = min(tick, self._next_cut - 1)
        if has_changed:
            missed = pacer.slots_missed(self._idle_until, time)
            had_idled = self._idle_until > pacer.next_slot + _ROUNDING
            self.dropped[Bottleneck.CAPTURE] += self._losses.note_change(time, missed, had_idled)
            self.was_held_up |= missed > 0 and missed >= _LONG_DELAY * self._timing.fps
            self._note_change(tick)
        pacer.use_slot(time)
        if self._unsent is None and time + _ROUNDING < self._repeat_at:
            return []
        if pacer.last_tick == self._final_tick:
            return []
        if bottleneck:  # The change stays unsent, so the last of a burst always arrives.
            self._bottleneck = bottleneck
            return []
        return [self._stamp(tick)]

    def is_over(self, now: float) -> bool:
        return self._final_tick is not None and self.timeline.at(now) >= self._limit

    # These are for frames out of turn: for a command, or when a program gives one.

    def may_grab(self, now: float) -> bool:
        """Returns whether what the source shows now belongs in the file."""
        if self.timeline.paused or self._final_tick is None:
            return not self.timeline.paused
        tick = self._pacer.tick_at(self.timeline.at(now))
        return tick <= self._final_tick and self._pacer.last_tick < self._final_tick

    def admits(self, now: float) -> bool:
        """Returns whether a frame that a program offers now is the first in its 1/fps."""
        time = self.timeline.at(now)
        slot = int(time * self._timing.fps)
        # A repeat may have taken this tick. The frame then gets the next, but none further ahead.
        if slot == self._offered_slot or self.last_time > time or not self.may_grab(now):
            return False
        self._offered_slot = slot
        return True

    def flush(self, now: float, has_changed: bool, may_wait: bool) -> tuple[float, list[int]]:
        """Makes the file reach to `now`. Returns a time to wait for, and the ticks to submit."""
        pacer, tick, not_before = self._pacer, self._tick_at(now), now
        if has_changed:
            self._note_change(tick)
        if self._final_tick is not None and pacer.last_tick >= self._final_tick:
            return now, []
        if pacer.last_tick >= tick and may_wait:
            # The next tick has not come yet, and frames must not run ahead of the clock.
            not_before = self.timeline.clock_at(pacer.time_of(pacer.last_tick + 1))
            if self._unsent is None or not_before - now > _USUAL_GRAB:
                return now, []
        ticks = self._reach(tick)
        pacer.use_slot(self.last_time)
        return not_before, ticks

    def exactly_at(self, time: float) -> list[int]:
        """Returns the ticks of any repeats, and last that of a frame at this time in the file."""
        before, self._given_tick = self._given_tick, round(time / self.time_base)
        step = self._longest_ticks * self._subdivision
        ticks = set(range(before + step, self._given_tick - step // 2, step))
        if length := self._segment_ticks * self._subdivision:
            frame_ticks = round(1 / self._timing.fps / self.time_base)
            for cut in range(before // length * length + length, self._given_tick + 1, length):
                ticks |= {max(before, cut - frame_ticks), cut}
        return sorted(ticks - {before} | {self._given_tick})

    def _next_grab(self, has_news: bool) -> float:
        wanted_at = 0.0 if has_news or self._unsent is not None else self._repeat_at
        return max(wanted_at, self._pacer.next_slot)

    def _tick_at(self, now: float) -> int:
        tick = self._pacer.tick_at(self.timeline.at(now))
        return tick if self._final_tick is None else min(tick, self._final_tick)

    def _note_change(self, tick: int) -> None:
        if self._unsent is not None:
            self.dropped[self._bottleneck] += 1
        self._unsent = tick

    def _stamp(self, tick: int) -> int:
        """A change that had to wait for a slot keeps the tick at which it was seen."""
        stamp = self._pacer.stamp(tick if self._unsent is None else self._unsent)
        repeat_at_once = self._unsent is not None and self._timing.repeat_changes
        self._repeat_at = self.last_time + (0.0 if repeat_at_once else self._heartbeat)
        self._unsent = None
        return stamp * self._subdivision

    def _reach(self, tick: int) -> list[int]:
        ticks = [] if self._unsent is None else [self._stamp(tick)]
        if self._pacer.last_tick < tick:
            ticks.append(self._stamp(tick))
        return ticks
