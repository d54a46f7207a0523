"""From a key to a bug report: the outline, the countdown, `--fit` and `--copy`."""

import os
import subprocess
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pytest
from PIL import Image

import recorder
from rig.footage import counting, write_footage
from rig.stage import Stage
from rig.video import Video, chapters, index_rows
from rig.waiting import until
from rig.wayland import Sway
from rig.x11 import Xvfb

RED, YELLOW = (0xE0, 0x20, 0x20), (0xF0, 0xB0, 0)


@pytest.fixture(params=["x11", "wlroots"])
def seat(request, log_in, user, client):
    """A desktop of its own, so that the clipboard's process ends with it."""

    return Stage(log_in(Xvfb() if request.param == "x11" else Sway()), user, client)


def pasted(type):
    command = ["xclip", "-selection", "clipboard", "-out", "-target", type]
    if "WAYLAND_DISPLAY" in os.environ:
        command = ["wl-paste", "--no-newline", "--type", type]
    return subprocess.run(command, capture_output=True, timeout=20).stdout


def copied_file():
    return unquote(pasted("text/uri-list").decode()).removeprefix("file://").removesuffix("\r\n")


def draw_noise(stage, count):
    chance = np.random.default_rng(0)
    for _ in range(count):
        with stage.change(), stage.desktop.painter.at_once():
            stage.desktop.painter.put(chance.integers(0, 256, (200, 300, 3), np.uint8), 300, 150)


def test_one_key_starts_and_the_same_leaves_a_small_file_on_the_clipboard(seat, user):
    command = "toggle", "my bug.mp4", "--fit=60k", "--copy", "--index"
    assert user.run(*command).stdout == ""
    draw_noise(seat, 4)
    seat.client.mark("here")
    seat.play([1])
    done = user.run(*command)
    small, full = user.home / "my bug.mp4", user.home / "my bug-full.mp4"
    assert done.stdout == f"{small}\n" and f"the full recording is {full}" in done.stderr
    assert small.stat().st_size <= 60_000 < full.stat().st_size
    until(lambda: copied_file() == str(small))
    for path in (small, full):
        assert Video(path).numbers[-1] == 1 and chapters(path)[0][0] == "here"
        assert index_rows(path, "mark") and path.stat().st_mode & 0o777 == 0o600


def test_a_save_a_clip_and_a_screenshot_are_copied_too(seat, user):
    seat.start("--replay=1m", "--fit=60k")
    draw_noise(seat, 3)
    assert user.json("save", "a.mp4", "--copy")["bytes"] <= 60_000 and Path("a-full.mp4").exists()
    until(lambda: copied_file() == f"{user.home}/a.mp4")
    assert user.json("save", "whole.mp4", "--no-fit")["bytes"] > 60_000
    user.run("clip", "a.mp4", "b.gif", "--copy")
    until(lambda: copied_file() == f"{user.home}/b.gif")
    user.run("screenshot", "c.png", "--copy")
    until(lambda: pasted("image/png") == Path("c.png").read_bytes())


def test_a_file_that_fits_is_left_alone_and_one_that_cannot_is_kept(x11, user):
    x11.record("a.mp4", "--fit=10M", "--duration=0.2")
    assert [*Path().glob("a*")] == [Path("a.mp4")]
    x11.start("b.mp4", "--fit=10k")
    for _ in range(70):
        x11.client.mark("x" * 250)
    assert "it was not made smaller" in user.error("stop")
    assert [*Path().glob("b*")] == [Path("b.mp4")] and len(chapters("b.mp4")) == 70
    assert "needs one file" in user.error("start", "kiosk", "--segment=1m", "--copy", status=2)


def test_the_stopping_press_says_which_flags_come_too_late(x11, user):
    user.run("toggle", "a.mp4")
    assert "--copy was ignored" in user.run("toggle", "--copy").stderr


def test_a_missing_clipboard_tool_is_named_before_the_start(screen, user):
    write_footage("a.mp4", counting([1]), 1)
    for command in (("record", "b.mp4"), ("clip", "a.mp4", "b.mp4")):
        assert "apt install xclip" in user.error(*command, "--copy", env={"PATH": "/nowhere"})
        assert not Path("b.mp4").exists()


def outline_colour():
    """Looks at all four sides of the region 200x100+300+200."""
    screen = recorder.grab(cursor=False)
    sides = {tuple(screen[y, x]) for x, y in ((400, 195), (400, 304), (295, 250), (504, 250))}
    return sides.pop() if len(sides) == 1 else None


def test_a_picked_region_is_outlined_and_the_video_has_none_of_it(seat, user):
    plain = recorder.grab(cursor=False)
    for tool, answer in (("slop", "0 300 200 200 100"), ("slurp", "300,200 200x100")):
        (path := user.home / tool).write_text(f"#!/bin/sh\necho {answer}")
        path.chmod(0o755)
    env = {"PATH": f"{user.home}:{user.env['PATH']}"}
    recording = user.spawn(
        "record", "a.mkv", "--codec=ffv1", "--select", "--delay=2s", "--no-cursor", env=env
    )
    until(lambda: outline_colour() == YELLOW and tuple(recorder.grab()[200, 365]) == (32, 32, 32))
    until(lambda: outline_colour() == RED)
    recording.terminate()
    assert "the delay: 1 s\nrecorder: the recording has begun" in recording.communicate()[1]
    for time in (0, Video("a.mkv").duration):
        assert np.array_equal(recorder.frame_at("a.mkv", time), plain[200:300, 300:500])
    until(lambda: outline_colour() not in (RED, YELLOW))


def test_the_countdown_has_left_the_screen_before_the_first_picture(seat, user):
    plain = recorder.grab(cursor=False)
    taking = user.spawn("screenshot", "a.png", "--delay=2s", "--no-cursor")
    until(lambda: (recorder.grab()[124:236, 280:360] == YELLOW).all(axis=2).sum() > 1000)
    assert taking.wait() == 0 and np.array_equal(
        np.array(Image.open("a.png").convert("RGB")), plain
    )
    seat.record("b.mkv", "--codec=ffv1", "--delay=1s", "--no-cursor", "--duration=0.1")
    assert np.array_equal(recorder.frame_at("b.mkv", 0), plain)
