"""The recordings that the config file names, and verbs that come late or with no name."""

import os
import signal
from pathlib import Path

import numpy as np
import pytest

import recorder
from rig.patches import Leaps
from rig.sound import Sound
from rig.stage import Stage
from rig.user import family
from rig.video import Video
from rig.waiting import paced, until
from rig.x11 import Painter, Xvfb

pytestmark = pytest.mark.own_daemon  # A daemon reads its login recordings when it starts.


def state_of(client, name):
    return [one.state for one in client.status(name).recordings]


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


def log_in_with(stage, table):
    stage.user.write_config(f"[recordings.login]\n{table}")
    stage.user.start_daemon()
    until(lambda: state_of(stage.client, "login") == ["recording"])


def crash(stage, name):
    before = len(stage.client.status().ended)
    os.kill(stage.status(name).pid, signal.SIGKILL)
    until(lambda: len(stage.client.status().ended) > before)


def test_a_verb_with_no_name_spares_a_login_recording(x11):
    log_in_with(x11, "replay = '1m'")
    x11.start("q.mp4", "--duration", "0.2")
    x11.ended()
    for _ in range(2):
        x11.client.toggle()
    late = x11.user.run("stop")
    assert late.stdout == f"{x11.user.home / 'q.mp4'}\n" and "duration" in late.stderr
    for verb in (["stop"], ["pause"], ["stop", "--discard"]):
        assert "needs its --name: login" in x11.user.error(*verb)
    x11.client.pause("login")
    assert "needs its --name" in x11.user.error("resume")
    assert state_of(x11.client, "login") == ["paused"] and x11.client.save().frames


def test_a_late_save_takes_no_other_buffer_in_its_place(x11):
    log_in_with(x11, "replay = '1m'")
    x11.start("--replay=1m", "--region=64x64+0+0", "--duration=0.2", "--name=part")
    x11.ended()
    assert "pick one with --name: login, part" in x11.user.error("save")
    assert Video(x11.client.save(name="part").output).size == (64, 64)


def test_a_late_stop_stops_no_other_in_its_place(x11):
    x11.start("long.mp4", "--name", "long")
    x11.start("short.mp4", "--duration", "0.2")
    x11.ended()
    assert "short.mp4; nothing was done" in x11.user.error("stop")
    assert x11.status().state == "recording" and x11.client.stop().name == "long"
    x11.start("first.mp4", "--duration", "0.2", "--name", "first")
    x11.ended("first")
    x11.start("second.mp4", "--name", "second")
    assert x11.client.stop().name == "second"
    assert "nothing is being recorded" in x11.user.error("stop")
    assert "too late" in x11.user.error("stop", "--name", "first", "--discard")
    x11.start("gone.mp4", "--duration", "0.2", "--name", "gone")
    os.unlink(x11.ended("gone").output)
    assert x11.user.run("stop").stdout == "" and Video("first.mp4").numbers == [0]


@pytest.mark.parametrize("ending", ["window_closed", "display_lost", "crashed", "duration"])
def test_a_replay_can_be_saved_until_stop(x11, owned, ending):
    screen = x11.desktop
    x11.desktop = window = Painter(screen.name, (40, 30, 320, 180), title="app")
    window.draw_card()
    leaps = Leaps(x11.user)
    x11.user.start_daemon()
    x11.start("--replay=1m", "--window=app", "--duration=50")
    x11.play([1, 2])
    x11.run_for(0.15)
    x11.client.mark("it broke")
    if ending == "crashed":
        crash(x11, None)
    elif ending == "duration":
        leaps.leap(50)
    else:
        (window.close if ending == "window_closed" else screen.exit)()
    ended = x11.ended()
    assert ended.reason == ending and ended.replay > 0.1
    assert "until `stop`" in x11.user.run("status").stdout
    assert Video(x11.user.run("save").stdout.strip()).numbers == [0, 1, 2]
    x11.user.run("stop", status=int(ending in ("display_lost", "crashed")))
    assert "nothing is being recorded" in x11.user.error("save")
    assert x11.ended().replay is None
    assert not any("memfd" in os.readlink(one) for one in descriptors_of(x11.client.status().pid))


def descriptors_of(pid):
    return [one for one in Path(f"/proc/{pid}/fd").iterdir() if one.exists()]


def test_a_replay_in_python_can_be_saved_after_its_end(screen):
    with recorder.record(replay="1m", duration=0.3) as replay:
        replay.wait()
        assert Video(replay.save("a.mp4").output).numbers == [0]
    with pytest.raises(recorder.StateError, match="is gone"):
        replay.save("b.mp4")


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
    assert (
        video.times == sorted(set(video.times)) and video.duration > Video("waiting.mp4").duration
    )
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
    assert "until `resume --name login`" in x11.user.error("save")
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
