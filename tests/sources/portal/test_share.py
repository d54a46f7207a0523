"""What is particular to the portal."""

import os
from contextlib import closing

import numpy as np
import pytest

import recorder
from recorder.sources.portal.share import Share
from recorder.sources.portal.stream import Stream
from rig import card
from rig.portal import Gnome
from rig.stage import Stage
from rig.video import Video
from rig.waiting import until
from rig.wayland import WaylandPainter


@pytest.fixture
def gnome(log_in):
    return log_in(Gnome())


def test_consent_is_asked_once_and_the_token_is_private(gnome, user):
    for name in "abc":
        user.run("record", f"{name}.mp4", "--duration", "0.1")
    assert "consent once" in user.run("doctor").stdout
    (token,) = (user.home / ".local/state/recorder").iterdir()
    assert gnome.dialog.times_asked == 1 and token.stat().st_mode & 0o777 == 0o600
    token.write_text("not a token")
    user.run("record", "d.mp4", "--duration", "0.1", status=None)
    user.run("record", "e.mp4", "--duration", "0.1")
    assert gnome.dialog.times_asked == 2


def test_while_the_dialog_is_open(gnome, user, client):
    gnome.dialog.answered.clear()
    starting = user.spawn("start", "a.mp4")
    assert "waiting for your consent" in starting.stderr.readline()
    (status,) = client.status().recordings
    assert status.state == "starting" and "dialog" in status.waiting_for
    assert "still waits" in user.error("pause")
    user.run("stop")
    assert "stopped before" in starting.communicate()[1] and not os.path.exists("a.mp4")
    starting = user.spawn("start", "a.mp4")
    starting.stderr.readline()
    gnome.dialog.answered.set()
    assert starting.wait() == 0 and Video(client.stop().output).numbers == [0]


@pytest.mark.parametrize(("answer", "words"), [(1, "was refused"), (2, "could not share")])
def test_a_refusal_and_a_failure(gnome, user, answer, words):
    gnome.dialog.answer = answer
    assert words in user.error("start", "a.mp4") and not os.path.exists("a.mp4")


def test_a_missing_portal_and_a_missing_library(log_in, user):
    log_in(Gnome(portal=False))
    assert "no ScreenCast portal" in user.error("start", "a.mp4")
    (user.home / "libpipewire-0.3.so.0").write_text("not a library")
    found = user.run("doctor", status=1, env={"LD_LIBRARY_PATH": str(user.home)}).stdout
    assert "apt install pipewire" in found and "install xdg-desktop-portal" in found


@pytest.mark.parametrize("stops_stream", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_the_desktop_ends_the_share(gnome, user, client, stops_stream):
    stage = Stage(gnome, user, client)
    stage.start("a.mp4")
    stage.play([1])
    gnome.dialog.end_sharing(stops_stream)
    assert (stage.ended().state, stage.ended().reason) == ("stopped", "share_ended")
    assert Video("a.mp4").numbers == [0, 1]


@pytest.mark.real_time
def test_the_portal_with_two_monitors(log_in, user, owned):
    gnome = log_in(Gnome(more_monitors=[(400, 200)]))
    owned(WaylandPainter(gnome.name, (400, 200), "Meta-1")).draw_card(2)
    assert "another monitor" in user.error("screenshot", "--monitor", "Meta-1")
    gnome.dialog.monitors = ["Meta-1"]
    second = user.screenshot("--monitor", "Meta-1", "--no-cursor")
    assert (second == card.picture(400, 200, 2)).all()
    gnome.dialog.monitors = ["Meta-0", "Meta-1"]
    both = user.screenshot("--no-cursor")
    assert (both[:, :640] == card.picture(640, 360)).all()
    assert (both[:200, 640:] == card.picture(400, 200, 2)).all()


def test_a_window_through_the_portal(gnome, user, client):
    gnome.move_pointer(639, 0)
    stage = Stage(gnome, user, client)
    stage.start("a.mp4", "--window", "my editor")
    for number in (1, 2):
        taken_at = stage.status().last_change
        # mutter loses a window's frames when it is busy, so it is given the picture again.
        until(
            lambda n=number, at=taken_at: gnome.show(n) or stage.status().last_change != at,
            interval=0.1,
        )
    assert [session.options["types"] for session in gnome.dialog.sessions.values()] == [2]
    assert stage.stop().numbers == [0, 1, 2]


def test_the_pointer_comes_as_metadata(gnome):
    gnome.move_pointer(100, 200)
    gnome.painter.set_cursor()
    with closing(recorder.frames(duration=20)) as frames:
        for x in (300, 500):
            gnome.move_pointer(x, 200)
            for frame in frames:
                drawn = np.argwhere((frame.rgb != card.picture(640, 360)).any(axis=2))
                if len(drawn) and drawn[0].tolist() == [200 - 3, x - 2]:
                    break
            assert len(drawn) == 64 and (frame.rgb[200, x] == (255, 128, 0)).all()


@pytest.mark.parametrize("second", [(400, 200), (640, 360)], ids=["unlike", "alike"])
@pytest.mark.real_time
def test_a_portal_that_does_not_say_where_a_monitor_is(log_in, user, owned, second):
    gnome = log_in(Gnome(more_monitors=[second]))
    gnome.dialog.monitors, gnome.dialog.tells_places = ["Meta-1"], False
    owned(WaylandPainter(gnome.name, second, "Meta-1")).draw_card(2)
    assert user.screenshot("--monitor", "Meta-1").shape[1] == second[0]
    if second == (640, 360):
        assert "does not say where" in user.error("screenshot", "--mask", "100x100+640+0")
    else:
        masked = user.screenshot("--mask", "300x150+640+0")
        assert masked.any() and not masked[:150, :300].any()


def test_a_first_picture_that_is_lost_is_asked_for_again(gnome, monkeypatch):
    read, restart = Stream._read_picture, Share._restart

    def restart_and_deliver(*arguments):
        monkeypatch.setattr(Stream, "_read_picture", read)
        restart(*arguments)

    monkeypatch.setattr(Stream, "_read_picture", lambda *_: None)
    monkeypatch.setattr(Share, "_restart", restart_and_deliver)
    (frame,) = recorder.frames(cursor=False, duration=0.2)
    assert (frame.rgb == card.picture(640, 360)).all()


def test_a_stored_mask_refuses_a_window_whose_place_is_unknown(gnome, user):
    user.write_config("mask = '100x100+0+0'")
    assert "where a window is" in user.error("start", "--window=editor", status=2)
    assert gnome.dialog.times_asked == 0


def test_dmabufs_that_the_desktop_lacks_fall_back_with_a_warning(gnome, user, client):
    stage = Stage(gnome, user, client)
    started = stage.start("a.mp4", "--capture=dmabuf")
    assert started.capture == "memory" and any("dma-buf" in note for note in started.notes)
    stage.play([1, 2])
    assert stage.stop().numbers == [0, 1, 2]
