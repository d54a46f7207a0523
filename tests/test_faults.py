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
from rig.leaps import Leaps
from rig.sound import Player, PulseAudio, Sound
from rig.stage import Stage
from rig.user import alive, family
from rig.video import Video, mp4_boxes, probe
from rig.waiting import paced, until
from rig.x11 import Xvfb

NOISE = np.random.default_rng(0)


def has_begun(name):
    return os.path.exists(name) and os.path.getsize(name) > 0


def assert_ordinary(name):
    assert mp4_boxes(name)[-1] == "moov" and "moof" not in mp4_boxes(name)
    probe(name)


def scribble(screen, side=128):
    with screen.painter.at_once():
        screen.painter.put(NOISE.integers(0, 256, (side, side, 3), np.uint8), 200, 120)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP], ids=str)
@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["process", "group"])
@pytest.mark.parametrize("verb", ["record", "daemon"])
def test_signals_close_the_file(screen, user, verb, send, number):
    process = user.spawn(*{"record": ["record", "a.mp4"], "daemon": ["daemon"]}[verb])
    if verb == "daemon":
        until((user.sockets / "control").exists)
        user.run("start", "a.mp4")
    until(lambda: has_begun("a.mp4"))
    screen.show(1)
    members, sent = family(process.pid), time.monotonic()
    for _ in paced(range(3), 200):  # an impatient user
        send(process.pid, number)
    _, errors = process.communicate(timeout=10)
    assert time.monotonic() - sent < 2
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


@pytest.mark.parametrize("busy", [True, False], ids=["busy", "still"])
def test_kill_9_of_everything_loses_at_most_a_second(stage, busy):
    stage = stage()
    names = ["a.mp4", "a.mkv", "a.webm"]
    zeros = {}
    for name in names:
        stage.start(name, "--name", name, "--fps", "30")
        zeros[name] = time.monotonic() - stage.status(name).duration
    members = family(stage.client.status().pid)
    shown_at = {}
    moment = random.Random(os.environ.get("PYTEST_CURRENT_TEST")).randrange(35, 55)
    for number in paced(range(1, moment), 20):
        if busy or number == 5:
            stage.desktop.show(number)
            shown_at[number] = time.monotonic()
    killed = time.monotonic()
    for member in reversed(members):
        member.kill()
    for name in names:
        video = Video(name)
        assert video.last.number >= max(n for n, at in shown_at.items() if at < killed - 1)
        # MP4 stores how long its last frame lasts; Matroska ends where that frame begins.
        end = video.duration if name == "a.mp4" else video.last.time
        assert end >= killed - zeros[name] - 1 - 0.15  # a busy machine delays a heartbeat
        assert int(probe(name)["streams"][0]["nb_read_frames"]) == len(video.shots)


def test_kill_9_just_after_the_start_leaves_a_file_that_plays(x11):
    os.kill(x11.client.start("a.mp4").pid, signal.SIGKILL)
    assert x11.ended().reason == "crashed"
    assert Video("a.mp4").numbers == [0]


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
        pytest.param(hold_with_a_debugger, "hung", "did not answer", marks=pytest.mark.slow),
    ],
    ids=["crashes", "hangs"],
)
def test_one_process_crashes_or_hangs(x11, root, harm, reason, words):
    victim = psutil.Process(x11.start("a.mp4", "--name", "victim")["pid"])
    x11.start("b.mp4", "--name", "other")
    events = x11.client.events(timeout=30)
    harm(victim)
    x11.play([1, 2], name="other")
    event = next(events)
    assert (event["event"], event["name"], event["reason"]) == ("stopped", "victim", reason)
    assert words in event["recording"]["error"] and words in x11.user.run("status").stdout
    until(lambda: not alive(victim))
    assert x11.stop("--name", "other").numbers == [0, 1, 2]
    assert Video("a.mp4").shots[0].number == 0


@pytest.mark.slow
def test_a_process_that_is_stopped_alone_is_continued(x11):
    process = psutil.Process(x11.start("a.mp4")["pid"])
    process.suspend()
    until(lambda: process.status() == psutil.STATUS_STOPPED)
    until(lambda: process.status() != psutil.STATUS_STOPPED, 30, interval=0.1)
    x11.play([1])
    process.suspend()
    assert x11.stop().numbers == [0, 1]


@pytest.mark.slow
def test_a_start_that_was_reported_as_failed_never_happens(x11):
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
    # One session, since the kernel may share the CPU evenly between sessions.
    script = f"taskset -c {min(os.sched_getaffinity(0))} sh -c 'while :; do :; done' & exec \"$@\""
    process = user.spawn("record", "a.mp4", "--duration", "0.2", prefix=["sh", "-c", script, "-"])
    until(lambda: len(family(process.pid)) == 3, interval=0.001)
    hog, fork_server = sorted(family(process.pid)[1:], key=lambda one: one.name()[:6] == "python")
    fork_server.cpu_affinity([min(os.sched_getaffinity(0))])
    os.sched_setscheduler(fork_server.pid, os.SCHED_IDLE, os.sched_param(0))
    with pytest.raises(subprocess.TimeoutExpired):
        process.wait(15)
    hog.kill()
    os.sched_setscheduler(fork_server.pid, os.SCHED_OTHER, os.sched_param(0))
    assert process.wait(60) == 0 and Video("a.mp4").numbers == [0]


def test_a_dead_fork_server_costs_no_recording(x11):
    fork_server = psutil.Process(x11.start("a.mp4", "--name", "a")["pid"]).parent()
    fork_server.kill()
    until(lambda: not alive(fork_server))
    x11.start("b.mp4", "--name", "b")
    x11.play([1], name="a")
    assert [x11.stop("--name", name).numbers for name in "ab"] == [[0, 1]] * 2


@pytest.mark.slow
def test_data_is_synced_by_a_thread_that_writes_nothing(screen, user):
    tracer = ["strace", "-f", "-y", "-o", "trace", "-e", "trace=fdatasync,pwrite64"]
    user.run("record", "a.mp4", "--duration", "5", prefix=tracer)
    calls = re.findall(r"^(\d+) +(\w+)\(\d+<.*a\.mp4>", Path("trace").read_text(), re.M)
    writers = {thread for thread, call in calls if call == "pwrite64"}
    assert len([1 for thread, call in calls if call == "fdatasync" and thread not in writers]) >= 2
    # The index is on the disk before the header points at it.
    assert [call for _, call in calls[-3:]] == ["pwrite64", "fdatasync", "pwrite64"]


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_a_full_disk(x11, mount, name):
    disk = mount("-t", "tmpfs", "-o", "size=1M", "tmpfs")
    x11.start(disk / name)
    for number in paced(range(1, 2000), 60):
        scribble(x11.desktop)
        x11.desktop.show(number)
        if ended := x11.client.status().ended:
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
    assert x11.start("c.mp4")["state"] == "recording"


@pytest.mark.slow
def test_a_stalled_disk_loses_nothing(x11, mount):
    subprocess.run(["mkfs.ext4", "-q", "image", "32M"], check=True, capture_output=True)
    disk = mount("-o", "loop", "image")
    x11.start(disk / "a.mp4")
    subprocess.run(["fsfreeze", "--freeze", disk], check=True)
    try:
        for number in paced(range(1, 26), 5):
            x11.desktop.show(number)
        assert x11.status().frames < 10  # the disk really took nothing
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


@pytest.mark.slow
def test_an_encoder_that_cannot_keep_up(log_in, user, client):
    screen = log_in(Xvfb((1280, 720)))
    stage, painter = Stage(screen, user, client), screen.painter
    noise = painter.pixmap(NOISE.integers(0, 256, (800, 1280, 3), np.uint8))
    stage.start("a.mp4", "--codec", "hevc", "--effort", "medium")
    zero, shown_at = time.monotonic() - stage.status().duration, {0: 0}
    for number in paced(range(1, 121), 60):
        with painter.at_once():
            painter.copy(noise, 0, number * 37 % 100, 0, 40, 1280, 300)
        screen.show(number)
        shown_at[number] = time.monotonic() - zero
    stopped = client.stop()
    video = Video("a.mp4")
    assert stopped.dropped["encoder"] > 5 and video.last.number == 120
    assert all(abs(video.time_of(n) - shown_at[n]) < 0.25 for n in video.numbers)


@pytest.mark.slow
@pytest.mark.parametrize("flags", [[], ["--cfr", "--fps", "20"]], ids=["variable", "constant"])
def test_stopped_for_three_seconds(x11, flags):
    process = psutil.Process(x11.start("a.mp4", *flags)["pid"])
    zero = time.monotonic() - x11.status().duration
    x11.desktop.show(1)
    x11.client.mark()
    x11.run_for(0.1)
    process.suspend()
    for number in paced(range(2, 33), 10):
        x11.desktop.show(number)
    process.resume()
    x11.run_for(0.3)
    shown_at = time.monotonic() - zero
    x11.desktop.show(99)
    x11.run_for(0.1)
    stopped = x11.client.stop()
    video = Video("a.mp4")
    assert video.numbers == [0, 1, 32, 99] and "changes may be missing" in stopped.notes[0]
    assert video.time_of(32) > 3 and video.time_of(99) == pytest.approx(shown_at, abs=0.25)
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
    x11.user.run("daemon", "--detach")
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


def test_a_request_that_waited_past_its_deadline_starts_nothing(x11):
    x11.user.run("daemon", "--detach")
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


@pytest.mark.parametrize(
    "flags", [["a.mp4"], ["a.mp4", "--fps=30000/1001", "--cfr"], ["out", "--segment=1m"]]
)
def test_a_long_freeze_costs_no_later_footage(x11, log_in, owned, flags):
    owned(Player(log_in(PulseAudio())))
    clock = Leaps(x11.user)
    process = psutil.Process(x11.start(*flags, "--audio=system", "--index")["pid"])
    for number, hours in enumerate((1, 40), 1):
        process.suspend()
        clock.leap(hours * 3600)
        process.resume()
        x11.play([number])
        x11.run_for(0.5)
    asked = time.monotonic()
    x11.client.stop()
    assert time.monotonic() - asked < 4
    (path,) = Path().glob("**/*.mp4")
    video, rows = Video(path), Path(f"{path}.jsonl").read_text()
    assert video.numbers == [0, 1, 2] and video.time_of(2) - video.time_of(1) > 0.4
    assert video.duration < 30 and Sound(path).duration == pytest.approx(video.duration, abs=0.1)
    assert rows.count('"pause"') == rows.count('"resume"') == 2


def test_every_early_end_is_said(screen, user, caplog):
    wait = ["--", "sleep", "3"]
    done = user.run("record", "a.mkv", "--cfr", "--codec=ffv1", "--max-size=100k", *wait)
    assert "max_size" in done.stderr
    assert "duration" in user.run("record", "b.mp4", "--duration=0.1", *wait).stderr
    assert user.run("record", "c.mp4", "--duration=0.1").stderr == ""
    with recorder.record("d.mkv", cfr=True, codec="ffv1", max_size="100k") as video:
        video.wait()
    assert "ended early: it reached its max_size" in caplog.text
