"""Rectangles."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recorder.media.geometry import MAX_RECTS, Rect, bounds, simplified
from recorder.media.transform import Transform

SIDES = st.integers(1, 300)


@given(st.lists(st.builds(Rect, SIDES, SIDES, SIDES, SIDES), min_size=1, max_size=60))
def test_simplified_rectangles_cover_all_and_fit_the_grab_buffer(rects):
    few = simplified(rects)
    assert few is not rects and len(few) <= MAX_RECTS
    assert sum(rect.area for rect in few) <= bounds(rects).area
    assert all(any(big.contains(rect) for big in few) for rect in rects)


@pytest.mark.parametrize("transform", [*map(Transform, range(8))])
def test_a_transform_steps_and_flips_as_it_turns_an_array(transform):
    buffer = np.arange(12).reshape(3, 4)
    upright = transform.upright(buffer)
    right_x, right_y, down_x, down_y = transform.steps()
    assert upright[0, 1] - upright[0, 0] == right_x + 4 * right_y
    assert upright[1, 0] - upright[0, 0] == down_x + 4 * down_y
    assert (transform.upside_down().upright(buffer[::-1]) == upright).all()
