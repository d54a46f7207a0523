"""Puts a device's samples on our clock. It reads no clock itself, and is given timestamps.

A sound card counts time by its own crystal. Its samples are kept in one unbroken row and read at
a speed that follows the drift smoothly, since a dropped or doubled sample would click.
"""

import math
import statistics
from collections import deque

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from recorder.media.packet import SAMPLE_RATE, Samples

_TAPS, _PHASES = 16, 1024
# Samples were lost if this many timestamps in a row are this many seconds off.
_OUTLIERS, _BREAK = 3, 0.03
_ESTIMATES = 41
_CATCH_UP_SECONDS, _SMOOTHING_SECONDS = 8.0, 2.0
_MAX_STRETCH = 0.005


def _kernels() -> Samples:
    """Returns a windowed sinc for each fraction of a sample."""
    distance = np.arange(_TAPS) - (_TAPS // 2 - 1) - np.arange(_PHASES)[:, None] / _PHASES
    kernels = np.sinc(distance) * np.i0(7 * np.sqrt(1 - (2 * distance / _TAPS) ** 2))
    result: Samples = (kernels / kernels.sum(axis=1, keepdims=True)).astype(np.float32)
    return result


_KERNELS = _kernels()


class Aligner:
    """Takes one device's samples as they come, and resamples them to the times asked for."""

    def __init__(self, rate: int = SAMPLE_RATE) -> None:
        self._rate = rate
        self._chunks: deque[tuple[int, Samples]] = deque()  # each with its place in the row
        self._end = 0
        self._origin: float | None = None  # when the row's sample 0 is played
        self._estimates: deque[float] = deque(maxlen=_ESTIMATES)  # of `_origin`, one a chunk
        self._unplaced: list[tuple[Samples, float]] = []
        self._stretch = 0.0
        self._reading = False

    @property
    def until(self) -> float:
        """The time up to which `read` can go without running into silence."""
        return (
            -math.inf if self._origin is None else self._origin + (self._end - _TAPS) / self._rate
        )

    def add(self, samples: Samples, clock: float) -> None:
        """Appends samples. `clock` is roughly when the first of them was heard."""
        self._unplaced.append((samples, clock))
        origins, place = [], self._end
        for chunk, heard in self._unplaced:
            origins.append(heard - place / self._rate)
            place += chunk.shape[1]
        if not self._estimates or abs(origins[-1] - statistics.median(self._estimates)) > _BREAK:
            if len(self._unplaced) < _OUTLIERS:
                return
            self._resynchronise(statistics.median(origins))
        else:
            self._estimates.append(origins[-1])
            if not self._reading:
                self._origin = statistics.median(self._estimates)
        for chunk, _ in self._unplaced:
            self._chunks.append((self._end, chunk))
            self._end += chunk.shape[1]
        self._unplaced.clear()

    def _resynchronise(self, origin: float) -> None:
        """Leaves a gap in the row, or overlaps it, so that the next samples are on time."""
        self._origin = origin if self._origin is None else self._origin
        self._end += round((origin - self._origin) * self._rate)
        self._estimates.clear()
        self._estimates.extend([self._origin] * _OUTLIERS)

    def restart(self) -> None:
        """Forgets the timing, because the next samples do not continue the earlier ones."""
        self._estimates.clear()
        self._unplaced.clear()

    def forget_before(self, clock: float) -> None:
        """Drops the samples of a stretch that will never be read, such as a pause."""
        self._reading = False
        self._drop_before((clock - (self._origin or 0)) * self._rate)

    def _drop_before(self, place: float) -> None:
        while self._chunks and self._chunks[0][0] + self._chunks[0][1].shape[1] < place - _TAPS:
            self._chunks.popleft()

    def read(self, clock: float, count: int) -> Samples:
        """Returns `count` samples from `clock` on, with silence where there are none."""
        if self._origin is None:
            return np.zeros((2, count), np.float32)
        self._reading, seconds = True, count / self._rate
        behind = statistics.median(self._estimates) - self._origin if self._estimates else 0.0
        wanted = min(max(behind / _CATCH_UP_SECONDS, -_MAX_STRETCH), _MAX_STRETCH)
        self._stretch += (wanted - self._stretch) * min(1.0, seconds / _SMOOTHING_SECONDS)
        places = (clock - self._origin) * self._rate + np.arange(count) * (1 - self._stretch)
        self._origin += self._stretch * seconds
        self._drop_before(places[0])

        whole, phases = np.divmod((places * _PHASES + 0.5).astype(np.int64), _PHASES)
        first = int(whole[0]) - (_TAPS // 2 - 1)
        row = np.zeros((2, int(whole[-1] - whole[0]) + _TAPS), np.float32)
        for place, chunk in self._chunks:
            start, stop = max(place, first), min(place + chunk.shape[1], first + row.shape[1])
            if start < stop:
                row[:, start - first : stop - first] = chunk[:, start - place : stop - place]
        if not row.any():
            return np.zeros((2, count), np.float32)
        windows = sliding_window_view(row, _TAPS, axis=1)[:, whole - whole[0]]
        resampled: Samples = np.einsum("cnt,nt->cn", windows, _KERNELS.take(phases, axis=0))
        return resampled
