"""Which clicks and keys get into the index."""

import os
import signal
from pathlib import Path

import pytest
from xcffib import xproto, xtest

from rig.index import input_rows, presses, typed
from rig.waiting import paced, until
from rig.x11 import Painter, popup_of


def strike(screen, *keycodes):
    """Holds those keys down in turn, as a keyboard would, with no regard for the layout."""
    fake = screen.painter.connection(xtest.key)
    with screen.painter.at_once():
        for kind, code in [
            *((2, code) for code in keycodes),
            *((3, code) for code in keycodes[::-1]),
        ]:
            fake.FakeInput(kind, code, 0, 0, 0, 0, 0)


SHIFT, CONTROL, ALT_GR, Q, Y, E, ACUTE, SPACE, TAB = 50, 37, 108, 24, 29, 26, 21, 65, 23


@pytest.mark.parametrize(
    ("level", "expected"),
    [("keys", "yZ@é @<z><Tab>"), ("shortcuts", "<z><Tab>"), ("clicks", "")],
)
def test_the_layout_gives_the_text_and_a_lower_level_holds_none(x11, level, expected):
    strike(x11.desktop, SHIFT)
    x11.start("a.mp4", "--input", level)
    strike(x11.desktop, Y)
    x11.client.mark()
    x11.desktop.run("setxkbmap", "de")
    for keys in ((SHIFT, Y), (ALT_GR, Q), (ACUTE,), (E,), (SPACE,), (CONTROL, ALT_GR, Q)):
        strike(x11.desktop, *keys)
    strike(x11.desktop, CONTROL, Y)
    strike(x11.desktop, SHIFT, TAB)
    x11.client.stop()
    assert typed() == expected


def test_nothing_is_listened_to_unless_asked_or_kept_in_a_pause(x11, do):
    x11.start("plain.mp4", "--index", "--name=plain")
    x11.start("a.mp4", "--input=keys", "--name=a")
    do("mousemove 10 10 click 1 key a")
    x11.client.pause("a")
    do("mousemove 20 20 click 1 key b")
    x11.client.resume("a")
    do("mousemove 30 30 click 1 key c")
    assert x11.status("plain").input is None
    x11.client.stop("plain"), x11.client.stop("a")
    assert (typed(), presses(), input_rows("plain.mp4")) == ("ac", [(10, 10), (30, 30)], [])


@pytest.mark.parametrize(
    "flags", ["--mask=50x50+350+50", "--region=290x300+0+0", "--window=public"]
)
@pytest.mark.parametrize("focus", ["pointer", "explicit"])
def test_nothing_is_kept_of_a_window_that_is_masked_or_not_recorded(x11, owned, do, flags, focus):
    public = owned(Painter(x11.desktop.name, (0, 0, 200, 200), title="public"))
    secret = owned(Painter(x11.desktop.name, (300, 0, 200, 200), title="secret"))
    until(lambda: public.is_shown() and secret.is_shown())
    x11.start("a.mp4", "--input=keys", flags)
    for window, place, key in (
        (public, "60 60", "a"),
        (secret, "360 60", "x"),
        (public, "70 70", "b"),
    ):
        # One command, so that the focus moves on right behind the key.
        focusing = f"windowfocus {window.window}" if focus == "explicit" else ""
        leaving = f"windowfocus {public.window}" if focusing and window is secret else ""
        do(f"mousemove {place} click 1", focusing, f"key --delay 0 {key}", leaving)
        x11.client.mark()
    # A password prompt grabs the keyboard, and leaves the focus and the pointer where they are.
    secret.core.GrabKeyboard(False, secret.window, 0, *[xproto.GrabMode.Async] * 2).reply()
    do("key y")
    secret.core.UngrabKeyboardChecked(0).check()
    do("key c")
    x11.client.stop()
    assert (typed(), presses()) == ("abc", [(60, 60), (70, 70)])


def test_keys_keep_their_windows_when_the_listener_falls_behind(x11, owned, do):
    public = owned(Painter(x11.desktop.name, (0, 0, 200, 200), title="public"))
    secret = owned(Painter(x11.desktop.name, (300, 0, 200, 200), title="secret"))
    until(lambda: public.is_shown() and secret.is_shown())
    pid = x11.start("a.mp4", "--input=keys", "--window=public").pid
    os.kill(pid, signal.SIGSTOP)
    for window, key in (public, "a"), (secret, "x"), (public, "b"), (secret, "y"), (public, "c"):
        do(f"windowfocus {window.window} key --delay 0 {key}")
    os.kill(pid, signal.SIGCONT)
    x11.client.stop()
    assert typed() == "abc"


@pytest.mark.parametrize(
    ("flags", "kept"),
    [([], "abc"), (["--mask=9x9+180+180"], "b"), (["--desktop-mask=9x9+510+310"], "ab")],
)
def test_keys_go_on_in_the_programs_own_dialogs(x11, owned, do, flags, kept):
    main = owned(Painter(x11.desktop.name, (0, 0, 200, 200), title="public"))
    windows = {
        "a": main.window,
        "b": popup_of(main, (20, 20, 50, 50), managed=True, owner=main.window),
        "c": popup_of(main, (500, 300, 50, 50), managed=True, owner=main.window),  # It is moved.
        "x": popup_of(main, (300, 20, 50, 50), managed=True),
    }
    x11.start("a.mp4", "--input=keys", f"--window={main.window:#x}", *flags)
    for key, window in windows.items():
        do(f"windowfocus {window} key {key}")
    x11.client.stop()
    assert typed() == kept


def test_a_thousand_events_a_second_all_arrive_and_survive_a_kill(x11):
    def written():
        return "".join(path.read_text() for path in Path("out").glob("*.jsonl"))

    pid = x11.start("out", "--segment=1", "--input=keys", "--size=320x180").pid
    fake = x11.desktop.painter.connection(xtest.key)
    for step in paced(range(750), 250):
        x11.desktop.move_pointer(step % 300 * 2, 100)
        with x11.desktop.painter.at_once():
            for kind, detail in (4, 1), (5, 1), (2, Q), (3, Q), (4, 4), (5, 4):
                fake.FakeInput(kind, detail, 0, 0, 0, 0, 0)
    until(lambda: written().count('"scroll"') == 750, interval=0.1)
    os.kill(pid, signal.SIGKILL)
    assert presses("out/*") == [(step % 300, 50) for step in range(750)]
    assert len(input_rows("out/*")) == 3000 and typed("out/*") == "q" * 750
