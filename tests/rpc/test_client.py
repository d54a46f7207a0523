"""`recorder.Client`."""

import json
import threading
from pathlib import Path

import zmq


def test_the_client_s_other_verbs(screen, client):
    assert client.screenshot(Path("a.png"), region="10x20+0+0").height == 20
    assert client.sources().monitors[0].region == "640x360+0+0"
    assert {check.verdict for check in client.doctor()} - {"note"} == {"ok"}
    assert client.config()["settings"]["fps"]["value"] == 60


def test_toggle_stops_whatever_the_config_says(x11):
    x11.user.run("toggle", "a.mp4")
    x11.user.write_config("fsp = 30")
    assert x11.user.json("toggle")["state"] == "stopped"
    assert "fsp" in x11.user.error("toggle", status=2)


def test_an_older_daemon_is_named(user):
    def answer_as_the_first_release():
        client, request = router.recv_multipart()
        result = {"recordings": [], "ended": [], "pid": 1, "version": "0.1.0"}
        reply = {"jsonrpc": "2.0", "id": json.loads(request)["id"], "result": result}
        router.send_multipart([client, json.dumps(reply).encode()])

    user.start_daemon()
    assert user.run("quit").stderr == ""
    with zmq.Context() as context, context.socket(zmq.ROUTER) as router:
        router.bind(f"ipc://{user.sockets}/control")
        threading.Thread(target=answer_as_the_first_release).start()
        said = user.run("status").stderr
    assert "version 0.1.0" in said and "`recorder quit`" in said
