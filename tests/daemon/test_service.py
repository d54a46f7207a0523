"""The daemon's verbs under races, deadlines and long use."""

import itertools
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
import zmq

import recorder
from rig.user import alive, family
from rig.video import Video, assert_ordinary, has_begun
from rig.waiting import until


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
def test_each_reply_is_true_with_no_gaps_and_many_clients(x11):
    def cycle(name):
        with recorder.Client() as client:
            for turn in range(4):
                path = f"{name}{turn}.mp4"
                assert client.start(path, name=name).state == "recording" and has_begun(path)
                assert client.pause(name).state == "paused"
                assert client.status(name).recordings[0].state == "paused"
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
