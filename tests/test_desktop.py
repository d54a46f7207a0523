"""From a hotkey to a file: notifications, the tray, a status bar, and picking with the mouse."""

import contextlib
import json
import pty
import shlex
import signal
import subprocess
from pathlib import Path
from unittest.mock import ANY

import numpy as np
import psutil
import pytest
from PIL import Image

import recorder
from rig import card
from rig.bus import Service
from rig.portal import Gnome
from rig.servers import Servers
from rig.stage import Stage
from rig.user import alive, family
from rig.video import Video, numbers_so_far
from rig.waiting import read_until, until
from rig.wayland import Mouse, Sway
from rig.x11 import Painter

DBUSMENU = "com.canonical.dbusmenu"
ODD = "<b>a_b & %{A:x:}"


@pytest.fixture
def desktop_bus(user, owned, monkeypatch):
    """The user is at a desktop, and is no test."""
    servers = owned(Servers())
    servers.start_bus()
    for name in ("CI", "PYTEST_CURRENT_TEST"):
        user.env.pop(name, None)
    user.env["DBUS_SESSION_BUS_ADDRESS"] = servers.env["DBUS_SESSION_BUS_ADDRESS"]
    return servers


def hotkey(user, *arguments):
    return user.spawn(*arguments, stdin=subprocess.DEVNULL).wait(60)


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


def test_the_button_of_a_real_notification_opens_the_file(screen, user, desktop_bus):
    def dunst(*words):
        return desktop_bus.run("dunstctl", *words, check=False).strip()

    (opener := user.home / "xdg-open").write_text(
        f'#!/bin/sh\nprintf %s "$1" >{user.home}/opened\n'
    )
    opener.chmod(0o700)
    user.env["PATH"] = f"{user.home}:{user.env['PATH']}"
    desktop_bus.start("dunst", ready=lambda: dunst("count", "displayed") == "0", **screen.env)
    assert hotkey(user, "screenshot", f"{ODD}.png") == 0
    until(lambda: dunst("count", "displayed") == "1")
    dunst("action")
    until(
        lambda: Path("opened").exists() and Path("opened").read_text() == f"{user.home}/{ODD}.png"
    )


def test_show_in_folder_asks_the_file_manager(screen, user, desktop_bus, owned):
    address, name = desktop_bus.env["DBUS_SESSION_BUS_ADDRESS"], "org.freedesktop.Notifications"
    methods = {"GetCapabilities": lambda: ("as", ["actions"]), "Notify": lambda *_: ("u", 7)}
    service = owned(Service(address, name, **methods))
    files = owned(Service(address, "org.freedesktop.FileManager1", ShowItems=lambda *_: (None,)))
    assert hotkey(user, "screenshot", "a #1.png") == 0
    assert "Show in folder" in until(lambda: service.calls[1:])[0][6]
    service.emit("/org/freedesktop/Notifications", name, "ActionInvoked", "us", 7, "folder")
    assert until(lambda: files.calls) == [("ShowItems", [f"file://{user.home}/a%20%231.png"], "")]


@pytest.mark.own_daemon
def test_the_tray_icon_steers_the_recording(x11, desktop_bus, owned):
    def menu():
        _, (_, _, items) = panel.call(item, "/Menu", DBUSMENU, "GetLayout", "iias", 0, -1, [])
        return {about["label"][1]: id for _, (id, about, _) in items}

    def click(label):
        id = until(lambda: menu().get(label))
        panel.call(item, "/Menu", DBUSMENU, "Event", "isvu", id, "clicked", ("s", ""), 0)

    x11.user.json("start", "quiet.mp4", "--name=quiet")
    x11.user.run("start", "a.mp4", "--replay=10s", "--name", ODD)
    address = desktop_bus.env["DBUS_SESSION_BUS_ADDRESS"]
    panel = owned(Service(address, "org.kde.StatusNotifierWatcher"))  # It starts late.
    ((_, item),) = until(lambda: panel.calls)
    assert list(menu()) == ["Pause", "Save", "Stop"]
    click("Pause")
    click("Resume")
    click("Save")
    until(lambda: list(x11.user.home.glob("**/replay-*.mp4")))
    click("Stop")
    until(lambda: not panel.has_owner(item))
    assert x11.ended(ODD).reason == "stop" and x11.status().name == "quiet"


def test_a_status_bar_follows_and_outlasts_the_daemon(screen, user):
    plain, waybar = (user.spawn("status", "--follow", *flags) for flags in ([], ["--json"]))
    name = ["--name", ODD]
    for command, sign, state in [
        ([], "", "idle"),
        (["start", *name], "●", "recording"),
        (["pause", "--toggle"], "⏸", "paused"),
        (["pause", "--toggle"], "●", "recording"),
        (["quit"], "", "idle"),
        (["start", *name], "●", "recording"),
    ]:
        if command:
            user.run(*command)
        line = f"{sign} <b>a_b & % {{A:x:}}" if sign else ""
        until(lambda line=line: plain.stdout.readline() == f"{line}\n")
        shown = next(one for one in map(json.loads, waybar.stdout) if one["class"] == state)
        assert shown["text"] == (sign and f"{sign} &lt;b&gt;a_b &amp; %{{A:x:}}")
    waybar.stdout.close()
    assert waybar.wait(20) == 0


def pick(x11, command, *steps):
    """Runs it, and works the mouse once slop has taken it."""
    process = x11.user.spawn(*command)
    until(
        lambda: any(
            "selection" in (one.waiting_for or "") for one in x11.client.status().recordings
        )
    )
    until(lambda: "slop" in x11.desktop.run("xwininfo", "-root", "-tree"))
    slop = next(one for one in family(x11.client.status().pid) if one.name() == "slop")
    for step in ("mousemove 5 5", *steps):
        x11.desktop.run("xdotool", *step.split())
        # slop asks for the mouse's state between naps, and would miss a step that came too soon.
        with contextlib.suppress(psutil.NoSuchProcess):
            naps = slop.num_ctx_switches().voluntary + 30
            until(lambda naps=naps: not alive(slop) or slop.num_ctx_switches().voluntary > naps)
    return process


def test_select_takes_a_region_or_a_window_and_toggle_asks_only_to_start(x11, owned):
    drag = "mousemove 100 100", "mousedown 1", "mousemove 200 150", "mousemove 300 200", "mouseup 1"
    assert pick(x11, ["toggle", "a.mp4", "--select"], *drag).wait() == 0
    x11.user.run("toggle", "--select")
    assert Video("a.mp4").size == pytest.approx((200, 100), abs=2)

    window = owned(Painter(x11.desktop.name, (20, 30, 400, 240), True, "mine"))
    window.draw_card(5)
    assert (
        pick(
            x11, ["start", "b.mp4", "--select"], "mousemove 50 200", "mousedown 1", "mouseup 1"
        ).wait()
        == 0
    )
    assert "'mine'" in x11.status().source and x11.stop().numbers == [5]

    cancelled = pick(x11, ["start", "c.mp4", "--select"], "mousedown 3", "mouseup 3")
    assert cancelled.wait() == 1 and "cancelled" in cancelled.stderr.read()
    assert not Path("c.mp4").exists()


@pytest.mark.own_daemon
def test_a_stop_ends_a_selection_and_a_missing_tool_is_named(x11):
    x11.user.start_daemon()
    process = pick(x11, ["toggle", "--select"])
    daemon = psutil.Process(x11.client.status().pid)
    x11.user.run("toggle", "--select", status=None)
    assert process.wait() == 1
    until(lambda: "slop" not in [one.name() for one in daemon.children(recursive=True)])
    assert "apt install slop" in x11.user.error("screenshot", "--select", env={"PATH": "/nowhere"})


@pytest.mark.parametrize("drags", [True, False], ids=["drag", "click"])
def test_slurp_picks_a_region_or_an_output_and_is_not_in_the_picture(log_in, owned, user, drags):
    sway, truth = log_in(Sway()), card.picture(640, 360)
    mouse = owned(Mouse(sway.name, sway.size))
    process = user.spawn("screenshot", "a.png", "--select", "--no-cursor")
    until(lambda: (recorder.grab() != truth)[-1].any(axis=1).all())  # slurp is on the screen.
    mouse.move(100, 50)
    mouse.press()
    if drags:
        mouse.move(299, 149)
    mouse.press(False)
    assert process.wait(20) == 0
    differs = np.array(Image.open("a.png")) != (truth[50:150, 100:300] if drags else truth)
    assert differs.any(axis=2).sum() < 24 * 24  # Headless sway always draws its pointer.


def test_through_the_portal_select_asks_each_time(log_in, user, client):
    stage = Stage(gnome := log_in(Gnome()), user, client)
    for number in (1, 2):
        stage.start(f"{number}.mp4", "--select")
        assert stage.stop().numbers == [0] and gnome.dialog.times_asked == number


def test_a_share_goes_on_after_a_lock_but_not_after_the_users_stop(log_in, owned, user, client):
    def is_suspended():
        return any("suspended" in note for note in stage.status().notes)

    stage, is_locked = Stage(gnome := log_in(Gnome()), user, client), True
    address = gnome.env["DBUS_SESSION_BUS_ADDRESS"]
    owned(Service(address, "org.gnome.ScreenSaver", GetActive=lambda: ("b", is_locked)))
    starting = user.spawn("start", "a.mp4", "--index")
    assert "unlocked" in starting.stderr.readline() and not gnome.dialog.times_asked
    is_locked = False
    assert starting.wait() == 0
    stage.play([1])
    is_locked = True
    gnome.dialog.end_sharing()
    until(is_suspended)
    client.pause()
    client.resume()
    gnome.show(2)
    is_locked = False
    until(lambda: not is_suspended())
    until(lambda: 2 in numbers_so_far("a.mp4"), interval=0.2)
    stage.play([3])
    gnome.dialog.end_sharing()
    assert stage.ended().reason == "share_ended" and gnome.dialog.times_asked == 1
    assert Video("a.mp4").numbers == [0, 1, 2, 3]
    assert Path("a.mp4.jsonl").read_text().count('"resume"') == 1


def test_a_delay_counts_down_and_what_came_in_it_is_not_recorded(screen, user):
    process = user.spawn("record", "a.mp4", "--delay=2s", "--duration=0.2", "--size=50%")
    assert "2 s" in process.stderr.readline()
    process.send_signal(signal.SIGSTOP)  # The delay cannot end before the picture has changed.
    screen.show(1)
    process.send_signal(signal.SIGCONT)
    assert "1 s" in process.stderr.readline() and process.wait() == 0
    user.run("clip", "a.mp4", "b.mp4", "--size=360p")
    assert (Video("a.mp4").size, Video("b.mp4").numbers) == ((320, 180), [1])
    assert Image.open(user.run("screenshot", "--size", "90P").stdout.strip()).size == (160, 90)
    assert "720p" in user.error("screenshot", "--size", "big", status=2)


def test_the_live_line_fits_and_says_what_matters(screen, user):
    ours, theirs = pty.openpty()
    user.spawn("record", f"{'long-' * 30}name.mp4", stderr=theirs)
    lines = [one for one in read_until(ours, "Ctrl-C stops").split("\r") if "Ctrl-C" in one]
    assert all(len(line.removesuffix("\x1b[K")) < 80 for line in lines)
    assert all(part in lines[-1] for part in ("name.mp4", screen.name, "Ctrl-C"))


def test_what_sources_prints_can_be_given_back(screen, user, owned):
    window = owned(Painter(screen.name, (0, 0, 200, 100), True, 'it\'s \u200e"$odd"\\'))
    until(window.is_shown)
    lines = {
        words[0]: words[1:] for words in map(shlex.split, user.run("sources").stdout.splitlines())
    }
    (number, name, region, *_), (id, _, title) = lines["monitor"], lines["window"]
    for option, value in [
        *(("--monitor", one) for one in (number, name)),
        *(("--window", one) for one in (id, title)),
        ("--region", region),
        ("--display", lines["display"][0]),
    ]:
        user.run("screenshot", "a.png", "--overwrite", option, value)
