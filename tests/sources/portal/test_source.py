"""A screen share across a lock."""

from functools import partial
from pathlib import Path

import pytest

import recorder
from rig.bus import Service
from rig.portal import Gnome
from rig.stage import Stage
from rig.video import Video, numbers_so_far
from rig.waiting import until


def test_a_share_goes_on_after_a_lock_but_not_after_the_users_stop(log_in, owned, user, client):
    def is_suspended():
        return any("suspended" in warning for warning in stage.status().notes)

    stage, is_locked = Stage(gnome := log_in(Gnome()), user, client), True
    address = gnome.env["DBUS_SESSION_BUS_ADDRESS"]
    owned(Service(address, "org.gnome.ScreenSaver", GetActive=lambda: ("b", is_locked)))
    starting = user.spawn("start", "a.mp4", "--index")
    assert "unlocked" in starting.stderr.readline() and not gnome.dialog.times_asked
    is_locked = False
    assert starting.wait() == 0
    stage.play([1])
    is_locked = True
    gnome.dialog.end_sharing()
    until(is_suspended)
    assert "suspended" in user.run("check", status=1).stdout
    client.pause()
    client.resume()
    gnome.show(2)
    is_locked = False
    until(lambda: not is_suspended())
    until(lambda: 2 in numbers_so_far("a.mp4"), interval=0.2)
    stage.play([3])
    assert client.check()[0].ok
    gnome.dialog.end_sharing()
    assert stage.ended().reason == "share_ended" and gnome.dialog.times_asked == 1
    assert Video("a.mp4").numbers == [0, 1, 2, 3]
    assert Path("a.mp4.jsonl").read_text().count('"resume"') == 1


@pytest.mark.real_time
@pytest.mark.parametrize(
    "look",
    [recorder.grab, pytest.param(partial(recorder.wait_still, timeout=1), marks=pytest.mark.slow)],
)
def test_a_suspended_share_gives_no_old_picture(log_in, owned, look):
    gnome, is_locked = log_in(Gnome()), False
    address = gnome.env["DBUS_SESSION_BUS_ADDRESS"]
    owned(Service(address, "org.gnome.ScreenSaver", GetActive=lambda: ("b", is_locked)))
    recorder.grab()
    is_locked = True
    gnome.dialog.end_sharing()

    def is_refused():
        try:
            look()
        except (recorder.CaptureError, recorder.DeadlineError) as error:
            return "suspended" in str(error)
        return False

    until(is_refused)  # The news takes a moment to reach us.
