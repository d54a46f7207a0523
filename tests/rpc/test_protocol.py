"""The daemon, from plain ZeroMQ sockets."""

import json
import os
import time
from pathlib import Path

import pytest
import zmq
from hypothesis import given
from hypothesis import strategies as st

from recorder.daemon.service import VERBS
from recorder.errors import UsageError
from recorder.rpc import protocol
from rig.video import Video
from rig.waiting import until


@pytest.fixture
def connect(screen, user):
    user.start_daemon()
    context = zmq.Context()
    sockets = []

    def connect(kind, name="control"):
        sockets.append(socket := context.socket(kind))
        socket.rcvtimeo = 20_000
        socket.connect(f"ipc://{user.sockets}/{name}")
        return socket

    yield connect
    context.destroy(0)


def request(method, id=1, **params):
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": params}


def call(socket, method, **params):
    socket.send_json(request(method, **params))
    return socket.recv_json()


@pytest.mark.own_daemon
def test_a_req_socket_does_it_all(x11, connect):
    events, socket = connect(zmq.SUB, "events"), connect(zmq.REQ)
    events.subscribe(b"")
    path = str(x11.user.home / "a.mp4")
    assert call(socket, "start", output=path, fps=30, convert="gpu")["result"]["output"] == path
    x11.play([1, 2])
    assert call(socket, "pause")["result"]["state"] == "paused"
    assert call(socket, "resume")["result"]["state"] == "recording"
    (status,) = call(socket, "status")["result"]["recordings"]
    assert (status["convert"], status["encoder"]) == ("gpu", "screen")
    assert call(socket, "screenshot", output=path + ".png")["result"]["width"] == 640
    stopped = call(socket, "stop")["result"]
    assert stopped.keys() == status.keys() and stopped["frames"] == len(Video(path).shots)
    assert Video(path).numbers == [0, 1, 2]
    assert call(socket, "quit")["result"]["recordings"] == []
    heard = [(event["seq"], event["event"]) for event in (events.recv_json() for _ in range(5))]
    assert heard == list(enumerate(["started", "paused", "resumed", "stopped", "quit"], 1))


def test_a_dealer_s_requests_run_in_the_order_sent(user, connect):
    socket, path = connect(zmq.DEALER), str(user.home / "a.mp4")
    socket.send_json(request("start", "first", output=path))
    socket.send_json({"jsonrpc": "2.0", "method": "pause"})  # a notification
    socket.send_json(request("status", 2))
    socket.send_json(request("stop", 3))
    replies = [socket.recv_json() for _ in range(3)]
    assert [reply["id"] for reply in replies] == ["first", 2, 3]
    assert replies[1]["result"]["recordings"][0]["state"] == "paused"
    assert replies[2]["result"]["state"] == "stopped"


def test_errors_have_codes_and_start_nothing(user, connect):
    socket = connect(zmq.REQ)
    for method, params, code, words in [
        ("dance", {}, -32601, "start"),
        ("close", {}, -32601, "start"),
        ("start", {"fsp": 30}, -32602, "the nearest is 'fps'"),
        ("start", {"output": 5}, -32602, "output"),
        ("start", {"deadline": time.time() - 1}, -32005, "deadline"),
        ("start", {"deadline": "soon"}, -32602, "deadline"),
        ("start", {"virtual": "640x480"}, -32602, "virtual"),
        ("start", {"command": ["touch", "x"]}, -32602, "command"),
        ("start", {"session": {"LD_PRELOAD": "x.so"}}, -32602, "LD_PRELOAD"),
        ("start", {"session": {}}, -32002, "no display"),
        ("stop", {}, -32001, "nothing"),
    ]:
        error = call(socket, method, **params)["error"]
        assert error["code"] == code and words in error["message"]
    assert os.listdir() == ["run"]


@pytest.mark.own_daemon
def test_junk_gets_an_error_or_a_disconnect_and_costs_no_frame(x11, connect):
    x11.start("a.mp4")
    socket = connect(zmq.DEALER)
    nested = b"[" * 900 + b"]" * 900
    junk = [
        ([b"hello"], -32700),
        ([b""], -32700),
        ([b"\xff\xfe"], -32700),
        ([b"[" * 60_000], -32700),
        ([b'{"jsonrpc":"2.0","id":NaN,"method":"status"}'], -32700),
        ([b"9" * 60_000], -32700),
        ([b"[]"], -32600),
        ([b'{"jsonrpc":"2.0","id":{},"method":"status"}'], -32600),
        ([b'{"jsonrpc":"2.0","id":1,"method":7}'], -32600),
        ([b'{"jsonrpc":"2.0","id":1,"method":"stop","params":"all"}'], -32602),
        ([b'{"jsonrpc":"2.0","id":1,"method":"start","params":{"fps":%s}}' % nested], -32602),
        ([b"{}"] * 5000, -32600),
    ]
    for number, (frames, code) in enumerate(junk, 1):
        socket.send_multipart(frames)
        x11.play([number])
        assert socket.recv_json()["error"]["code"] == code
    monitor = socket.get_monitor_socket(zmq.EVENT_DISCONNECTED)
    socket.send(bytes(100_000_000))
    assert monitor.poll(10_000)
    monitor.close()
    x11.play([13])
    assert x11.stop().numbers == list(range(14))


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=6,
)
FIELDS = {"jsonrpc": st.just("2.0") | JSON, "id": JSON, "method": JSON, "params": JSON}


@given(
    st.binary() | st.fixed_dictionaries({}, optional=FIELDS).map(lambda m: json.dumps(m).encode())
)
def test_any_frame_is_a_request_or_gets_a_proper_error(frame):
    parsed = protocol.parse_request([frame])
    if isinstance(parsed, bytes):
        assert json.loads(parsed)["error"]["code"] in (-32700, -32600, -32602)
    else:
        assert isinstance(parsed.method, str) and isinstance(parsed.params, dict)


@given(st.sampled_from(list(VERBS)), st.data())
def test_any_parameters_are_taken_or_named(method, data):
    verb = VERBS[method]
    keys = st.sampled_from([*verb.params, *(verb.options or ["x"])])
    params = data.draw(st.dictionaries(keys, JSON, max_size=3))
    try:
        assert verb.parse(params).keys() <= {*verb.params, *verb.options}
    except UsageError as error:
        assert "flat list" in str(error) or any(key in str(error) for key in params)


def test_events_prints_a_line_each_until_the_daemon_quits(screen, user):
    listener = user.spawn("events")
    # The socket that listens, and the one that it accepted.
    until(lambda: Path("/proc/net/unix").read_text().count(f"{user.sockets}/events") == 2)
    user.run("start", "a.mp4", "--name", "a")
    user.run("quit")
    events = [json.loads(line) for line in listener.communicate(timeout=20)[0].splitlines()]
    assert [event["event"] for event in events] == ["started", "stopped", "quit"]
    assert (events[1]["name"], events[1]["reason"], listener.returncode) == ("a", "quit", 0)
