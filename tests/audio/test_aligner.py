"""Sound cards whose clocks are off."""

import numpy as np
import pytest

from recorder.audio.aligner import Aligner
from rig.sound import (
    worst_click,
)


@pytest.mark.slow
@pytest.mark.parametrize("speed", [1.001, 0.999])
def test_two_hours_of_a_card_whose_clock_is_off(speed):
    rate, pitch, count = 1000, 50, 250  # a low rate keeps it quick
    aligner, jitter = Aligner(rate), np.random.default_rng(3)
    parts, read = [], 0
    for first in range(0, 7200 * rate, count):
        true_times = (first + np.arange(count)) / (rate * speed)
        # The right channel is a slow wave whose phase tells the time.
        waves = np.sin(2 * np.pi * np.outer([pitch, 1], true_times)).astype(np.float32)
        aligner.add(waves, true_times[0] + jitter.uniform(-0.005, 0.005))
        if (goal := int(max(0, aligner.until) * rate)) > read:
            parts.append(aligner.read(read / rate, goal - read))
            read = goal
    tone, clock = np.concatenate(parts, axis=1)[:, : read // rate * rate]
    phases = np.angle(clock.reshape(-1, rate) @ np.exp(-2j * np.pi * np.arange(rate) / rate) * 1j)
    offsets = phases / (2 * np.pi)
    assert len(offsets) > 7190 and np.abs(offsets).max() < 0.02
    assert np.abs(np.diff(offsets)).max() < 0.002  # the pitch never moves by 4 cents
    assert worst_click(tone[20:], pitch, rate) < 0.002


def test_one_wrong_timestamp_is_no_gap_and_a_real_gap_is_silence():
    aligner, ones = Aligner(1000), np.ones((2, 100), np.float32)
    for clock in (0, 0.1, 0.2, 0.3, 3600, 0.5, 0.6, 1.0, 1.1, 1.2):
        aligner.add(ones, clock)
    heard = aligner.read(0, 1280)[0]
    assert heard[:700] == pytest.approx(1) and heard[1000:] == pytest.approx(1)
    assert heard[700:1000] == pytest.approx(0, abs=1e-6)
