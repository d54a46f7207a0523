"""`clip --fit`."""

import os
import subprocess

import numpy as np
import pytest

import recorder
from rig import card
from rig.footage import counting, write_footage
from rig.video import packets


def noisy(seconds, rate=10):
    chance = np.random.default_rng(0)
    for number in range(seconds * rate):
        picture = card.picture(640, 360, number)
        picture[120:320] = chance.integers(0, 256, (50, 160, 3)).repeat(4, 0).repeat(4, 1)
        yield number / rate, picture


@pytest.mark.parametrize(
    ("name", "size"),
    [("b.mp4", 900_000), ("b.mp4", 60_000), pytest.param("b.gif", 500_000, marks=pytest.mark.slow)],
)
def test_fit_comes_close_to_the_size(user, name, size):
    source = write_footage("a.mp4", noisy(3), 3)
    made = recorder.clip(source, name, fit=size)
    assert 0.55 * size < made.bytes == os.path.getsize(name) <= size < source.stat().st_size
    assert made.duration == pytest.approx(3, abs=0.1) and (size < 900_000 or made.width == 640)
    assert sorted(os.listdir()) == ["a.mp4", name, "run"]


def test_what_fits_is_not_encoded_anew_and_what_cannot_is_refused(user, counter):
    recorder.clip(counter, "b.mp4", fit="10M")
    assert packets("b.mp4") == packets(counter)
    write_footage("long.mp4", counting([0]), 3600)
    assert "do not fit" in user.error("clip", "long.mp4", "c.mp4", "--fit=10k", status=2)


def test_the_room_that_a_still_picture_leaves_goes_to_the_audio(counter):
    mix = "-f lavfi -i anoisesrc=r=48000:d=20:c=pink -c:v copy -map_metadata 0 -b:a 200k b.mp4"
    subprocess.run(["ffmpeg", "-v", "error", "-i", counter, *mix.split()], check=True)
    made = recorder.clip("b.mp4", "c.mp4", fit=300_000)
    assert 270_000 < made.bytes <= 300_000 < os.path.getsize("b.mp4")
    assert packets("c.mp4") == packets(counter)
