"""Clicks and keys in the index, on the picture, and as actions."""

import json
import os
import signal
from pathlib import Path

import numpy as np
import pytest
from xcffib import xproto, xtest

import recorder
from rig import card
from rig.receivers import free_port
from rig.user import make_keys
from rig.video import Video
from rig.waiting import paced, until
from rig.wayland import Sway
from rig.x11 import Painter, popup_of

INPUT = ("button", "scroll", "key")


def rows(pattern="a.mp4"):
    lines = (line for path in sorted(Path().glob(f"{pattern}.jsonl")) for line in path.open())
    return [row for row in map(json.loads, lines) if row.get("type") in INPUT]


def typed(pattern="a.mp4"):
    return "".join(
        row["text"] or f"<{row['key']}>" for row in rows(pattern) if row["type"] == "key"
    )


def presses(pattern="a.mp4"):
    return [tuple(row["position"]) for row in rows(pattern) if row.get("pressed")]


@pytest.fixture
def do(screen):
    return lambda *steps: screen.run("xdotool", *(w for step in steps for w in step.split()))


def test_each_kind_of_action_comes_back(x11, do):
    assert x11.start("a.mp4", "--input=keys", "--region=400x300+100+50").input == "keys"
    do("mousemove 150 100 click 1 mousemove 200 120 mousedown 3 mousemove 300 200 mouseup 3")
    do("click --repeat 3 --delay 10 5 click 4 key ctrl+shift+t Return")
    x11.desktop.run("xdotool", "type", "Hi, é€ж!")
    x11.user.run("mark", "done", "--data", '{"tool": [1, "é"]}')
    assert "input: keys" in x11.user.run("status").stdout
    x11.client.stop()
    found = list(recorder.actions("a.mp4"))
    assert [(one.type, one.position, one.text or one.scroll or one.button) for one in found] == [
        ("click", (50, 50), "left"),
        ("drag", (100, 70), "right"),
        ("scroll", (200, 150), (0, 3)),
        ("scroll", (200, 150), (0, -1)),
        ("shortcut", (200, 150), "ctrl+shift+t"),
        ("shortcut", (200, 150), "Return"),
        ("text", (200, 150), "Hi, é€ж!"),
        ("mark", None, "done"),
    ]
    assert found[1].end_position == (200, 150) and found[-1].data == {"tool": [1, "é"]}
    assert found[0].before.shape == found[0].after.shape == (300, 400, 3)
    assert "ctrl+shift+t" in Path(recorder.review("a.mp4")).read_text()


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
    assert (typed(), presses(), rows("plain.mp4")) == ("ac", [(10, 10), (30, 30)], [])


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


def test_a_press_and_a_release_with_a_pause_between_them_are_no_drag(x11, do):
    x11.start("a.mp4", "--input=clicks")
    do("mousemove 200 200 mousedown 1")
    x11.client.pause()
    do("mouseup 1 sleep 0.2 mousedown 1")
    x11.client.resume()
    do("mousemove 20 20 mouseup 1")
    x11.client.stop()
    assert [(one.type, one.position) for one in recorder.actions("a.mp4")] == [
        ("click", (200, 200))
    ]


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
    assert len(rows("out/*")) == 3000 and typed("out/*") == "q" * 750


@pytest.mark.parametrize("flags", ["", "--fps=5", "--segment=1", "--show-input"])
def test_before_never_shows_the_effect_and_after_does(x11, flags):
    def is_taken(number):
        """A ring changes the picture too, so the index is asked where the changes were."""
        frames = (line for one in Path().glob("**/*.jsonl") for line in one.open())
        places = (json.loads(line).get("changed", ()) for line in frames if line[-1] == "\n")
        return sum(any(y < 40 for _, y, _, _ in changed) for changed in places) > number

    path = x11.start("a", "--input=clicks", *flags.split()).output
    fake = x11.desktop.painter.connection(xtest.key)
    x11.desktop.move_pointer(500, 200)
    for number in paced(range(1, 9), 1 / 0.313):
        with x11.desktop.painter.at_once():  # The effect is there in the instant of the click.
            fake.FakeInput(4, 1, 0, 0, 0, 0, 0), fake.FakeInput(5, 1, 0, 0, 0, 0, 0)
            x11.desktop.painter.put(card.counter(number), card.CELL, card.CELL)
        until(lambda number=number: is_taken(number), interval=0.03)
        x11.run_for(0.1)
    x11.client.stop()
    assert [
        (card.read_counter(one.before[..., 1]), card.read_counter(one.after[..., 1]))
        for one in recorder.actions(path)
    ] == [(number, number + 1) for number in range(8)]


def drawn(rgb):
    """Whether there is a ring around 400,180, and a caption at the bottom."""
    rgb, scale = rgb.astype(int), rgb.shape[1] / 640
    around = rgb[int(130 * scale) : int(230 * scale), int(350 * scale) : int(450 * scale)]
    bottom = rgb[int(290 * scale) : int(325 * scale), int(290 * scale) : int(350 * scale)]
    return bool((around[..., 0] - around[..., 2] > 120).any()), bool(
        (bottom.max(axis=2) < 45).any()
    )


@pytest.mark.parametrize(
    "flags",
    ["--replay=1m", "--size=320x180", "--convert=gpu --size=320x180", "--capture=texture"],
)
def test_input_is_drawn_in_the_video_and_goes_again(x11, do, flags):
    x11.start("a.mp4", "--show-input", "--input=keys", "--no-cursor", *flags.split())
    # The keys come first, since their caption lasts longer than the click's ring.
    with x11.change():
        do("mousemove 400 180 key --delay 0 h e l l o click 1")
    assert drawn(recorder.grab(cursor=False)) == (False, False)
    x11.run_for(1.6)
    states = [drawn(shot.rgb) for shot in x11.stop().shots]
    assert states[0] == states[-1] == (False, False)
    assert {(True, True), (False, True)} <= set(states)


def test_a_clean_recording_gets_its_captions_afterwards(x11, do):
    x11.start("a.mp4", "--input=keys", "--no-cursor")
    x11.run_for(0.5)
    do("mousemove 400 180 key --delay 0 h e l l o click 1")
    x11.run_for(0.3)
    assert {drawn(shot.rgb) for shot in x11.stop().shots} == {(False, False)}
    recorder.clip("a.mp4", "b.mp4", start=0.2, captions=True, size="1280x720")
    seen = [(shot.time, drawn(shot.rgb)) for shot in Video("b.mp4").shots]
    last_key = max(row["time"] for row in rows("b.mp4") if row["type"] == "key")
    assert (True, True) in [what for _, what in seen]
    assert all(caption for time, (_, caption) in seen if 0.02 < time - last_key < 1.48)
    assert (typed("b.mp4"), presses("b.mp4")) == ("hello", [(800, 360)])
    made = recorder.clip("a.mp4", "c.mp4", captions=True, mask="20x20+390+170")
    assert rows("c.mp4") == [] and "keys are left out" in made.notes[0]


def test_show_input_alone_keeps_nothing(x11, do):
    assert x11.start("a.mp4", "--show-input", "--index").input == "clicks"
    x11.desktop.move_pointer(400, 180)
    x11.client.mark()
    with x11.change():
        do("key --delay 0 h e l l o click 1")
    assert {drawn(shot.rgb) for shot in x11.stop().shots} == {(False, False), (True, False)}
    assert rows() == []


def test_wayland_says_that_it_has_none_and_takes_data(log_in, user):
    log_in(Sway())
    assert "Wayland" in user.run("start", "a.mp4", "--input=clicks").stderr
    assert "expected JSON" in user.error("mark", "--data", "{tool: 1}", status=2)
    user.run("mark", "--data", "[1]")
    assert user.json("stop")["input"] is None
    assert [one.data for one in recorder.actions("a.mp4")] == [[1]]


def test_data_is_kept_without_an_index(screen):
    with recorder.record("a.mp4") as video:
        video.mark("step", data={"tool": "click"})
        with pytest.raises(recorder.UsageError, match="JSON"):
            video.mark(data=np.zeros(1))
    assert [(one.text, one.data) for one in recorder.actions("a.mp4")] == [
        ("step", {"tool": "click"})
    ]


@pytest.mark.own_daemon
def test_a_remote_client_gets_only_the_input_that_is_allowed(screen, user, client, do):
    server, key = make_keys()
    address = f"tcp://127.0.0.1:{free_port(2)}"
    user.write_config(
        f"[daemon]\nallow_input = 'clicks'\nlisten = '{address}'\noutput_folder = '.'"
    )
    user.run("daemon", "--detach", f"--allow={key}")
    with recorder.Client(connect=address, server_key=server, key_file="c") as remote:
        with pytest.raises(recorder.UsageError, match="allow_input"):
            remote.start(input="shortcuts", show_input=True)
        assert remote.start(input="clicks", name="its").input == "clicks"
        client.start("a.mp4", input="keys", replay="1m", name="ours")
        do("mousemove 10 10 click 1 key a ctrl+c")
        remote.save("saved.mp4", download=True)
        client.stop("ours")
        remote.clip("a.mp4", "clip.mp4", download=True)
    assert [(typed(name), presses(name)) for name in ("a.mp4", "saved.mp4", "clip.mp4")] == [
        (keys, [(10, 10)]) for keys in ("a<c>", "", "")
    ]
