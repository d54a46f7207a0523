"""The rows of docs/reliability.md, each caused for real."""

import ctypes
import itertools
import os
import random
import re
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest
import zmq

import recorder
from rig.patches import FORK_SERVER, SHORT_DEADLINES, Gate, Leaps, patch, shorten_deadlines
from rig.sound import Sound
from rig.user import alive, family, kill_all
from rig.video import (
    Video,
    assert_kill_cost_at_most_a_second,
    assert_ordinary,
    has_begun,
    probe,
)
from rig.waiting import paced, until

NOISE = np.random.default_rng(0)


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


def test_quit_closes_every_file(x11):
    for name in "ab":
        x11.start(f"{name}.mp4")
    members = family(x11.client.status().pid)
    assert sorted(x11.user.run("quit").stdout.split()) == [f"{Path.cwd()}/{n}.mp4" for n in "ab"]
    for name in "ab":
        assert_ordinary(f"{name}.mp4")
    x11.user.run("status", status=3)
    until(lambda: not any(map(alive, members)))


@pytest.mark.own_daemon
@pytest.mark.parametrize("busy", [True, False], ids=["busy", "still"])
def test_kill_9_of_everything_loses_at_most_a_second(stage, busy):
    stage = stage()
    names = ["a.mp4", "a.mkv", "a.webm"]
    for name in names:
        stage.start(name, "--name", name, "--fps", "30", "--index")
    stage.play([1], name="a.mp4")
    if busy:
        count = random.Random(os.environ.get("PYTEST_CURRENT_TEST")).randrange(35, 55)
        stage.play(range(2, count), rate=20, name="a.mp4")
    else:
        stage.wait_for_frames(4, "a.mp4")
    kill_all(stage.client.status().pid)
    for name in names:
        assert_kill_cost_at_most_a_second(name, is_still=not busy)


def test_kill_9_just_after_the_start_leaves_a_file_that_plays(x11):
    os.kill(x11.client.start("a.mp4").pid, signal.SIGKILL)
    assert x11.ended().reason == "crashed"
    assert Video("a.mp4").numbers == [0]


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


def test_data_is_synced_by_a_thread_that_writes_nothing(screen, user):
    def calls():
        return re.findall(r"^(\d+) +(\w+)\(\d+<.*a\.mp4>", Path("trace").read_text(), re.M)

    def syncs_by_other_threads():
        writers = {thread for thread, call in calls() if call == "pwrite64"}
        return [one for one, call in calls() if call == "fdatasync" and one not in writers]

    tracer = [
        "strace",
        "--seccomp-bpf",
        "-f",
        "-y",
        "-o",
        "trace",
        "-e",
        "trace=fdatasync,pwrite64",
    ]
    process = user.spawn("record", "a.mp4", prefix=tracer)
    until(lambda: has_begun("a.mp4") and len(syncs_by_other_threads()) >= 2, interval=0.2)
    psutil.Process(process.pid).children()[0].terminate()
    assert process.wait() == 0
    # The index is on the disk before the header points at it.
    assert [call for _, call in calls()[-3:]] == ["pwrite64", "fdatasync", "pwrite64"]


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_a_full_disk(x11, mount, name):
    disk = mount("-t", "tmpfs", "-o", "size=1M", "tmpfs")
    x11.start(disk / name)
    for number in paced(range(1, 2000), 60):
        x11.desktop.draw(NOISE.integers(0, 256, (128, 128, 3), np.uint8), 200, 120)
        x11.desktop.show(number)
        if ended := x11.all_ended():
            break
    assert (ended[0].state, ended[0].reason) == ("failed", "disk_full")
    assert "No space left" in ended[0].error
    assert (disk / name).stat().st_size > 600_000
    assert int(probe(disk / name)["streams"][0]["nb_read_frames"]) == len(Video(disk / name).shots)

    with open(disk / "rest", "wb", buffering=0) as rest, pytest.raises(OSError, match="No space"):
        for _ in range(300):
            rest.write(bytes(4096))
    assert "No space left" in x11.user.error("start", disk / "b.mp4")
    assert not (disk / "b.mp4").exists()
    assert x11.start("c.mp4").state == "recording"


def test_a_stalled_disk_loses_nothing(x11, mount):
    subprocess.run(["mkfs.ext4", "-q", "image", "32M"], check=True, capture_output=True)
    disk = mount("-o", "loop", "image")
    x11.start(disk / "a.mp4")
    subprocess.run(["fsfreeze", "--freeze", disk], check=True)
    try:
        written = x11.status().frames
        for number in paced(range(1, 26), 10):
            before = x11.status().last_change
            x11.desktop.show(number)
            until(lambda before=before: x11.status().last_change != before)
        assert x11.status().frames < written + 10  # The muxer holds a few; the disk took nothing.
    finally:
        subprocess.run(["fsfreeze", "--unfreeze", disk], check=True)
    assert x11.stop().numbers == list(range(26))


def test_the_display_goes_away(stage):
    stage = stage()
    stage.start("a.mp4")
    stage.play([1, 2])
    stage.desktop.exit()
    ended = stage.ended()
    assert (ended.state, ended.reason) == ("failed", "display_lost")
    assert Video("a.mp4").numbers[:3] == [0, 1, 2]
    assert_ordinary("a.mp4")


@pytest.mark.own_daemon
def test_an_encoder_that_cannot_keep_up(x11):
    def show_next():
        shown_at[number := len(shown_at)] = x11.status().duration
        x11.desktop.show(number)

    gate, shown_at = Gate(x11.user, "pipeline.encode.EncodeLoop._encode"), {0: 0}
    x11.user.start_daemon()
    x11.start("a.mp4")
    gate.shut()
    until(lambda: show_next() or x11.status().dropped["encoder"] > 5, interval=0.05)
    dropped = x11.status().dropped["encoder"]
    show_next()
    until(lambda: x11.status().dropped["encoder"] > dropped)  # It has replaced the one before.
    x11.run_for(1)
    opened_at = x11.status().duration
    gate.open()
    video = x11.stop()
    assert video.last.number == max(shown_at) and len(video.numbers) <= 5
    # Each change has the time at which it was seen, not the one at which it was encoded.
    assert all(shown_at[n] - 0.02 < video.time_of(n) < opened_at - 0.5 for n in video.numbers)


@pytest.mark.parametrize("flags", [[], ["--cfr", "--fps", "20"]], ids=["variable", "constant"])
def test_stopped_for_two_seconds(x11, flags):
    process = psutil.Process(x11.start("a.mp4", *flags).pid)
    x11.play([1])
    stopped_at = x11.status().duration
    process.suspend()
    until(lambda: process.status() == psutil.STATUS_STOPPED)
    for number in paced(range(2, 23), 10):
        x11.desktop.show(number)
    before = time.time() - 0.001
    process.resume()
    until(lambda: x11.status().last_change > before)
    earliest = x11.status().duration
    x11.play([99])
    latest = x11.status().duration
    stopped = x11.client.stop()
    video = Video("a.mp4")
    assert video.numbers == [0, 1, 22, 99] and "changes may be missing" in stopped.notes[0]
    assert (
        video.time_of(22) > stopped_at + 1.9 and earliest - 0.05 < video.time_of(99) < latest + 0.05
    )
    if flags:
        assert video.times == pytest.approx([n / 20 for n in range(len(video.times))])


def test_the_wall_clock_jumps(screen, user):
    source = Path(__file__).with_name("jumping_clock.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", "clock.so", source], check=True)
    env = {"LD_PRELOAD": str(user.home / "clock.so")}
    clock = "import time; print(max(time.time() for _ in '12') - min(time.time() for _ in '12'))"
    assert float(user.spawn("-c", clock, env=env, program="python").communicate()[0]) > 3000
    began = time.monotonic()
    user.run("record", "a.mp4", "--", "sleep", "1.5", env=env)
    assert 1.5 <= Video("a.mp4").duration < time.monotonic() - began


@pytest.mark.own_daemon
def test_each_reply_is_true_with_no_gaps_and_many_clients(x11):
    def cycle(name):
        with recorder.Client() as client:
            for turn in range(4):
                path = f"{name}{turn}.mp4"
                assert client.start(path, name=name).state == "recording" and has_begun(path)
                assert (
                    client.pause(name).state == client.status(name).recordings[0].state == "paused"
                )
                assert client.resume(name).state == "recording"
                assert client.stop(name).frames == len(Video(path).shots)
                assert client.status(name).recordings == []

    with ThreadPoolExecutor() as pool:  # they also race to start the daemon
        list(pool.map(cycle, "abcd"))
    assert len(x11.client.status().ended) == 16


def test_two_starts_that_race_for_one_file(x11):
    barrier = threading.Barrier(4)

    def start(_):
        barrier.wait()
        try:
            return x11.client.start("a.mp4").state
        except FileExistsError:
            return "refused"

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(start, range(4))) == ["recording", "refused", "refused", "refused"]
    assert "being recorded" in x11.user.error("start", "a.mp4", "--overwrite")
    assert x11.stop().numbers == [0]


@pytest.mark.own_daemon
def test_a_request_that_waited_past_its_deadline_starts_nothing(x11):
    x11.user.start_daemon()
    daemon = psutil.Process(x11.client.status().pid)
    with zmq.Context() as context, context.socket(zmq.REQ) as socket:
        socket.connect(f"ipc://{x11.user.sockets}/control")
        socket.send_json({"jsonrpc": "2.0", "id": 1, "method": "status"})
        socket.recv()  # With the connection made, the next request really waits for the daemon.
        daemon.suspend()
        try:
            params = {"deadline": time.time() + 0.2}
            socket.send_json({"jsonrpc": "2.0", "id": 2, "method": "start", "params": params})
            with recorder.Client(timeout=0.3) as hasty, pytest.raises(TimeoutError):
                hasty.start("late.mp4")
        finally:
            daemon.resume()
        assert socket.recv_json()["error"]["data"]["kind"] == "deadline"
    assert x11.client.status().recordings == []


@pytest.mark.own_daemon
@pytest.mark.slow
def test_starts_and_stops_leave_nothing_behind(x11):
    def held():
        members = [*family(x11.client.status().pid), psutil.Process(x11.desktop.process.pid)]
        try:
            shared = [m.path for member in members for m in member.memory_maps(False)]
            counts = [(member.num_fds(), member.num_threads()) for member in members[:2]]
        except psutil.NoSuchProcess:
            return None
        return [len(members), sum("memfd" in path for path in shared), *itertools.chain(*counts)]

    def cycle(times):
        for convert in itertools.islice(itertools.cycle(["cpu"] * 19 + ["gpu"]), times):
            x11.client.start("a.mp4", overwrite=True, convert=convert)
            x11.client.stop()

    cycle(1)
    until(lambda: len(family(x11.client.status().pid)) == 2)
    before = held()
    cycle(60)
    until(lambda: (now := held()) and all(a <= b for a, b in zip(now, before, strict=True)))
    assert before[:2] == [3, 0]
    assert [name for name in os.listdir() if name != "run"] == ["a.mp4"]


@pytest.mark.own_daemon
@pytest.mark.parametrize(
    "flags", [["a.mp4"], ["a.mp4", "--fps=30000/1001", "--cfr"], ["out", "--segment=1m"]]
)
def test_a_long_freeze_costs_no_later_footage(x11, player, flags):
    clock = Leaps(x11.user)
    x11.user.start_daemon()
    process = psutil.Process(x11.start(*flags, "--audio=system", "--index").pid)
    for number, hours in enumerate((1, 40), 1):
        process.suspend()
        clock.leap(hours * 3600)
        process.resume()
        x11.play([number])
        x11.run_for(0.5)
    x11.client.stop()
    (path,) = Path().glob("**/*.mp4")
    video, rows = Video(path), Path(f"{path}.jsonl").read_text()
    assert video.numbers == [0, 1, 2] and video.time_of(2) - video.time_of(1) > 0.4
    assert video.duration < 30 and Sound(path).duration == pytest.approx(video.duration, abs=0.1)
    assert rows.count('"pause"') == rows.count('"resume"') == 2


def test_every_early_end_is_said(screen, user, caplog):
    wait = ["--", "sh", "-c", "until recorder status | grep -q stopped; do :; done"]
    done = user.run("record", "a.mkv", "--cfr", "--codec=ffv1", "--max-size=100k", *wait)
    assert "max_size" in done.stderr
    assert "duration" in user.run("record", "b.mp4", "--duration=0.1", *wait).stderr
    assert user.run("record", "c.mp4", "--duration=0.1").stderr == ""
    with recorder.record("d.mkv", cfr=True, codec="ffv1", max_size="100k") as video:
        video.wait()
    assert "ended early: it reached its max_size" in caplog.text
