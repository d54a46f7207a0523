"""`recorder.record`, which needs no daemon."""

from pathlib import Path

import pytest

import recorder
from rig.video import Video
from rig.x11 import DRAW


def test_record_from_a_script_with_no_main_guard(user):
    Path("script.py").write_text(
        "import recorder, subprocess, sys\nprint('once')\n"
        "with recorder.record('a.mp4', virtual=(400, 300), fps=30) as video:\n"
        f"    subprocess.run([sys.executable, '-c', {DRAW!r}], env=video.env, check=True)\n"
    )
    assert user.python("script.py") == "once\n"
    assert Video("a.mp4").last.number == 5


def test_record_keeps_the_file_when_the_block_raises(screen):
    with pytest.raises(KeyError), recorder.record(Path("a.mp4")) as video:
        assert (video.pause().state, video.resume().state) == ("paused", "recording")
        screen.show(1)
        raise KeyError
    assert Video(video.output).numbers == [0, 1]
    with pytest.raises(FileExistsError):
        recorder.record("a.mp4")
    with pytest.raises(ValueError, match="'region'"):
        recorder.record("b.mp4", regoin="1x1+0+0")


def test_record_reports_a_failure_at_the_end_of_the_block(screen):
    with pytest.raises(recorder.CaptureError, match=r"a\.mp4"), recorder.record("a.mp4") as video:
        screen.exit()
        assert video.wait(20)


def test_a_replay_in_python_can_be_saved_after_its_end(screen):
    with recorder.record(replay="1m", duration=0.3) as replay:
        replay.wait()
        assert Video(replay.save("a.mp4").output).numbers == [0]
    with pytest.raises(recorder.StateError, match="is gone"):
        replay.save("b.mp4")
