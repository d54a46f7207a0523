"""What every command shares: its exit status, its errors and its start-up."""

import re


def test_status_and_quit_never_start_a_daemon(user):
    for verb in ("status", "quit", "stop", "pause"):
        assert "no daemon" in user.error(verb, status=3)
    assert user.json("status", status=3)["error"]["kind"] == "no_daemon"
    assert user.json("status", "--wrong", status=2)["error"]["kind"] == "usage"
    assert not (user.sockets / "control").exists()


def test_status_loads_nothing_heavy(user):
    imports = user.error("status", status=3, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert re.search(r"\| +zmq$", imports, re.M)
    assert not re.search(r"\| +(av|numpy|OpenGL|xcffib|asyncio)$", imports, re.M)
