"""Stopping always works, whatever happens around the daemon."""

import resource
import shutil
import socket
from contextlib import ExitStack

import psutil
import pytest
import zmq

from rig.user import alive
from rig.video import Video
from rig.waiting import until


def is_reachable(user, **how):
    return user.run("status", status=None, **how).returncode == 0


@pytest.mark.own_daemon
@pytest.mark.parametrize("removed", ["run/recorder/control", "run/recorder", "run"])
def test_it_is_reachable_again_after_its_folder_is_removed(x11, removed):
    x11.user.env["TMPDIR"] = str(x11.user.home)
    x11.user.start_daemon()
    x11.start("a.mp4")
    path = x11.user.home / removed
    path.unlink() if path.is_socket() else shutil.rmtree(path)
    until(lambda: is_reachable(x11.user))
    x11.user.runtime.mkdir(mode=0o700, exist_ok=True)  # as at the next login
    until(lambda: is_reachable(x11.user))
    x11.play([1])
    assert x11.stop().numbers == [0, 1]
    assert "listens anew" in x11.user.daemon_log()


@pytest.mark.own_daemon
def test_it_closes_its_files_for_a_successor_and_spares_its_sockets(x11):
    x11.start("a.mp4")
    old = psutil.Process(x11.client.status().pid)
    old.suspend()
    shutil.rmtree(x11.user.sockets)
    x11.start("b.mp4")
    old.resume()
    until(lambda: not alive(old))
    assert Video("a.mp4").numbers == [0] and x11.stop().numbers == [0]


@pytest.mark.own_daemon
def test_one_clients_queue_holds_up_no_other(x11):
    x11.start("a.mp4", "--name", "a")
    start = {"output": str(x11.user.home / "b.mp4"), "window": "none", "wait": 60, "name": "b"}
    with zmq.Context() as context, context.socket(zmq.DEALER) as dealer:
        dealer.linger, dealer.rcvtimeo = 0, 20_000
        dealer.connect(f"ipc://{x11.user.sockets}/control")
        for number in range(300):
            method, params = ("status", {}) if number else ("start", start)
            dealer.send_json({"jsonrpc": "2.0", "id": number, "method": method, "params": params})
        assert "256 of your requests" in dealer.recv_json()["error"]["message"]
        assert x11.stop("a").numbers == [0]
        x11.user.run("quit", status=None)
    assert not is_reachable(x11.user)


@pytest.mark.own_daemon
@pytest.mark.parametrize("limit", ["1024:", "1024:1024"])
def test_more_connections_than_descriptors(x11, limit):
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    x11.user.run("start", "a.mp4", prefix=["prlimit", f"--nofile={limit}"])
    with ExitStack() as connections:
        for number in range(1500):
            one = connections.enter_context(socket.socket(socket.AF_UNIX))
            one.connect(str(x11.user.sockets / ("control" if number % 3 else "events")))
            one.recv(1)  # The daemon has accepted it.
        assert x11.stop().numbers == [0]
