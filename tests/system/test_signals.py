"""Signals close the files, also in process 1."""

import os
import signal

import psutil
import pytest

from rig.user import RECORDER, alive, family
from rig.video import Video, assert_ordinary, has_begun
from rig.waiting import paced, until


@pytest.mark.parametrize("verb", ["record", "daemon"])
def test_as_process_1(screen, user, root, verb):
    command = {"record": "record a.mp4", "daemon": "daemon"}[verb]
    script = f"(sleep 1000 &); exec {RECORDER} {command}"
    outer = user.spawn("--pid", "--fork", "sh", "-c", script, program="unshare")
    if verb == "daemon":
        until((user.sockets / "control").exists)
        user.run("start", "a.mp4")
    until(lambda: os.path.exists("a.mp4") and os.path.getsize("a.mp4"))
    _, first, *rest = family(outer.pid)
    (orphan,) = [one for one in rest if one.name() == "sleep"]
    orphan.kill()
    until(lambda: not psutil.pid_exists(orphan.pid))
    screen.show(1)
    first.send_signal(signal.SIGTERM)
    assert outer.wait(5) == 0 and Video("a.mp4").last.number == 1


@pytest.mark.parametrize("verb", ["record", "daemon"])
@pytest.mark.parametrize(
    ("send", "number"),
    [(os.kill, signal.SIGTERM), (os.killpg, signal.SIGINT), (os.killpg, signal.SIGHUP)],
    ids=["SIGTERM to the process", "SIGINT to the group", "SIGHUP to the group"],
)
def test_signals_close_the_file(screen, user, verb, send, number):
    process = user.spawn(*{"record": ["record", "a.mp4"], "daemon": ["daemon"]}[verb])
    if verb == "daemon":
        until((user.sockets / "control").exists)
        user.run("start", "a.mp4")
    until(lambda: has_begun("a.mp4"))
    screen.show(1)
    members = family(process.pid)
    for _ in paced(range(3), 200):  # an impatient user
        send(process.pid, number)
    _, errors = process.communicate(timeout=60)
    assert process.returncode == 0, errors
    assert Video("a.mp4").last.number == 1
    assert_ordinary("a.mp4")
    assert not any(map(alive, members))
