"""Whose turn it is, for encoders whose costs are made up."""

import numpy as np
import pytest

from recorder.encode.selector import EncoderSelector

KEYFRAME = 200_000
FILM, SCROLL, PAGE = (10_000, 2000), (2000, 3000), (150_000, 130_000)  # screen's and x264's bytes


def run(cost_at, seconds=600, rate=30):
    """Returns the turns, and the bytes as a multiple of x264's. No cost is a still screen."""
    selector, was_x264, has_trial = EncoderSelector(), False, False
    selector.note_keyframe(KEYFRAME)
    turns, spent, x264_alone = 0, KEYFRAME, KEYFRAME
    for time in np.arange(0, seconds, 1 / rate):
        costs = cost_at(time)
        x264_alone += costs[1] if costs else 0
        if selector.wants_x264(time) != was_x264:
            turns, spent, was_x264, has_trial = turns + 1, spent + KEYFRAME, not was_x264, False
            selector.note_keyframe(KEYFRAME)
        elif costs:
            own = costs[was_x264]
            spent += own
            selector.note_change(time, own, is_film_like=was_x264 or costs != SCROLL)
            if has_trial:
                selector.note_trial(time, *costs)
            has_trial = selector.wants_trial(time)
    return turns, spent / x264_alone


@pytest.mark.parametrize("costs", [SCROLL, PAGE])
def test_scrolling_and_turning_pages_stay_with_screen(costs):
    assert run(lambda _: costs)[0] == 0


@pytest.mark.parametrize("period", [1, 2.9, 3.1, 4, 12, 60])
def test_a_film_that_keeps_stopping_neither_flaps_nor_wastes(period):
    turns, ratio = run(lambda time: FILM if time % period < 1 else None, seconds=100 * period)
    assert turns <= 11 and ratio < 1.5


def test_a_film_after_a_long_scroll_is_found_and_a_scroll_after_it_too():
    turns, ratio = run(lambda time: FILM if 300 < time < 330 else SCROLL)
    assert turns == 2 and ratio < 0.8
