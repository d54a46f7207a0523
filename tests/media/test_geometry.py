"""Rectangles."""

from hypothesis import given
from hypothesis import strategies as st

from recorder.media.geometry import MAX_RECTS, Rect, bounds, simplified

SIDES = st.integers(1, 300)


@given(st.lists(st.builds(Rect, SIDES, SIDES, SIDES, SIDES), min_size=1, max_size=60))
def test_simplified_rectangles_cover_all_and_fit_the_grab_buffer(rects):
    few = simplified(rects)
    assert few is not rects and len(few) <= MAX_RECTS
    assert sum(rect.area for rect in few) <= bounds(rects).area
    assert all(any(big.contains(rect) for big in few) for rect in rects)
