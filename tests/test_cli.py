import os
import pty
import re
import signal
import stat
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import recorder
from rig import card
from rig.video import Video
from rig.waiting import read_until, until


def test_status_and_quit_never_start_a_daemon(user):
    for verb in ("status", "quit", "stop", "pause"):
        assert "no daemon" in user.error(verb, status=3)
    assert user.json("status", status=3)["error"]["kind"] == "no_daemon"
    assert user.json("status", "--wrong", status=2)["error"]["kind"] == "usage"
    assert not (user.sockets / "control").exists()


def test_status_loads_nothing_heavy(user):
    imports = user.error("status", status=3, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert re.search(r"\| +zmq$", imports, re.M)
    assert not re.search(r"\| +(av|numpy|OpenGL|xcffib|asyncio)$", imports, re.M)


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


def test_a_tilde_that_no_shell_expanded(screen, user):
    assert user.run("screenshot", "~/a.png").stdout == f"{user.home}/a.png\n"


def test_with_no_name_it_is_dated_and_never_collides(x11):
    names = [x11.client.start(file_mode="640").output for _ in range(3)]
    assert len(set(names)) == 3
    for name in names:
        assert re.fullmatch(rf"{x11.user.home}/Videos/Recordings/recording-[\d_-]+\.mp4", name)
        assert stat.S_IMODE(os.stat(name).st_mode) == 0o640
    assert re.search(
        r"/clips/recording-.*\.webm$", x11.start("clips/", "--container", "webm").output
    )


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


def test_a_jpeg_screenshot(screen, user):
    assert user.json("screenshot", "a.JPG")["width"] == 640
    image = Image.open("a.JPG")
    assert image.format == "JPEG"
    assert np.abs(card.read_patches(np.array(image)) - card.PATCHES).max() <= 3
    user.run("screenshot", "b.png", "--size", "321x201")
    assert Image.open("b.png").size == (321, 201)


def test_doctor(screen, user):
    checks = {check["name"]: check for check in user.json("doctor")}
    assert "libx264" in checks["encoders"]["detail"] and checks["display"]["verdict"] == "ok"
    user.write_config("fsp = 1")
    report = user.run("doctor", "--display", ":4000", status=1).stdout
    assert re.search("fail config .*'fps'", report) and re.search("fail display .*:4000", report)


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
    user.run(
        "record",
        *arguments,
        "--",
        "sh",
        "-c",
        f"({script}) ; s=$?; touch ran; exit $s",
        status=status,
    )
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


DRAW = f"""
import os, sys; sys.path.insert(0, {str(Path(__file__).parents[1])!r})
from rig.x11 import Painter
painter = Painter(os.environ["DISPLAY"]); painter.draw_card(5)
painter.core.SetCloseDownMode(1); painter.show(5)
"""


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


def test_the_client_s_other_verbs(screen, client):
    assert client.screenshot(Path("a.png"), region="10x20+0+0").height == 20
    assert client.sources().monitors[0].region == "640x360+0+0"
    assert {check.verdict for check in client.doctor()} - {"note"} == {"ok"}
    assert client.config()["settings"]["fps"]["value"] == 60
