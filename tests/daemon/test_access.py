"""Who can reach the daemon, its recordings and a virtual display."""

import os
import subprocess

import psutil
import pytest

import recorder
from rig.user import family

NOBODY = 65534


def as_nobody(*command, **how):
    how |= {"user": NOBODY, "group": NOBODY, "extra_groups": []}
    return subprocess.run(command, capture_output=True, text=True, **how)


@pytest.fixture
def container(user, monkeypatch):
    """No XDG_RUNTIME_DIR, and a temporary folder that everybody can write to."""
    user.home.chmod(0o1777)
    del user.env["XDG_RUNTIME_DIR"]
    user.env["TMPDIR"] = str(user.home)
    user.sockets = user.home / f"recorder-{os.geteuid()}"


def test_another_user_reaches_nothing(screen, user, container, root):
    user.run("start", "a.mp4", prefix=["sh", "-c", 'umask 0; exec "$@"', "-"])
    connect = "import socket, sys; socket.socket(socket.AF_UNIX).connect(sys.argv[1])"
    for name in ("control", "events"):
        assert (path := user.sockets / name).is_socket()
        assert "Permission" in as_nobody("/usr/bin/python3", "-c", connect, path).stderr
    assert as_nobody("ls", "a.mp4").returncode == 0
    assert "Permission" in as_nobody("cat", "a.mp4").stderr


@pytest.mark.parametrize("plant", [["mkdir", "-m", "700"], ["ln", "-s", "run"]], ids=str)
def test_a_planted_folder_is_refused(screen, user, container, root, plant):
    assert as_nobody(*plant, user.sockets).returncode == 0
    for verb in ("daemon", "start", "status"):
        assert "cannot be trusted" in user.error(verb)
    assert os.listdir(user.sockets) == []


def test_no_network_port_is_open(x11):
    x11.start("a.mp4")
    of_other_tests = set(psutil.Process().children(recursive=True))  # such as the shared browser
    with recorder.record("b.mp4", virtual="320x240"):
        ours = [one for one in psutil.Process().children() if one not in of_other_tests]
        members = [one for top in (x11.client.status(), *ours) for one in family(top.pid)]
        assert [port for member in members for port in member.net_connections("inet")] == []


def test_a_virtual_display_needs_its_cookie(user):
    with recorder.record("a.mp4", virtual="320x240") as video:
        for authority, status in ((video.env["XAUTHORITY"], 0), ("/dev/null", 1)):
            env = video.env | {"XAUTHORITY": authority}
            assert subprocess.run(["xrandr"], env=env, capture_output=True).returncode == status


def test_a_second_daemon_leaves_the_first_alone(x11):
    x11.start("a.mp4")
    for flags in ([], ["--detach"]):
        assert "running already" in x11.user.error("daemon", *flags)
    assert x11.stop().numbers == [0]


def test_the_callers_folder_cannot_shadow_the_daemons_code(screen, user):
    (user.home / "numpy.py").write_text("raise SystemExit('shadowed')")
    user.run("record", "a.mp4", "--duration", "0.1")
