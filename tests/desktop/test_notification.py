"""What a hotkey tells its user."""

import pty
import subprocess
from pathlib import Path
from unittest.mock import ANY

import pytest

from rig.bus import Service
from rig.waiting import until

ODD = "<b>a_b & %{A:x:}"


def hotkey(user, *arguments):
    return user.spawn(*arguments, stdin=subprocess.DEVNULL).wait(60)


def install_script(user, name, body):
    (script := user.home / name).write_text(f"#!/bin/sh\n{body}\n")
    script.chmod(0o700)
    user.env["PATH"] = f"{user.home}:{user.env['PATH']}"


@pytest.fixture
def notifications(desktop_bus, owned):
    service = owned(
        Service(
            desktop_bus.env["DBUS_SESSION_BUS_ADDRESS"],
            "org.freedesktop.Notifications",
            GetCapabilities=lambda: ("as", ["body-markup"]),
            Notify=lambda *_: ("u", 1),
        )
    )
    return lambda: [call[4:6] for call in service.calls if call[0] == "Notify"]


def test_a_hotkey_says_what_was_saved_and_what_failed(screen, user, notifications):
    for quiet in (["--json"], ["--no-notify"]):
        assert hotkey(user, *quiet, "save") == 3
    assert hotkey(user, "record", "v.mp4", "--virtual=64x64", "--duration=0.1") == 0
    assert user.spawn("save", env={"CI": "1"}, stdin=subprocess.DEVNULL).wait() == 3
    assert user.spawn("save", stdin=pty.openpty()[1]).wait() == 3

    assert hotkey(user, "toggle", f"{ODD}.mp4") == hotkey(user, "toggle") == 0
    escaped = f"{user.home}/&lt;b&gt;a_b &amp; %{{A:x:}}.mp4"
    assert until(notifications) == [("Saved", escaped)]
    assert hotkey(user, "save") == 1
    assert until(lambda: notifications()[1:]) == [("recorder save failed", ANY)]
    assert hotkey(user, "start", "b.mp4", "--duration=0.2") == 0
    assert until(lambda: notifications()[2:]) == [("Saved", f"{user.home}/b.mp4")]


def test_escape_in_the_picker_is_no_failure(screen, user, notifications):
    install_script(user, "slop", "echo Selection was cancelled >&2\nexit 1")
    for verb in ("screenshot", "toggle", "record"):
        assert hotkey(user, verb, "--select") == 130
    assert hotkey(user, "save") == 1
    assert until(notifications) == [("recorder save failed", ANY)]


def test_the_button_of_a_real_notification_opens_the_file(screen, user, desktop_bus):
    def dunst(*words):
        return desktop_bus.run("dunstctl", *words, check=False).strip()

    install_script(user, "xdg-open", f'printf %s "$1" >{user.home}/opened')
    desktop_bus.start("dunst", ready=lambda: dunst("count", "displayed") == "0", **screen.env)
    assert hotkey(user, "screenshot", f"{ODD}.png") == 0
    until(lambda: dunst("count", "displayed") == "1")
    dunst("action")
    until(Path("opened").exists)
    until(lambda: Path("opened").read_text() == f"{user.home}/{ODD}.png")


def test_show_in_folder_asks_the_file_manager(screen, user, desktop_bus, owned):
    address, name = desktop_bus.env["DBUS_SESSION_BUS_ADDRESS"], "org.freedesktop.Notifications"
    methods = {"GetCapabilities": lambda: ("as", ["actions"]), "Notify": lambda *_: ("u", 7)}
    service = owned(Service(address, name, **methods))
    files = owned(Service(address, "org.freedesktop.FileManager1", ShowItems=lambda *_: (None,)))
    assert hotkey(user, "screenshot", "a #1.png") == 0
    assert "Show in folder" in until(lambda: service.calls[1:])[0][6]
    service.emit("/org/freedesktop/Notifications", name, "ActionInvoked", "us", 7, "folder")
    assert until(lambda: files.calls) == [("ShowItems", [f"file://{user.home}/a%20%231.png"], "")]
