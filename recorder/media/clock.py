"""Converts the monotonic clock to time in the file, and that to ticks."""

import math
import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime
from fractions import Fraction

_MIN_TICKS_A_SECOND = 60
_ROUNDING = 1e-6
_SMALLEST_STEP = 0.5


def wall_time(clock: float) -> float:
    """Converts a reading of the monotonic clock to Unix time."""
    return time.time() - (time.monotonic() - clock)


def iso_time(wall: float) -> str:
    return datetime.fromtimestamp(wall, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def segment_at(time: float, length: float) -> int:
    """Returns the number of the segment that holds that time, counted from 0."""
    return int(time / length + 1e-9)


class GapClock:
    """Reads the monotonic clock, and takes a long gap between its frequent calls for a freeze."""

    def __init__(
        self,
        limit: float,
        on_gap: Callable[[float, float], None],
        on_step: Callable[[float, float], None],
    ) -> None:
        """Calls `on_gap` with the readings around a gap, before any thread sees the later one.

        Calls `on_step` with a reading and the size of a leap of the wall clock, which happens when
        that clock is set or the machine sleeps.
        """
        self._limit, self._on_gap, self._on_step = limit, on_gap, on_step
        self._last, self._wall_offset = time.monotonic(), wall_time(0)
        self._lock = threading.Lock()

    def __call__(self) -> float:
        with self._lock:
            before, self._last = self._last, time.monotonic()
            if self._last - before > self._limit:
                self._on_gap(before, self._last)
            if abs(time.time() - self._last - self._wall_offset) > _SMALLEST_STEP:
                self._check_step()
            return self._last

    def _check_step(self) -> None:
        # A stall between the readings of the two clocks looks the same, so they are read again.
        if abs(step := wall_time(0) - self._wall_offset) > _SMALLEST_STEP:
            self._wall_offset += step
            self._on_step(self._last, step)


class Timeline:
    """Maps the monotonic clock to time in the file, which stands still during a pause."""

    def __init__(self) -> None:
        """Begins paused, at time zero."""
        self._offset = 0.0
        self._gap_end = -math.inf
        self._resumed_at = math.inf
        self._paused_at, self.paused = 0.0, True

    def at(self, clock: float) -> float:
        # A caller may still hold a reading from just before a gap.
        return (self._paused_at if self.paused else max(clock, self._gap_end)) - self._offset

    def time_of_past(self, clock: float) -> float | None:
        """Converts a recent reading, on any thread. Returns None if the file leaves it out."""
        is_in_pause = self.paused and clock >= self._paused_at
        if is_in_pause or clock < max(self._resumed_at, self._gap_end):
            return None
        return clock - self._offset

    def clock_at(self, time: float) -> float:
        return math.inf if self.paused else time + self._offset

    def pause(self, clock: float) -> None:
        self._paused_at = max(clock, self._gap_end)
        self.paused = True

    def skip(self, start: float, end: float) -> None:
        """Leaves that stretch of the clock out of the file."""
        self._offset, self._gap_end = self._offset + end - start, end

    def resume(self, clock: float) -> None:
        assert self.paused
        self._resumed_at = clock
        self._offset += clock - self._paused_at
        self.paused = False


class Pacer:
    """Allows one grab of the screen in each 1/fps of the file, and stamps the frames.

    The slots are a fixed grid, not a least distance from the last frame: a program that draws at
    just the limit, with some jitter, would otherwise push each grab later until a frame is lost.
    Stamps are whole ticks, so that no two frames fall together in an editor or a transcoder.
    """

    def __init__(self, fps: Fraction, constant: bool) -> None:
        ticks_needed = math.ceil(_MIN_TICKS_A_SECOND / fps - Fraction(1, 100))
        self._ticks_a_slot = 1 if constant else ticks_needed
        self.time_base = 1 / fps / self._ticks_a_slot
        self._tick = float(self.time_base)
        self._period = float(1 / fps)
        self.next_slot = 0.0
        self.last_tick = -1

    def use_slot(self, time: float) -> None:
        self.next_slot = (self.tick_at(time) // self._ticks_a_slot + 1) * self._period

    def slots_missed(self, since: float, time: float) -> int:
        return max(0, int((time - max(since, self.next_slot)) / self._period))

    def tick_at(self, time: float) -> int:
        return int(time / self._tick + _ROUNDING)

    def tick_before(self, time: float) -> int:
        return max(0, math.ceil(time / self._tick - _ROUNDING) - 1)

    def time_of(self, tick: int) -> float:
        return tick * self._tick

    def stamp(self, tick: int) -> int:
        self.last_tick = max(tick, self.last_tick + 1)
        return self.last_tick
