"""A disk that is full or stalled, and the keyframes in a file."""

import subprocess
from pathlib import Path

import numpy as np
import pytest

import recorder
from recorder.config.formats import FORMATS
from rig import card
from rig.video import (
    Video,
    probe,
)
from rig.waiting import paced, until

NOISE = np.random.default_rng(0)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_a_full_disk(x11, mount, name):
    disk = mount("-t", "tmpfs", "-o", "size=1M", "tmpfs")
    x11.start(disk / name)
    for number in paced(range(1, 2000), 60):
        x11.desktop.draw(NOISE.integers(0, 256, (128, 128, 3), np.uint8), 200, 120)
        x11.desktop.show(number)
        if ended := x11.all_ended():
            break
    assert (ended[0].state, ended[0].reason) == ("failed", "disk_full")
    assert "No space left" in ended[0].error
    assert (disk / name).stat().st_size > 600_000
    assert int(probe(disk / name)["streams"][0]["nb_read_frames"]) == len(Video(disk / name).shots)

    with open(disk / "rest", "wb", buffering=0) as rest, pytest.raises(OSError, match="No space"):
        for _ in range(300):
            rest.write(bytes(4096))
    assert "No space left" in x11.user.error("start", disk / "b.mp4")
    assert not (disk / "b.mp4").exists()
    assert x11.start("c.mp4").state == "recording"


def test_a_stalled_disk_loses_nothing(x11, mount):
    subprocess.run(["mkfs.ext4", "-q", "image", "32M"], check=True, capture_output=True)
    disk = mount("-o", "loop", "image")
    x11.start(disk / "a.mp4")
    subprocess.run(["fsfreeze", "--freeze", disk], check=True)
    try:
        written = x11.status().frames
        for number in paced(range(1, 26), 10):
            before = x11.status().last_change
            x11.desktop.show(number)
            until(lambda before=before: x11.status().last_change != before)
        assert x11.status().frames < written + 10  # The muxer holds a few; the disk took nothing.
    finally:
        subprocess.run(["fsfreeze", "--unfreeze", disk], check=True)
    assert x11.stop().numbers == list(range(26))


def test_a_keyframe_follows_a_change_within_ten_seconds_but_not_in_segments(user):
    for output, options in ("a.mp4", {}), ("out", {"segment": "1h"}):
        with recorder.FrameRecorder(output, **options) as video:
            for beat in range(44):  # A still screen has a frame this often too.
                video.write(
                    card.picture(320, 180, min(beat // 2, 1)), beat * FORMATS["mp4"].heartbeat
                )
    video, (segment,) = Video("a.mp4"), Path("out").glob("*.mp4")
    _, second = (shot.time for shot in video.shots if shot.keyframe)
    assert 0 < second - video.time_of(1) <= 10
    assert sum(shot.keyframe for shot in Video(segment).shots) == 1
