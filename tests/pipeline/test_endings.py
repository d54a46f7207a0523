"""Recordings that end by themselves."""

import recorder
from rig.video import (
    Video,
    assert_ordinary,
)


def test_the_display_goes_away(stage):
    stage = stage()
    stage.start("a.mp4")
    stage.play([1, 2])
    stage.desktop.exit()
    ended = stage.ended()
    assert (ended.state, ended.reason) == ("failed", "display_lost")
    assert Video("a.mp4").numbers[:3] == [0, 1, 2]
    assert_ordinary("a.mp4")


def test_every_early_end_is_said(screen, user, caplog):
    wait = ["--", "sh", "-c", "until recorder status | grep -q stopped; do :; done"]
    done = user.run("record", "a.mkv", "--cfr", "--codec=ffv1", "--max-size=100k", *wait)
    assert "max_size" in done.stderr
    assert "duration" in user.run("record", "b.mp4", "--duration=0.1", *wait).stderr
    assert user.run("record", "c.mp4", "--duration=0.1").stderr == ""
    with recorder.record("d.mkv", cfr=True, codec="ffv1", max_size="100k") as video:
        video.wait()
    assert "ended early: it reached its max_size" in caplog.text
