"""`start`, `stop` and `toggle`, and the files that they name."""

import os
import re
import stat
from pathlib import Path

import pytest

from rig.video import Video


@pytest.mark.parametrize(
    "name",
    [
        *("12:30 take.mp4", "pipe:1.mp4", "rtmp://host/a.mp4", "100%d %s.mp4", 'it\'s "so".mp4'),
        *("-dash.mp4", "記録 запись.mp4", "~", "~me.mp4", "A.MP4", "new/sub/a.mkv", " a.mp4"),
        *("line\nbreak.mp4", "latin-\udce9.mp4", "x" * 251 + ".mp4", "$(id).mp4"),
    ],
    ids=lambda name: ascii(name[:20]),
)
def test_any_file_name_is_exactly_that_file(x11, user, name):
    assert user.json("start", "--duration", "0.1", "--", name)["output"] == f"{user.home}/{name}"
    assert x11.ended().output == f"{user.home}/{name}"
    assert Video(name).numbers == [0]
    assert stat.S_IMODE(os.stat(name).st_mode) == 0o600


def test_with_no_name_it_is_dated_and_never_collides(x11):
    names = [x11.client.start(file_mode="640").output for _ in range(3)]
    assert len(set(names)) == 3
    for name in names:
        assert re.fullmatch(rf"{x11.user.home}/Videos/Recordings/recording-[\d_-]+\.mp4", name)
        assert stat.S_IMODE(os.stat(name).st_mode) == 0o640
    in_folder = x11.start("clips/", "--container", "webm").output
    assert re.search(r"/clips/recording-.*\.webm$", in_folder)


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["--region", ""], 2, "empty"),
        (["--region", "100x100+600+0"], 2, "not inside"),
        (["--monitor", "HDMI-9"], 2, "there are: 1 (screen)"),
        (["--monitor", "0"], 2, "no monitor"),
        (["--monitor", "1", "--region", "9x9+0+0"], 2, "only one"),
        (["--display", ":4000"], 1, "cannot open display"),
        (["--codec", "ffv1"], 2, ".mkv"),
        (["--encoder", "h264_vaapi"], 1, "h264_vaapi"),
        (["--size", "2x2", "--codec", "hevc"], 1, "cannot encode 2x2"),
        (["--size", "1920x1080", "--max-size", "10k"], 1, "too small"),
    ],
)
def test_a_failed_start_leaves_no_file_and_spares_the_old_one(x11, user, arguments, status, words):
    Path("old.mp4").write_text("precious")
    assert words in user.error("start", "new.mp4", *arguments, status=status)
    assert words in user.error("start", "old.mp4", "--overwrite", *arguments, status=status)
    assert sorted(os.listdir()) == ["old.mp4", "run"]
    assert Path("old.mp4").read_text() == "precious"
    assert x11.client.status().recordings == []


def test_files_are_replaced_only_when_asked(x11):
    user = x11.user
    Path("a.mp4").write_text("precious")
    os.symlink("absent", "dangling.mp4")
    os.mknod("socket.mp4", stat.S_IFSOCK)
    assert "--overwrite" in user.error("start", "a.mp4")
    assert "--overwrite" in user.error("start", "dangling.mp4")
    assert "not an ordinary file" in user.error("start", "socket.mp4", "--overwrite")
    assert "Not a directory" in user.error("start", "a.mp4/b.mp4")
    assert ".mp4" in user.error("start", "a.avi", status=2)
    assert "empty" in user.error("start", "", status=2)
    assert Path("a.mp4").read_text() == "precious"
    x11.start("a.mp4", "--overwrite")
    assert x11.stop().numbers == [0]


def test_discard(x11):
    x11.start("a.mp4")
    assert x11.user.run("stop", "--discard").stdout == "" and not os.path.exists("a.mp4")


def test_toggle_touches_only_its_own(x11):
    x11.start("other.mp4", "--name", "other")
    assert "running already" in x11.user.error("start", "--name", "other")
    assert x11.user.json("toggle", "t.mp4")["state"] == "recording"
    assert x11.user.json("toggle", "t.mp4")["state"] == "stopped"
    assert (x11.status().name, Video("t.mp4").numbers) == ("other", [0])
