"""Mixes several signals into one."""

from collections.abc import Sequence

import numpy as np

from recorder.media.packet import SAMPLE_RATE, Samples

_CEILING = 0.9  # Lossy coding overshoots a little.
_ATTACK, _RELEASE = 1 / (0.005 * SAMPLE_RATE), 1 / (1.5 * SAMPLE_RATE)  # gain a sample


class Mixer:
    """Adds signals together, and turns the sum down for just as long as it would clip."""

    def __init__(self) -> None:
        self._gain = 1.0

    def mix(self, signals: Sequence[Samples]) -> Samples:
        if len(signals) == 1:
            return signals[0]
        total: Samples = np.sum(signals, axis=0)
        peaks = np.abs(total).max(axis=0)
        if self._gain == 1 and peaks.max() <= _CEILING:
            return total
        gain, steps = _CEILING / np.maximum(peaks, _CEILING, dtype=float), np.arange(len(peaks))
        gain[0] = min(gain[0], self._gain + _RELEASE)
        # The highest curve under those gains that falls and rises no faster than allowed.
        gain = np.minimum.accumulate((gain + steps * _ATTACK)[::-1])[::-1] - steps * _ATTACK
        gain = np.minimum.accumulate(gain - steps * _RELEASE) + steps * _RELEASE
        self._gain = min(1.0, round(float(gain[-1]), 9))
        total *= gain
        return total
