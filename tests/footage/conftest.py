"""The fixtures that the tests in this folder share."""

import pytest

from rig.footage import counting, write_footage


@pytest.fixture
def counter(user):
    """Twenty seconds that show their own number, with a keyframe at each fifth."""
    marks = [(2.5, "early"), (8.5, "logged in"), (12.0, "late")]
    return write_footage("a.mp4", counting(range(20)), 20, marks=marks, gop=5, index=True)
