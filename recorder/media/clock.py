"""From the monotonic clock to time in the file, and from that to ticks."""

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
    """The Unix time of a reading of the monotonic clock."""
    return time.time() - (time.monotonic() - clock)


def iso_time(wall: float) -> str:
    return datetime.fromtimestamp(wall, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def segment_at(time: float, length: float) -> int:
    """Returns the number of the segment that holds that time, counted from 0."""
    return int(time / length + 1e-9)


class GapClock:
    """The monotonic clock, for threads that read it often. So a long silence means a freeze."""

    def __init__(
        self,
        limit: float,
        on_gap: Callable[[float, float], None],
        on_step: Callable[[float, float], None],
    ) -> None:
        """`on_gap` gets the readings on each side, before any thread sees the later one.

        `on_step` gets a reading, and how far the wall clock has leapt: it was set, or we slept.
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
        """It begins paused, at zero."""
        self._offset = 0.0
        self._gap_end = -math.inf
        self._resumed_at = math.inf
        self._paused_at: float | None = 0.0

    @property
    def paused(self) -> bool:
        return self._paused_at is not None

    def at(self, clock: float) -> float:
        # A reading from just before a gap may still be in a caller's hands.
        clock = max(clock, self._gap_end) if self._paused_at is None else self._paused_at
        return clock - self._offset

    def time_of_past(self, clock: float) -> float | None:
        """For a reading from a moment ago, on any thread. None if the file does not show it."""
        paused_at = self._paused_at
        if clock < max(self._resumed_at, self._gap_end) or (
            paused_at is not None and clock >= paused_at
        ):
            return None
        return clock - self._offset

    def clock_at(self, time: float) -> float:
        return math.inf if self.paused else time + self._offset

    def pause(self, clock: float) -> None:
        self._paused_at = max(clock, self._gap_end)

    def skip(self, start: float, end: float) -> None:
        """Leaves that stretch of the clock out of the file."""
        self._offset, self._gap_end = self._offset + end - start, end

    def resume(self, clock: float) -> None:
        assert self._paused_at is not None
        self._resumed_at = clock
        self._offset += clock - self._paused_at
        self._paused_at = None


class Pacer:
    """Allows one grab of the screen in each 1/fps of the file, and stamps the frames.

    The slots are a fixed grid, not a least distance from the last frame: a program that draws at
    just the limit, with some jitter, would otherwise push each grab later until a frame is lost.
    Stamps are whole ticks, so that no two frames fall together in an editor or a transcoder.
    """

    def __init__(self, fps: Fraction, constant: bool) -> None:
        self._ticks_a_slot = (
            1 if constant else math.ceil(_MIN_TICKS_A_SECOND / fps - Fraction(1, 100))
        )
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
