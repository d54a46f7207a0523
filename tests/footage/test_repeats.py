"""Frames that only repeat are not decoded."""

import av
import numpy as np
import pytest

import recorder
from recorder.footage.frames import to_rgb
from rig.footage import write_footage


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_leaving_repeats_undecoded_changes_no_picture(user, name):
    """Pictures return and rest, so that the long-term reference is used and replaced."""
    chance, time, pictures = np.random.default_rng(1), 0, []
    pages = [chance.integers(0, 256, (8, 12, 3)).repeat(8, 0).repeat(8, 1) for _ in range(3)]
    for _ in range(150):
        pictures.append((time, np.roll(pages[chance.integers(3)], chance.integers(2) * 6, 0)))
        time += chance.choice([0.05, 0.3, 0.6, 2, 10])
    path = write_footage(name, pictures, time, gop=40)
    with av.open(name) as container:
        for frame in container.decode(video=0):
            assert np.array_equal(recorder.frame_at(path, frame.time), to_rgb(frame))
