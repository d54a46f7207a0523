"""What a monitoring system sees of a kiosk."""

import os
import signal
import time
from pathlib import Path

import numpy as np
import pytest

from recorder.outputs.series import parse_name
from rig.stage import Stage
from rig.waiting import until
from rig.wayland import Mouse, Sway


def test_a_frozen_display_is_reported_and_so_is_its_return(desktop, user, client):
    stage = Stage(desktop(), user, client)
    assert stage.start("a.mp4", "--name=lobby").display_responding is True
    events = client.events(timeout=20)
    assert user.run("check").stdout.startswith("OK lobby: recording")
    stage.desktop.process.send_signal(signal.SIGSTOP)
    try:
        assert next(events)["event"] == "display_frozen"
        assert stage.status().display_responding is False
        assert user.run("check", status=1).stdout == "FAIL lobby: the display does not answer\n"
    finally:
        stage.desktop.process.send_signal(signal.SIGCONT)
    assert next(events)["event"] == "display_back" and client.check()[0].ok


def test_last_change_follows_the_picture_and_not_the_frames(x11):
    x11.start("a.mp4")
    before = time.time()
    x11.play([1])
    changed = x11.status()
    assert changed.last_change >= before - 0.002
    x11.wait_for_frames(3)
    assert x11.status().last_change == changed.last_change and x11.status().frames > changed.frames
    assert "has not changed for" in x11.user.run("check", "--max-still=1s", status=1).stdout
    assert x11.user.json("check", "--max-still=1m")[0]["ok"]


@pytest.mark.parametrize("flags", ["--show-input", "--convert=gpu --size=50%", "--capture=texture"])
def test_the_pointer_and_captions_do_not_make_a_hung_kiosk_ok(x11, do, flags):
    first = x11.start("a.mp4", *flags.split()).last_change
    x11.run_for(1.1)
    do("mousemove 100 100 click 1")
    x11.client.mark()
    assert x11.status().last_change == first and not x11.client.check(max_still=1)[0].ok
    video = x11.stop()
    assert (video.last.luma != video.shots[0].luma).any()


def test_nor_does_a_pointer_that_the_compositor_draws(user, client, log_in, owned):
    sway = Stage(log_in(Sway()), user, client)
    mouse = owned(Mouse(sway.desktop.name, sway.desktop.size))
    mouse.move(300, 200)
    first = sway.start("a.mp4").last_change
    sway.run_for(1.1)
    mouse.move(400, 300)
    client.mark()
    assert sway.status().last_change == first and not client.check(max_still=1)[0].ok
    # With nobody at the mouse, a change of the same size is the screen's own.
    sway.run_for(1.1)
    with sway.desktop.painter.at_once():
        sway.desktop.painter.put(np.full((8, 8, 3), 200, np.uint8), 500, 100)
    until(lambda: sway.status().last_change > first)
    video = sway.stop()
    assert (video.last.luma[300:320, 400:420] != video.shots[0].luma[300:320, 400:420]).any()


def test_oldest_footage_follows_retention(x11):
    asked = time.time()
    first = x11.start("out", "--segment=1", "--keep-size=20k", "--name=kiosk").oldest_footage
    assert asked - 1 <= first <= time.time()  # A segment's name counts whole seconds.
    until(lambda: x11.status().oldest_footage > first)
    x11.client.pause()
    until(
        lambda: parse_name(min(Path("out").glob("*.mp4")).name).stamp == x11.status().oldest_footage
    )
    assert "FAIL kiosk: paused" in x11.user.run("check", status=1).stdout


@pytest.mark.own_daemon
def test_a_failed_or_unknown_recording_is_no_success(x11):
    user = x11.user
    user.run("check", status=3)
    x11.start("a.mp4", "--name=good")
    os.kill(x11.start("b.mp4", "--name=bad").pid, signal.SIGKILL)
    x11.ended("bad")
    lines = sorted(user.run("check", status=1).stdout.splitlines())
    assert [line.split(":")[0] for line in lines] == ["FAIL bad", "OK good"]
    assert "SIGKILL" in lines[0]
    for verb in ("check", "status"):
        for name, status in (("good", 0), ("bad", 1), ("absent", 1)):
            user.run(verb, "--name", name, status=status)
    user.run("stop", "--name=bad", status=1)
    user.run("check")
    user.run("stop")
    user.run("status", "--name=good")
    user.run("check", "--name=good", status=1)
    assert "nothing is being recorded" in user.run("check", status=1).stdout
