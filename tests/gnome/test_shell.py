"""GNOME Shell itself, with its own portal, dialog and lock screen."""

import itertools
import threading

import numpy as np
import pytest

from rig import card
from rig.gnome_shell import GnomeShell
from rig.stage import Stage
from rig.video import Video
from rig.waiting import paced, until

TWO = (800, 600), (640, 480)
SECRET = (250, 10, 120)
FIRST, SECOND = (0.35, 0.6), (0.7, 0.6)  # in the dialog


@pytest.fixture
def shell(log_in, user, client):
    return lambda *monitors: Stage(log_in(GnomeShell(*monitors)), user, client)


def start(stage, *arguments, picks=()):
    starting = stage.user.spawn("start", *arguments)
    stage.desktop.agree(picks)
    assert starting.wait(30) == 0, starting.stderr.read()


def is_suspended(stage):
    return any("suspended" in note for note in stage.status().notes)


def shown(path, wanted):
    return [number for number in dict.fromkeys(Video(path).numbers) if number in wanted]


def test_two_monitors_start_every_time(shell):
    stage = shell(TWO)
    start(stage, "a.mp4", picks=[FIRST, SECOND])
    assert stage.client.stop().width == 1440
    for number in range(5):
        assert stage.start(f"{number}.mp4").width == 1440
        stage.client.stop()


def test_every_change_is_kept_while_the_other_monitor_animates(shell, owned):
    def animate():
        for number in paced(
            itertools.takewhile(lambda _: not done.is_set(), itertools.count()), 30
        ):
            other.show(number % 1000)

    stage, done = shell(TWO), threading.Event()
    start(stage, "a.mp4", "--monitor=Meta-0", picks=[FIRST])
    other = owned(stage.desktop.painter_on("Meta-1", TWO[1]))
    (animation := threading.Thread(target=animate)).start()
    for number in paced(range(1, 31), 4):
        stage.desktop.show(number)
    done.set()
    animation.join()
    stage.client.stop()
    assert shown("a.mp4", range(1, 31)) == list(range(1, 31))


@pytest.mark.own_daemon
def test_a_login_replay_outlasts_a_lock_and_ends_only_when_sharing_is_stopped(shell):
    stage = shell()
    stage.user.write_config('[recordings.replay]\nreplay = "5m"\n')
    stage.user.start_daemon()
    stage.desktop.agree()
    until(lambda: stage.status().state == "recording")
    stage.play([1, 2])
    stage.desktop.lock()
    until(lambda: is_suspended(stage))
    stage.desktop.unlock()
    until(lambda: not is_suspended(stage))
    stage.run_for(1)
    stage.play([3, 4])
    assert shown(stage.client.save("a.mp4").output, range(1, 5)) == [1, 2, 3, 4]
    stage.desktop.stop_sharing()
    assert stage.ended().reason == "share_ended" and not stage.client.status().recordings


def test_a_start_while_locked_waits_and_keeps_the_consent(shell):
    stage = shell()
    start(stage, "a.mp4")
    stage.client.stop()
    stage.desktop.lock()
    until(lambda: stage.desktop.evaluate("Main.screenShield.active"))
    starting = stage.user.spawn("start", "b.mp4")
    assert "unlocked" in starting.stderr.readline()
    stage.desktop.unlock()
    assert starting.wait(30) == 0


def test_it_goes_on_after_its_monitor_has_moved_and_so_does_its_mask(shell):
    stage = shell(TWO)
    start(stage, "a.mp4", "--monitor=Meta-0", "--mask=100x100+300+300", picks=[FIRST])
    stage.play([1])
    events = stage.client.events(20)
    stage.desktop.arrange({"Meta-1": (0, 0), "Meta-0": (640, 0)})
    assert "share_back" in (event["event"] for event in events)
    stage.run_for(1)
    stage.play([2])
    video = stage.stop()
    expected = card.picture(*TWO[0], 2)[500:]  # The shell's top bar is back over the counter.
    assert abs(video.last.rgb[500:] - expected).max() < 60
    assert all(shot.rgb[304:396, 304:396].max() < 8 for shot in video.shots)


def test_a_mask_stays_on_its_logical_place_when_the_scale_changes(shell):
    def has_the_secret(shot):
        return (np.abs(shot.rgb - SECRET).max(axis=2) < 30).sum() > 20

    stage = shell([(1600, 1200)])
    stage.desktop.put_square(300, 300, 100, SECRET)
    start(stage, "plain.mp4")
    assert has_the_secret(stage.stop().last)
    stage.start("a.mp4", "--mask=100x100+300+300")
    stage.desktop.arrange({"Meta-0": (0, 0)}, scale=2.0)
    stage.run_for(3)
    assert stage.status().state == "recording"
    assert not any(map(has_the_secret, stage.stop().shots))
