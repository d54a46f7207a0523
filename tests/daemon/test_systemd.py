"""The unit, under a real systemd user manager."""

import os
import socket
import subprocess
import sys

import pytest

from recorder.daemon import systemd
from rig.systemd import UserManager
from rig.video import Video
from rig.waiting import until

pytestmark = pytest.mark.own_daemon


def verify(unit):
    command = ["systemd-analyze", "--user", "--recursive-errors=no", "verify", unit]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout + done.stderr) == (0, "")


def test_install_and_uninstall(user):
    done = user.run("service", "install")
    unit = user.home / ".config/systemd/user/recorder.service"
    enabled = unit.parent / "default.target.wants" / unit.name
    assert done.stdout == f"{unit}\n" and "next login" in done.stderr
    assert enabled.resolve() == unit and sys.executable in unit.read_text()
    verify(unit)
    assert user.json("service", "uninstall")["removed"]
    assert not unit.exists() and not os.path.lexists(enabled)


def test_an_odd_install_path_stays_one_literal_word(user):
    unit = user.home / "recorder.service"
    unit.write_text(systemd.unit_text('/opt/my "50%" $HOME\\\n/python'))
    verify(unit)
    assert r'"/opt/my \x2250%%\x22 $$HOME\x5c\x0a/python" -P' in unit.read_text()


def test_readiness_watchdog_and_stopping(user, client):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(user.home / "notify"))
        manager.settimeout(20)
        env = {"NOTIFY_SOCKET": manager.getsockname(), "WATCHDOG_USEC": "100000"}
        daemon = user.spawn("daemon", env=env)
        assert manager.recv(99) == b"READY=1"
        assert client.status().pid == daemon.pid
        assert [manager.recv(99) for _ in range(3)] == [b"WATCHDOG=1"] * 3
        daemon.terminate()
        while (message := manager.recv(99)) == b"WATCHDOG=1":
            pass
    assert (message, daemon.wait(10)) == (b"STOPPING=1", 0)


@pytest.fixture
def manager(root, user, owned):
    manager = owned(UserManager(user))
    assert user.json("service", "install")["started"]
    return manager


def test_an_installed_unit_is_the_one_daemon(manager, x11):
    for number in range(7):  # That is more starts than systemd allows in a row.
        x11.user.run("quit")
        x11.start(f"{number}.mp4")
        assert str(x11.client.status().pid) == manager.show("MainPID")
    manager.systemctl("restart", "recorder.service")
    assert Video("6.mp4").numbers == [0] and manager.show("OOMPolicy") == "continue"
    assert "[daemon]" in x11.user.error("daemon", "--detach", "--output-folder=x", status=2)


def test_a_login_recording_is_not_misled_by_a_stale_wayland_display(manager, x11):
    variables = f"DISPLAY={x11.desktop.name}", "WAYLAND_DISPLAY=wayland-9"
    manager.systemctl("set-environment", *variables)
    x11.user.write_config('[recordings.replay]\nreplay = "1m"\n')
    manager.systemctl("restart", "recorder.service")
    until(lambda: x11.status().source == x11.desktop.name)


def test_the_managers_odd_values_are_read_as_they_are(manager, monkeypatch):
    odd = "/tmp/it's a \\ café\t$HOME"
    manager.systemctl("set-environment", f"XAUTHORITY={odd}")
    monkeypatch.setenv("INVOCATION_ID", "1")
    assert systemd.login_session()["XAUTHORITY"] == odd
