"""Processes that crash, hang, are stopped or lose their parent."""

import ctypes
import os
import signal
import subprocess
from pathlib import Path

import psutil
import pytest

from rig.patches import FORK_SERVER, SHORT_DEADLINES, patch, shorten_deadlines
from rig.user import alive, family
from rig.video import Video, assert_ordinary, has_begun
from rig.waiting import until


@pytest.mark.own_daemon
def test_kill_9_of_the_daemon_alone(x11):
    x11.start("a.mp4")
    x11.play([1])
    daemon, *others = family(x11.client.status().pid)
    daemon.kill()
    until(lambda: not alive(daemon))
    x11.start("b.mp4")
    until(lambda: not any(map(alive, others)))
    assert_ordinary("a.mp4")
    assert (Video("a.mp4").numbers, x11.stop().numbers) == ([0, 1], [1])


def test_kill_9_of_record_ends_its_recording_and_its_display(user):
    process = user.spawn("record", "a.mp4", "--virtual", "320x240")
    until(lambda: has_begun("a.mp4"))
    members = family(process.pid)
    assert "Xvfb" in [member.name() for member in members]
    process.kill()
    until(lambda: not any(map(alive, members)))
    assert_ordinary("a.mp4")


def hold_with_a_debugger(process):
    """Unlike SIGSTOP, nothing that the supervisor sends can end this."""
    seize, interrupt = 0x4206, 0x4207
    for thread in process.threads():
        for request in (seize, interrupt):
            assert ctypes.CDLL(None).ptrace(request, thread.id, None, None) == 0


@pytest.mark.parametrize(
    ("harm", "reason", "words"),
    [
        (lambda process: process.send_signal(signal.SIGSEGV), "crashed", "SIGSEGV"),
        # This one waits out the real deadline.
        pytest.param(
            hold_with_a_debugger, "hung", "did not answer for 10 s", marks=pytest.mark.slow
        ),
    ],
    ids=["crashes", "hangs"],
)
def test_one_process_crashes_or_hangs(x11, root, harm, reason, words):
    victim = psutil.Process(x11.start("a.mp4", "--name", "victim").pid)
    x11.start("b.mp4", "--name", "other")
    events = x11.client.events(timeout=30)
    harm(victim)
    x11.play([1, 2], name="other")
    event = next(events)
    assert (event["event"], event["name"], event["reason"]) == ("stopped", "victim", reason)
    assert words in event["recording"]["error"] and words in x11.user.run("status").stdout
    until(lambda: not alive(victim))
    assert x11.stop("other").numbers == [0, 1, 2]
    assert Video("a.mp4").shots[0].number == 0


@pytest.mark.own_daemon
def test_a_process_that_is_stopped_alone_is_continued(x11):
    shorten_deadlines(x11.user)
    x11.user.start_daemon()
    process = psutil.Process(x11.start("a.mp4").pid)
    process.suspend()
    until(lambda: process.status() == psutil.STATUS_STOPPED)
    until(lambda: process.status() != psutil.STATUS_STOPPED, 30, interval=0.1)
    x11.play([1])
    process.suspend()
    assert x11.stop().numbers == [0, 1]


@pytest.mark.own_daemon
def test_a_start_that_was_reported_as_failed_never_happens(x11):
    shorten_deadlines(x11.user)
    x11.user.start_daemon()
    Path("old.mp4").write_text("precious")
    x11.client.sources()
    daemon = psutil.Process(x11.client.status().pid)
    (fork_server,) = daemon.children()
    fork_server.suspend()
    try:
        assert "nothing was begun" in x11.user.error("start", "old.mp4", "--overwrite")
        x11.start("new.mp4")
    finally:
        fork_server.resume()
    until(lambda: not alive(fork_server))  # It has forked for the old request by now.
    assert Path("old.mp4").read_text() == "precious" and x11.stop().numbers == [0]


@pytest.mark.slow
def test_a_start_that_gets_no_cpu_is_slow_and_not_hung(screen, user, root):
    core = min(os.sched_getaffinity(0))
    starve = f"import os\nos.sched_setaffinity(0, [{core}])\n"
    starve += "os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))"
    shorten_deadlines(user)
    patch(user, starve, FORK_SERVER)
    # One session, since the kernel may share the CPU evenly between sessions.
    script = f"taskset -c {core} sh -c 'while :; do :; done' & exec \"$@\""
    process = user.spawn("record", "a.mp4", "--duration", "0.2", prefix=["sh", "-c", script, "-"])
    until(lambda: len(family(process.pid)) == 3)
    hog, fork_server = sorted(family(process.pid)[1:], key=lambda one: one.name() != "sh")
    until(lambda: os.sched_getscheduler(fork_server.pid) == os.SCHED_IDLE)
    with pytest.raises(subprocess.TimeoutExpired):
        process.wait(2 * SHORT_DEADLINES["PROCESS_DEADLINE"])
    os.sched_setscheduler(fork_server.pid, os.SCHED_OTHER, os.sched_param(0))
    hog.kill()
    assert process.wait(60) == 0 and Video("a.mp4").numbers == [0]


@pytest.mark.own_daemon
def test_a_dead_fork_server_costs_no_recording(x11):
    fork_server = psutil.Process(x11.start("a.mp4", "--name", "a").pid).parent()
    fork_server.kill()
    until(lambda: not alive(fork_server))
    x11.start("b.mp4", "--name", "b")
    x11.play([1], name="a")
    assert [x11.stop(name).numbers for name in "ab"] == [[0, 1]] * 2
