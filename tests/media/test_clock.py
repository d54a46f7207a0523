"""From the clock to time in the file, and to ticks."""

import random
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from recorder.media.clock import Pacer, Timeline


def test_paused_time_is_not_in_the_file():
    timeline = Timeline()
    timeline.resume(100)
    timeline.pause(103)
    assert timeline.at(500) == 3
    timeline.resume(110)
    assert (timeline.at(112), timeline.clock_at(6)) == (5, 113)


@pytest.mark.parametrize("phase", [0, 0.1, 0.5, 0.9])
def test_a_jittery_animation_at_the_limit_keeps_its_frames(phase):
    chance, pacer = random.Random(1), Pacer(Fraction(60), False)
    drawn = [(n + 1 + phase + chance.uniform(-0.2, 0.2)) / 60 for n in range(3000)]
    kept = 0
    for this, following in zip(drawn, [*drawn[1:], 1e9], strict=True):
        if (grab := max(this, pacer.next_slot)) < following:
            pacer.use_slot(grab)
            kept += 1
    assert kept >= 2995


@given(
    st.sampled_from([Fraction(1, 2), Fraction(7), Fraction(30000, 1001), Fraction(144)]),
    st.lists(st.floats(0, 1e6), max_size=30),
)
def test_stamps_rise_and_stay_close_to_the_capture(fps, times):
    pacer, last = Pacer(fps, False), -1
    for time in sorted(times):
        time = max(time, pacer.next_slot)
        pacer.use_slot(time)
        stamp = pacer.stamp(pacer.tick_at(time))
        assert stamp > last and -1e-6 < time - pacer.time_of(stamp) < 0.017
        last = stamp
