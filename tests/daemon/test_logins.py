"""The recordings that the config file names."""

import os
import signal
from pathlib import Path

import numpy as np
import pytest

from rig.logins import crash, log_in_with, state_of
from rig.sound import Sound
from rig.stage import Stage
from rig.user import family
from rig.video import Video
from rig.waiting import paced, until
from rig.x11 import Xvfb

pytestmark = pytest.mark.own_daemon  # A daemon reads its login recordings when it starts.


def test_a_login_recording_waits_for_its_display_and_outlasts_it(user, client, owned):
    with Xvfb.reserved() as display:
        user.write_config(f'[recordings.kiosk]\noutput = "~/k.mp4"\ndisplay = "{display}"\n')
        user.start_daemon()
        until(lambda: "cannot open display" in user.run("status").stdout)
        for number, ending in enumerate(["display_lost", "crashed", "stop"]):
            if ending != "stop":
                screen = owned(Xvfb(arguments=[display]))
            screen.show(number + 1)
            until(lambda: state_of(client, "kiosk") == ["recording"])
            client.mark(name="kiosk")
            Stage(screen, user, client).wait_for_frames(2)
            if ending == "crashed":
                os.kill(client.status().recordings[0].pid, signal.SIGKILL)
            else:
                {"display_lost": screen.exit, "stop": lambda: client.stop("kiosk")}[ending]()
            until(lambda number=number: len(client.status().ended) > number)
            assert client.status().ended[-1].reason == ending
    assert [Video(f"k{n}.mp4").last.number for n in ("", "_2", "_3")] == [1, 2, 3]
    until(lambda: not client.status().recordings)


def test_a_login_recording_comes_back_after_a_full_disk(screen, user, client, mount):
    disk = mount("-t", "tmpfs", "-o", "size=100k", "tmpfs")
    user.write_config(f'[recordings.kiosk]\noutput = "{disk}"\nsegment = 1\n')
    user.start_daemon()
    until(lambda: state_of(client, "kiosk") == ["recording"])
    with open(disk / "filler", "wb", buffering=0) as filler:
        filler.write(bytes(100_000))
    until(lambda: client.status().ended)
    assert client.status().ended[0].reason == "disk_full"
    (disk / "filler").unlink()
    until(lambda: state_of(client, "kiosk") == ["recording"])


def test_under_systemd_the_session_comes_from_the_user_manager(user, client, owned):
    screen = owned(Xvfb())
    fake = user.home / "systemctl"
    fake.write_text(f"#!/bin/sh\necho LANG=C; echo DISPLAY={screen.name}\n")
    fake.chmod(0o755)
    user.write_config("[recordings.replay]\nreplay = '1m'\n")
    user.run("daemon", "--detach", env={"INVOCATION_ID": "1", "PATH": str(user.home)})
    until(lambda: state_of(client, "replay") == ["recording"])
    assert Video(user.run("save").stdout.strip()).numbers == [0]


def test_a_waiting_login_recording_can_be_stopped(user, client):
    user.write_config("[recordings.kiosk]\n")
    user.start_daemon()
    until(lambda: client.status().recordings[0].reason == "no_display")
    assert client.stop("kiosk").name == "kiosk"
    until(lambda: not client.status().recordings)


def test_a_wrong_table_is_named(user):
    user.write_config("[recordings.kiosk]\nsegmnt = 1\n")
    message = user.error("daemon", status=2)
    assert "[recordings.kiosk]" in message and "'segment'" in message
    user.write_config("[recordings.kiosk]\nkeep_size = '1G'\n")
    assert "add --segment" in user.error("daemon", status=2)
    assert "add --segment" in user.run("doctor", status=1).stdout


def test_start_by_name_takes_the_tables_settings(screen, user, client):
    user.write_config("size = '64x64'\n[recordings.kiosk]\noutput = 'k.mp4'\nsize = '32x32'")
    user.start_daemon()
    until(lambda: state_of(client, "kiosk") == ["recording"])
    client.stop("kiosk")
    started = client.start(name="kiosk")
    assert (started.output, started.width) == (str(user.home / "k_2.mp4"), 32)


@pytest.mark.parametrize(
    ("table", "second"),
    [
        ("output = 'shots'\nsequence = true\noverwrite = true", "shots_2"),
        ("output = 'live.m3u8'", "live.m3u8"),
        ("output = 'k.mp4'\nindex = true", "k_2.mp4"),
    ],
)
def test_a_login_recording_of_each_kind_goes_on_after_a_crash(screen, user, client, table, second):
    user.write_config(f"[recordings.kiosk]\n{table}")
    user.start_daemon()
    until(lambda: state_of(client, "kiosk") == ["recording"])
    Path("k.mp4").unlink(missing_ok=True)  # its index stays
    os.kill(client.status().recordings[0].pid, signal.SIGKILL)
    until(lambda: client.status().ended and state_of(client, "kiosk") == ["recording"])
    assert client.stop("kiosk").output == str(user.home / second)


def test_a_login_recording_keeps_its_buffer_across_restarts(user, player, client, owned):
    with Xvfb.reserved() as display:
        stage = Stage(owned(Xvfb(arguments=[display])), user, client)
        log_in_with(stage, f"replay = '1m'\naudio = 'system'\ndisplay = '{display}'")
        stage.play([1])
        crash(stage, "login")
        until(lambda: state_of(client, "login") == ["recording"])
        stage.play([2])
        stage.desktop.exit()
        until(lambda: state_of(client, "login") == ["waiting"])
        assert stage.status().replay > 0
        assert Video(client.save("waiting.mp4").output).numbers == [0, 1, 2]
        stage.desktop = owned(Xvfb((1280, 720), arguments=[display]))
        until(lambda: state_of(client, "login") == ["recording"])
        stage.run_for(0.5)
        video = Video(client.save("all.mp4").output)
    assert video.numbers[:3] == [0, 1, 2] and video.last.rgb.shape == (360, 640, 3)
    assert video.times == sorted(set(video.times))
    assert video.duration > Video("waiting.mp4").duration
    assert Sound("all.mp4").duration > 0.3


def test_a_full_disk_does_not_take_a_login_recordings_buffer(x11, mount):
    disk = mount("-t", "tmpfs", "-o", "size=100k", "tmpfs")
    (disk / "filler").write_bytes(bytes(100 * 1024))
    log_in_with(x11, f"replay = '1m'\noutput = '{disk}/a.mp4'")
    x11.desktop.show(1)
    until(lambda: x11.client.status().ended)
    x11.desktop.show(2)
    (disk / "filler").unlink()
    until(lambda: [one for one in x11.client.status().recordings if one.output and one.frames])
    assert Video(x11.client.save("b.mp4").output).numbers == [0, 1, 2]
    assert x11.stop("login").numbers == [2]


def test_paused_stays_paused_through_any_crash(x11):
    log_in_with(x11, "output = 'k.mp4'")
    x11.client.pause("login")
    x11.desktop.show(7)
    crash(x11, "login")
    for _ in paced(range(8), 4):  # It would be back after a second.
        assert state_of(x11.client, "login") == ["paused"]
    for process in family(x11.client.status().pid):
        process.kill()
    until(lambda: x11.user.run("daemon", "--detach", status=None).returncode == 0)
    assert state_of(x11.client, "login") == ["paused"]
    assert "use `recorder resume --name login`" in x11.user.error("save")
    x11.desktop.show(1)
    assert x11.client.resume("login").state == "recording"
    assert x11.stop("login").numbers == [1] and Video("k.mp4").numbers == [0]


def test_a_login_recording_can_be_paused_while_it_waits(user, client):
    user.write_config("[recordings.login]\n")
    user.start_daemon()
    assert client.pause("login").state == "paused"
    assert client.resume("login").state == "waiting"


def test_a_restart_follows_the_config_as_it_is_now(x11):
    log_in_with(x11, "output = 'k.mp4'")
    x11.user.write_config("mask = '50x50+300+200'\n[recordings.login]\noutput = 'k.mp4'")
    crash(x11, "login")
    until(lambda: state_of(x11.client, "login") == ["recording"])
    assert np.max(Video("k_2.mp4").last.rgb[205:245, 305:345]) < 8
    x11.user.write_config("")
    crash(x11, "login")
    until(lambda: "is gone" in (x11.status().error or ""))
    assert not os.path.exists("Videos")
