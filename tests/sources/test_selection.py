"""Picking with the mouse."""

import contextlib
from pathlib import Path

import numpy as np
import psutil
import pytest
from PIL import Image

import recorder
from rig import card
from rig.portal import Gnome
from rig.stage import Stage
from rig.user import alive, family
from rig.video import Video
from rig.waiting import until
from rig.wayland import Mouse, Sway
from rig.x11 import Painter


def pick(x11, command, *steps):
    """Runs it, and works the mouse once slop has taken it."""
    process = x11.user.spawn(*command)
    status = x11.client.status
    until(lambda: any("selection" in (one.waiting_for or "") for one in status().recordings))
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
    click = "mousemove 50 200", "mousedown 1", "mouseup 1"
    assert pick(x11, ["start", "b.mp4", "--select"], *click).wait() == 0
    assert "'mine'" in x11.status().source and x11.stop().numbers == [5]

    cancelled = pick(x11, ["start", "c.mp4", "--select"], "mousedown 3", "mouseup 3")
    assert cancelled.wait() == 130 and "cancelled" in cancelled.stderr.read()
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


def test_a_start_whose_command_is_interrupted_does_not_happen_later(x11):
    pick(x11, ["start", "a.mp4", "--select"]).terminate()
    until(lambda: x11.client.status().recordings == [])
    assert not Path("a.mp4").exists()
