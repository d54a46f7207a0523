"""Decides when to look at the source, and which ticks get a frame.

It is pure: times go in, and actions come out. It never reads a clock, and never waits.
"""

import math
from enum import StrEnum, auto
from typing import NamedTuple

from recorder.config.spec import TimingSpec
from recorder.media.clock import Pacer, Timeline
from recorder.pipeline.losses import LossEstimate

_LONGEST_SLEEP = 0.5  # A lost display must be noticed during a pause too.
_USUAL_GRAB = 0.02
_ROUNDING = 1e-6
_LONGEST_FRAME = 3600.0  # An MP4's frame lasts at most 2**31 ticks, which may be under 7 hours.
_FILLED_HEARTBEAT = 0.2
_LONG_DELAY = 1.0


class Stage(StrEnum):
    """What was too slow when a change was dropped."""

    CAPTURE = auto()
    ENCODER = auto()
    DISK = auto()


class Look(NamedTuple):
    """Capture if the source has news, and then call `looked`."""

    has_news: bool


class Submit(NamedTuple):
    """Submit the latest frame at each of these ticks, waiting for slots if need be."""

    ticks: list[int]


class Sleep(NamedTuple):
    until: float
    wake_on_news: bool


class End(NamedTuple):
    """The duration is reached."""


Action = Look | Submit | Sleep | End


class Scheduler:
    """The caller must submit every tick that it returns, in order."""

    def __init__(self, timing: TimingSpec, subdivision: int = 1) -> None:
        """The ticks that it returns are `subdivision` times as fine as its own grid."""
        self.timeline = Timeline()
        self.dropped = dict.fromkeys(Stage, 0)
        self.was_held_up = False  # whether a change had to wait long for a look
        self._losses = LossEstimate(float(1 / timing.fps))
        self._exact_tick = 0
        self._timing, self._subdivision = timing, subdivision
        self._pacer = pacer = Pacer(timing.fps, timing.constant_rate)
        self.time_base = pacer.time_base / subdivision
        # How long a frame lasts when none follows it.
        self.frame_ticks = round(1 / timing.fps / self.time_base) if subdivision > 1 else 1
        self._limit = timing.duration or math.inf
        self._final_tick = pacer.tick_before(timing.duration) if timing.duration else None
        self._segment_ticks = pacer.tick_at(timing.segment) if timing.segment else None
        self._next_cut = self._segment_ticks
        self._heartbeat = math.inf if timing.heartbeat is None else timing.heartbeat
        self._repeat_at = math.inf  # the time in the file at which the last frame is repeated
        self._unsent: int | None = None  # the tick of a change that has had no slot yet
        self._blocked_by = Stage.ENCODER
        self._idle_until = 0.0  # the last time in the file at which nothing was waiting for us

    @property
    def last_time(self) -> float:
        """File time of the last submitted frame, in seconds."""
        return self._pacer.time_of(self._pacer.last_tick)

    def leave_repeats_to_the_encoder(self) -> None:
        """At a constant rate it fills the gaps between frames, so we need not wake each tick."""
        self._heartbeat = max(self._heartbeat, _FILLED_HEARTBEAT)

    def first_frame(self) -> list[int]:
        """The timeline stands at zero until it is resumed."""
        self._unsent = 0
        self._pacer.use_slot(0)
        return [self._stamp(0)]

    def next_action(self, now: float, news_at: float) -> Action:
        """`news_at` is when the source must be polled again. Up to `now`, it has news."""
        timeline, pacer = self.timeline, self._pacer
        time = timeline.at(now)
        if time >= self._limit:
            return End()
        if self._next_cut and (ticks := self._cut_up_to(pacer.tick_at(time))):
            return Submit(ticks)
        has_news = news_at <= now
        wanted_at = 0.0 if has_news or self._unsent is not None else self._repeat_at
        look_at = timeline.clock_at(max(wanted_at, pacer.next_slot))
        if look_at <= now:
            return Look(has_news)
        boundary = pacer.time_of(self._next_cut) if self._next_cut else math.inf
        until = min(look_at, timeline.clock_at(min(self._limit, boundary)), now + _LONGEST_SLEEP)
        return Sleep(until, False) if has_news else Sleep(min(until, news_at), True)

    def woke(self, sleep: Sleep, now: float) -> None:
        self._idle_until = self.timeline.at(min(sleep.until, now))

    def looked(
        self, began: float, ended: float, changed: bool, blocked_by: Stage | None
    ) -> list[int]:
        """Returns the tick to submit, if there is one and no stage is in the way."""
        pacer = self._pacer
        # A grab that was slow to come shows the screen as it was near its end.
        time = self.timeline.at(max(began, ended - _USUAL_GRAB))
        tick = pacer.tick_at(time)
        if self._final_tick is not None:
            tick = min(tick, self._final_tick)
        if self._next_cut:
            tick = min(tick, self._next_cut - 1)
        if changed:
            missed = pacer.slots_missed(self._idle_until, time)
            had_idled = self._idle_until > pacer.next_slot + _ROUNDING
            self.dropped[Stage.CAPTURE] += self._losses.note_change(time, missed, had_idled)
            self.was_held_up |= missed >= max(1, _LONG_DELAY * self._timing.fps)
            self._note_change(tick)
        pacer.use_slot(time)
        if self._unsent is None and time + _ROUNDING < self._repeat_at:
            return []
        if pacer.last_tick == self._final_tick:
            return []
        if blocked_by:  # The change stays unsent, so the last of a burst always arrives.
            self._blocked_by = blocked_by
            return []
        return [self._stamp(tick)]

    def offered(self, now: float) -> list[int]:
        self.changed_out_of_turn(now)
        return self._reach(0)

    def may_look(self, now: float) -> bool:
        """Whether what the source shows now belongs in the file."""
        if self.timeline.paused:
            return False
        if self._final_tick is None:
            return True
        tick = self._pacer.tick_at(self.timeline.at(now))
        return tick <= self._final_tick and self._pacer.last_tick < self._final_tick

    def catch_up(self, now: float) -> list[int]:
        """The ticks of the segment boundaries up to now. They come before a look out of turn."""
        return self._cut_up_to(self._tick_within_limit(now))

    def changed_out_of_turn(self, now: float) -> None:
        self._note_change(self._tick_within_limit(now))

    def flush(self, now: float, final: bool) -> tuple[float, list[int]]:
        """Makes the file reach to `now`. Returns a time to wait for, and the ticks to submit."""
        pacer, tick, not_before = self._pacer, self._tick_within_limit(now), now
        if self._final_tick is not None and pacer.last_tick >= self._final_tick:
            return now, []
        if pacer.last_tick >= tick and not final:
            # The next tick has not come yet, and frames must not run ahead of the clock.
            not_before = self.timeline.clock_at(pacer.time_of(pacer.last_tick + 1))
            if self._unsent is None or not_before - now > _USUAL_GRAB:
                return now, []
        ticks = self._reach(tick)
        pacer.use_slot(self.last_time)
        return not_before, ticks

    def exactly_at(self, time: float) -> list[int]:
        """The ticks of any repeats, and then of a frame whose time in the file the caller gives."""
        before, self._exact_tick = self._exact_tick, round(time / self.time_base)
        step = round(_LONGEST_FRAME / self.time_base)
        ticks = set(range(before + step, self._exact_tick - step // 2, step))
        if self._segment_ticks:
            length = self._segment_ticks * self._subdivision
            for cut in range(before // length * length + length, self._exact_tick + 1, length):
                ticks |= {max(before, cut - self.frame_ticks), cut}
        return sorted(ticks - {before} | {self._exact_tick})

    def bridge(self, now: float) -> list[int]:
        """The ticks of the repeats that a very long time with no frame needs."""
        step = self._pacer.tick_at(_LONGEST_FRAME)
        ticks = range(self._pacer.last_tick + step, self._tick_within_limit(now) - step // 2, step)
        return [stamp for tick in ticks for stamp in self._reach(tick)]

    def _tick_within_limit(self, now: float) -> int:
        tick = self._pacer.tick_at(self.timeline.at(now))
        return tick if self._final_tick is None else min(tick, self._final_tick)

    def _note_change(self, tick: int) -> None:
        if self._unsent is not None:
            self.dropped[self._blocked_by] += 1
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

    def _cut_up_to(self, tick: int) -> list[int]:
        """A frame on each side of a boundary makes each segment exactly as long as was asked."""
        ticks: list[int] = []
        while self._next_cut and self._segment_ticks and self._next_cut <= tick:
            ticks += self._reach(self._next_cut - 1) + self._reach(self._next_cut)
            self._next_cut += self._segment_ticks
        return ticks
