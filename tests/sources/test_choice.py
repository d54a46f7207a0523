"""Waiting for a display, and `--delay`."""

import os
import signal

from PIL import Image

from rig.video import Video
from rig.x11 import Xvfb


def test_waiting_for_a_display(user, owned):
    with Xvfb.reserved() as display:
        assert "cannot open" in user.error("record", "a.mp4", "--display", display, "--wait=0.2")
        cancelled = user.spawn("record", "b.mp4", "--display", display, "--wait", "1m")
        assert "waiting for the display" in cancelled.stderr.readline()
        cancelled.terminate()
        assert cancelled.wait(5) == 1
        process = user.spawn("record", "a.mp4", "--display", display, "--wait=1m", "--duration=1")
        process.stderr.readline()
        owned(Xvfb(arguments=[display]))
        assert process.wait() == 0
    assert Video("a.mp4").duration == 1 and not os.path.exists("b.mp4")


def test_a_delay_counts_down_and_what_came_in_it_is_not_recorded(screen, user):
    process = user.spawn("record", "a.mp4", "--delay=2s", "--duration=0.2", "--size=50%")
    assert "2 s" in process.stderr.readline()
    process.send_signal(signal.SIGSTOP)  # The delay cannot end before the picture has changed.
    screen.show(1)
    process.send_signal(signal.SIGCONT)
    assert "1 s" in process.stderr.readline() and process.wait() == 0
    user.run("clip", "a.mp4", "b.mp4", "--size=360p")
    assert (Video("a.mp4").size, Video("b.mp4").numbers) == ((320, 180), [1])
    assert Image.open(user.run("screenshot", "--size", "90P").stdout.strip()).size == (160, 90)
    assert "720p" in user.error("screenshot", "--size", "big", status=2)
