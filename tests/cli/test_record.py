"""`recorder record`, with and without a COMMAND."""

import os
import pty
import re
import signal
from pathlib import Path

import pytest

from rig.video import Video, probe
from rig.waiting import read_until, until
from rig.x11 import DRAW, Painter


@pytest.mark.parametrize(
    ("arguments", "script", "status"),
    [
        (["a.mp4"], "exit 0", 0),
        (["a.mp4"], "exit 7", 7),
        (["a.mp4"], "kill -9 $$", 137),
        (["a.mp4", "--duration", "0.1"], "sleep 0.6", 0),
        (["a.mp4", "--display", ":4000"], "exit 0", 125),
        (["a.mp4", "--display", ":4000"], "exit 7", 7),
    ],
)
def test_the_command_runs_to_its_end_and_gives_the_status(screen, user, arguments, script, status):
    command = ["sh", "-c", f"({script}) ; s=$?; touch ran; exit $s"]
    user.run("record", *arguments, "--", *command, status=status)
    assert os.path.exists("ran") == (status != 137)
    assert os.path.exists("a.mp4") == ("--display" not in arguments)


def test_the_command_s_first_word_is_not_the_output(screen, user):
    assert "/Recordings/" in user.json("record", "--", "echo", "not JSON")["output"]
    assert "cannot run" in user.error("record", "--", "no-such-program", status=127)


def test_sigterm_reaches_the_command(screen, user):
    process = user.spawn("record", "a.mp4", "--", "sh", "-c", "touch ready; exec sleep 100")
    until(Path("ready").exists)
    process.terminate()
    assert process.wait(10) == 128 + signal.SIGTERM
    assert Video("a.mp4").numbers == [0]


def test_virtual_records_the_command_s_own_display(screen, user):
    user.run("record", "a.mp4", "--virtual", "400x300", "--", "python", "-c", DRAW)
    video = Video("a.mp4")
    assert (video.size, video.last.number) == ((400, 300), 5)


def test_a_terminal_gets_a_live_line_and_then_the_path(screen, user):
    ours, theirs = pty.openpty()
    process = user.spawn("record", "a.mp4", stdout=theirs, stderr=theirs)
    shown = read_until(ours, "Ctrl-C stops")
    process.terminate()
    assert process.wait(20) == 0
    shown += read_until(ours, "a.mp4\r\n")
    os.close(ours), os.close(theirs)
    assert re.search(r"\r● 0:00:\d\d  \S+\.mp4  :\d+  [\d.]+ MB.*Ctrl-C stops", shown)
    assert shown.endswith(f"{user.home}/a.mp4\r\n")


@pytest.mark.parametrize(
    "launcher", ["{}", "(setsid {} &); while ! test -e done; do sleep 0.1; done"]
)
def test_only_a_window_of_the_command_is_taken(screen, user, owned, launcher):
    mail = owned(Painter(screen.name, (0, 0, 333, 222), title="gears"))
    until(mail.is_shown)
    inner = "xterm -title 'my gears' -geometry 20x4 -e sh -c 'recorder mark; touch done'"
    done = user.run("record", "a.mp4", "--window=gears", "--", "sh", "-c", launcher.format(inner))
    assert "'my gears'" in done.stderr and "ended early" not in done.stderr
    assert Video("a.mp4").size[0] < 200 and probe("a.mp4")["chapters"]
    said = user.error("record", "b.mp4", "--window=gears", "--", "true", status=125)
    assert "opened no window" in said
    assert "'gears'" in user.run("record", "c.mp4", f"--window={mail.window}", "--", "true").stderr
    assert not os.path.exists("b.mp4") and Video("c.mp4").size == (334, 222)


@pytest.mark.parametrize("flags", [[], ["--duration=0.05", "--index"]], ids=["running", "ended"])
def test_keep_failed(screen, user, flags):
    record = ("record", "a.mp4", "--keep=failed", *flags, "--")
    assert user.run(*record, "sh", "-c", "sleep 0.5").stdout == "" and os.listdir() == ["run"]
    user.run(*record, "sh", "-c", "exit 7", status=7)
    assert Video("a.mp4").numbers == [0]
    assert "needs a COMMAND" in user.error("record", "--keep=failed", status=2)


def test_the_live_line_fits_and_says_what_matters(screen, user):
    ours, theirs = pty.openpty()
    user.spawn("record", f"{'long-' * 30}name.mp4", stderr=theirs)
    lines = [one for one in read_until(ours, "Ctrl-C stops").split("\r") if "Ctrl-C" in one]
    assert all(len(line.removesuffix("\x1b[K")) < 80 for line in lines)
    assert all(part in lines[-1] for part in ("name.mp4", screen.name, "Ctrl-C"))
