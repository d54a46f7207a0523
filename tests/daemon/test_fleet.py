"""What a fleet of kiosks needs: figures for monitoring, and segments that are safe to upload."""

import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from recorder.outputs.series import parse_name
from rig.logins import state_of
from rig.user import kill_all
from rig.video import Video, videos_in
from rig.waiting import until

ODD_NAME = 'the "front" | it\'s a=b\\'


def metrics(user, *flags):
    text = user.run("check", "--format=prometheus", *flags).stdout
    checked = subprocess.run(
        ["promtool", "check", "metrics"], input=text, capture_output=True, text=True
    )
    assert checked.returncode == 0, checked.stderr
    rows = (line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#"))
    return {name.removeprefix("recorder_"): float(value) for name, value in rows}


def nagios(user, *flags, status):
    (line,) = user.run("check", "--format", "nagios", *flags, status=status).stdout.splitlines()
    return line


@pytest.mark.own_daemon
def test_a_dead_daemon_is_critical_and_a_typo_is_unknown(user):
    assert nagios(user, status=2).startswith("RECORDER CRITICAL - no daemon")
    for typo in ("--max-still=5 minuts", "--max-stil=5m", "--json"):
        assert "RECORDER UNKNOWN - " in user.run("check", "--format=nagios", typo, status=3).stdout
    assert metrics(user, "--name=lobby") == {"up": 0, "ok": 0, 'healthy{name="lobby"}': 0}
    assert "recorder_ok 0" in user.run("check", "--format=prometheus", "--nam=a", status=2).stdout
    user.start_daemon()
    assert metrics(user) == {"up": 1, "ok": 0}
    assert nagios(user, "--name=lobby", status=2).endswith("lobby: there is no such recording")


def test_the_figures_of_a_recording(x11, user):
    x11.start("kiosk", "--segment=1s", f"--name={ODD_NAME}")
    until(lambda: len(videos_in("kiosk")) > 2)
    text, figures = nagios(user, status=0).split("|")
    assert text.startswith('RECORDER OK - the "front" / it')
    assert re.fullmatch(r"( '[^'=]+'=[\d.]+[csB]){5}", figures)
    x11.client.pause()
    assert "paused" in nagios(user, status=2)
    on_disk = until(
        lambda: (
            (size := sum(map(os.path.getsize, videos_in("kiosk")))) == x11.status().disk_used
            and size
        )
    )
    found = {name.partition("{")[0]: value for name, value in metrics(user).items()}
    assert (found["up"], found["healthy"], found["restarts_total"]) == (1, 0, 0)
    assert found["disk_used_bytes"] == on_disk and found["dropped_changes_total"] == 0
    assert found["oldest_footage_age_seconds"] >= found["last_change_age_seconds"] >= 2


def test_an_upload_moves_closed_segments_and_the_status_notices(x11, user):
    x11.start("kiosk", "--segment=2s")
    until(lambda: len(videos_in("kiosk")) == 3 and Video(videos_in("kiosk")[1]).duration == 2)
    x11.client.pause()
    listed = until(lambda: (lines := user.run("list", "kiosk").stdout.splitlines())[1:] and lines)
    *closed, still_open = videos_in("kiosk")
    assert listed == list(map(str, closed))
    assert "no series of segments named 'x'" in user.error("list", "kiosk", "--name=x", status=2)
    assert "holds no series" in user.error("list", ".", status=2)
    for path in listed:
        shutil.move(path, user.home)
    until(lambda: x11.status().oldest_footage == parse_name(still_open.name).stamp)
    assert "cannot read nowhere" in user.error("list", "nowhere")


def segment_events(client):
    events = client._call("events", after=0)["events"]
    return [
        (Path(one["output"]).name, one["duration"]) for one in events if one["event"] == "segment"
    ]


@pytest.mark.own_daemon
def test_the_segment_that_a_crash_leaves_is_listed_and_announced_once(x11, user, client):
    pid = x11.start("kiosk", "--segment=1h").pid
    x11.run_for(1)
    assert user.json("list", "kiosk") == []
    os.kill(pid, signal.SIGKILL)
    x11.ended()
    (left,) = videos_in("kiosk")
    assert user.json("list", "kiosk") == [str(left)]
    assert segment_events(client) == [(left.name, pytest.approx(Video(left).duration, abs=0.01))]
    x11.start("kiosk", "--segment=1h")
    assert len(segment_events(client)) == 1
    kill_all(client.status().pid)  # as in a power cut
    until(lambda: len(user.json("list", "kiosk")) == 2)
    x11.start("kiosk", "--segment=1h")
    assert [name for name, _ in segment_events(client)] == [videos_in("kiosk")[1].name]
    client.stop()
    x11.start("kiosk", "--segment=1h")
    assert [name for name, _ in segment_events(client)] == [
        one.name for one in videos_in("kiosk")[1:3]
    ]


@pytest.mark.own_daemon
def test_restarts_are_counted(screen, user, client):
    user.write_config("[recordings.lobby]\noutput = 'kiosk'\nsegment = '1h'")
    user.start_daemon()
    until(lambda: state_of(client, "lobby") == ["recording"])
    os.kill(client.status().recordings[0].pid, signal.SIGKILL)
    until(lambda: client.check()[0].restarts == 1)
    assert metrics(user)['restarts_total{name="lobby"}'] == 1
    client.start(replay=5)
    client.stop("lobby")
    assert "CRITICAL - lobby: stopped: it was told to stop" in nagios(user, status=2)
    client.start(name="lobby")
    assert metrics(user)['restarts_total{name="lobby"}'] == 1
