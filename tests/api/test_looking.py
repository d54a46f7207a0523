"""`grab` and the waits."""

import itertools
import math
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from functools import partial

import numpy as np
import pytest

import recorder
from recorder.api import looking
from recorder.sources.x11 import source as x11_source
from recorder.tools import viewer, watcher
from rig import card
from rig.footage import text
from rig.manual import CHECKOUT
from rig.timetable import Timetable
from rig.waiting import paced, until
from rig.x11 import Painter, Xvfb


def number(rgb):
    return card.read_counter(rgb[..., 1])


@pytest.fixture
def clock(screen, monkeypatch):
    """The waits go by this clock, and not by the machine's."""
    clock = Timetable(screen)
    monkeypatch.setattr(looking, "_pool", looking._Pool())  # Its viewers remember that clock.
    monkeypatch.setattr(viewer, "wait_readable", clock.wait_readable)
    for module in (viewer, watcher, x11_source):
        monkeypatch.setattr(module, "time", clock)
    return clock


@contextmanager
def meanwhile(steps, rate):
    """Takes one of the steps at that rate, on another thread."""
    done = threading.Event()

    def run():
        for step in paced(steps, rate):
            if done.is_set():
                return
            step()

    (thread := threading.Thread(target=run)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def test_grab_gives_the_screen_as_it_is_now(desktop, monkeypatch):
    # The portal's stream cannot be asked, and on a crowded machine its picture takes longer.
    monkeypatch.setattr("recorder.sources.portal.share._IN_FLIGHT_SECONDS", 1.5)
    screen = desktop()
    for shown in (1, 2, 3):
        screen.show(shown)
        picture = recorder.grab(cursor=False)
        assert number(picture) == shown
        picture[:] = 0
    assert np.array_equal(recorder.grab(cursor=False)[60:], card.picture(640, 360, 3)[60:])
    assert recorder.grab(region="320x200+0+0", size="160x100").shape == (100, 160, 3)


def test_grab_follows_the_settings_and_the_display(user, monkeypatch, owned):
    first = Xvfb()
    monkeypatch.setenv("DISPLAY", first.name)
    assert recorder.grab()[0, 0].any()
    user.write_config("mask = '10x10+0+0'")
    assert not recorder.grab()[0, 0].any()
    first.process.send_signal(signal.SIGSTOP)
    with pytest.raises(recorder.CaptureError, match="does not answer"):
        recorder.grab()
    first.process.send_signal(signal.SIGCONT)
    recorder.grab()
    first.close()
    monkeypatch.setenv("DISPLAY", owned(Xvfb((320, 240))).name)
    assert recorder.grab().shape == (240, 320, 3)


def test_grab_follows_the_focus_a_title_and_the_size(screen, owned):
    def focus(window):
        screen.run("xdotool", "windowfocus", "--sync", str(window.window))

    def rename(window, title):
        with window.at_once():
            name, utf8 = window.atom("_NET_WM_NAME"), window.atom("UTF8_STRING")
            window.core.ChangeProperty(0, window.window, name, utf8, 8, len(title), title.encode())

    wide = owned(Painter(screen.name, (0, 0, 300, 100), True, "editor"))
    tall = owned(Painter(screen.name, (320, 0, 100, 200), True, "shell"))
    until(lambda: wide.is_shown() and tall.is_shown())
    for window, shape in (wide, (100, 300)), (tall, (200, 100)):
        focus(window)
        assert recorder.grab(window="active").shape[:2] == shape
    assert recorder.grab(window="editor").shape[:2] == (100, 300)
    rename(wide, "closed")
    rename(tall, "editor")
    assert recorder.grab(window="editor").shape[:2] == (200, 100)
    recorder.grab(window="editor", wait=20)
    rename(tall, "shell")
    threading.Timer(0.3, rename, (wide, "editor")).start()
    assert recorder.grab(window="editor", wait=20).shape[:2] == (100, 300)
    assert recorder.grab(size="50%").shape[:2] == (180, 320)
    screen.resize(320, 240)
    assert recorder.grab(size="50%").shape[:2] == (120, 160)


def test_wait_still_returns_only_a_picture_that_has_stood_that_long(desktop):
    def show(shown):
        begun[shown] = time.monotonic()
        screen.show(shown)
        done[shown] = time.monotonic()

    screen, begun, done = desktop(), {}, {}
    recorder.grab()
    show(1)
    with meanwhile([partial(show, shown) for shown in range(2, 9)], 10):
        settled = number(recorder.wait_still("500ms", timeout=20))
        returned_at = time.monotonic()
    # It is the last one, unless the machine has held up the drawing for that long.
    assert min(returned_at, done.get(settled + 1, math.inf)) - begun[settled] > 0.45


def test_wait_still_returns_the_settled_picture_on_time(screen, clock):
    clock.plan([partial(screen.show, shown) for shown in range(1, 9)], 10)
    assert number(recorder.wait_still("500ms", timeout=20)) == 8
    assert 0.5 <= clock.now - clock.last_step_at < 0.52


def test_a_screen_that_never_rests_and_one_where_only_the_pointer_moves(screen, clock):
    clock.plan((partial(screen.show, shown) for shown in itertools.count(1)), 20)
    with pytest.raises(recorder.DeadlineError, match="not still"):
        recorder.wait_still(1, timeout=1.2)
    recorder.wait_still(0.3, timeout=1, region="100x100+300+150")
    clock.plan((partial(screen.move_pointer, x, 200) for x in itertools.count()), 20)
    with pytest.raises(recorder.DeadlineError, match="did not change"):
        recorder.wait_change(timeout=0.5)


def test_the_wait_command(screen, user):
    with meanwhile((partial(screen.show, shown) for shown in itertools.count(1)), 20):
        assert "not still" in user.error("wait", "--still=1m", "--timeout=0.2s")
        user.run("wait", "--change")
        user.run("wait", "--still=0.3s", "--region=100x100+300+150", "--timeout=20")
    assert "did not change" in user.error("wait", "--change", "--timeout=0.2s")
    assert "--still" in user.error("wait", status=2)


@pytest.mark.parametrize("size", [(1, 18), (9, 18), (9, 2)], ids=["bar", "block", "underline"])
def test_a_caret_is_no_change_but_a_letter_is(screen, clock, size):
    screen.draw(np.full((40, 100, 3), 255), 300, 200)
    blinks = [partial(screen.draw, np.full((*size[::-1], 3), grey), 310, 210) for grey in (0, 255)]
    clock.plan(itertools.cycle(blinks), 4)
    with pytest.raises(recorder.DeadlineError):
        recorder.wait_change(timeout=1.6)
    recorder.wait_still(0.8, timeout=1)
    for letter, x in ("e", 330), ("l", 360):
        clock.plan([partial(screen.draw, text(letter, (20, 26)), x, 205)], 2)
        assert recorder.wait_change(timeout=10)[205:230, x : x + 20].min() < 100


def test_a_light_of_a_carets_shape_that_does_not_go_back_is_a_change(screen, clock):
    screen.draw(np.full((40, 100, 3), 255), 300, 200)
    colours = (255, 0, 0), (0, 255, 0)
    clock.plan([partial(screen.draw, np.full((20, 12, 3), rgb), 310, 210) for rgb in colours], 3)
    assert recorder.wait_change(timeout=10)[215, 315].tolist() == [0, 255, 0]


def test_a_progress_bar_that_creeps_is_not_still(screen, clock):
    screen.draw(np.full((40, 200, 3), 255), 300, 200)
    steps = [partial(screen.draw, np.zeros((14, 2, 3)), 310 + 2 * n, 210) for n in range(8)]
    clock.plan(steps, 5, first_after=0.01)
    assert not recorder.wait_still(0.35, timeout=20)[215, 325].any()


def test_a_real_terminal_settles(screen):
    with subprocess.Popen(["xterm", "-bc", "-e", "cat"]) as terminal:
        try:
            screen.move_pointer(50, 50)
            until(lambda: number(recorder.grab()) != 0)
            recorder.wait_still(1.5, timeout=10)
        finally:
            terminal.kill()


def test_a_recording_looks_at_its_own_display_with_its_masks(user):
    def paint(video, number):
        code = f"from rig.x11 import Painter; (it := Painter(None)).draw_card({number}); input()"
        env = video.env | {"PYTHONPATH": str(CHECKOUT)}
        user.spawn("-c", code, program=sys.executable, env=env, stdin=subprocess.PIPE)
        until(lambda: card.read_counter(video.grab()[..., 1]) == number)

    before = dict(os.environ)
    with (
        recorder.record("a.mp4", virtual="640x360", mask="50x50+300+200") as first,
        recorder.record("b.mp4", virtual="400x300") as second,
    ):
        paint(first, 1), paint(second, 2)
        assert (second.wait_still(0.05, timeout=20) == card.picture(400, 300, 2)).all()
        part = first.grab(region="100x100+300+200", mask="10x10+390+290")
        assert part.any() and not part[:50, :50].any() and not part[90:, 90:].any()
        with pytest.raises(recorder.DeadlineError):
            first.wait_change(timeout=0.05)
    assert dict(os.environ) == before
    with pytest.raises(recorder.StateError, match="ended"):
        first.grab()
