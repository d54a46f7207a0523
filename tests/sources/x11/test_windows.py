"""One X11 window, under a real window manager and without one."""

import subprocess

import numpy as np
import pytest
from xcffib.xproto import CW, ConfigWindow

from recorder.sources.x11.windows import decode_compound_text
from rig import card
from rig.video import Video, numbers_so_far
from rig.waiting import until
from rig.x11 import Painter, cover


def has_magenta(video):
    return any((shot.rgb[110:, :, 0] - shot.rgb[110:, :, 1]).max() > 100 for shot in video.shots)


def test_it_follows_moves_and_shows_nothing_of_what_covers_it(x11, open_window, owned, convert):
    screen, x11.desktop = x11.desktop, (window := open_window())
    cover(screen, owned)
    started = x11.start(
        "a.mp4", "--window", "E\u0301TUDE\u00a0—", "--convert", convert, "--mask", "40x40+0+120"
    )
    window.draw_card(0)  # as a program does when it is exposed
    x11.client.mark()
    x11.play([1])
    window.core.ConfigureWindow(window.window, ConfigWindow.X | ConfigWindow.Y, [350, 200])
    x11.play([2, 3])
    video = x11.stop()
    assert (started.width, started.height, video.numbers) == (400, 240, [0, 1, 2, 3])
    assert not has_magenta(video)
    expected = card.picture(400, 240, 3)
    expected[120:160, :40] = 0
    assert np.abs(video.last.rgb - expected)[100:].mean() < 1


def test_it_follows_a_resize_holds_while_minimised_and_ends_with_the_window(x11, open_window):
    screen, x11.desktop = x11.desktop, (window := open_window())
    window.core.ChangeWindowAttributes(window.window, CW.BackPixel, [0xFFFFFF])
    x11.start("a.mp4", "--window", hex(window.window))
    events = x11.client.events(timeout=20)
    x11.play([1])
    window.core.UnmapWindow(window.window)
    until(lambda: not window.is_shown())
    x11.run_for(1.2)
    window.core.MapWindow(window.window)
    until(window.is_shown)
    # A program draws whenever it is exposed, and the recorder exposes it once more.
    until(lambda: window.draw_card(2) or 2 in numbers_so_far("a.mp4"), interval=0.1)
    screen.run("xdotool", "windowsize", "--sync", str(window.window), "800", "480")
    assert next(events)["size"] == "800x480"
    window.width, window.height = 800, 480
    until(
        lambda: window.draw_card(3) or card.read_counter(Video("a.mp4").last.luma, scale=0.5) == 3,
        interval=0.2,
    )
    window.core.DestroyWindow(window.window)
    window.connection.flush()
    ended, video = x11.ended(), Video("a.mp4")
    assert (ended.state, ended.reason, video.size) == ("stopped", "window_closed", (400, 240))
    held = [shot.number for shot in video.shots if 0 <= shot.time - video.time_of(1) < 1.1]
    assert all(shot.luma.max() > 200 for shot in video.shots)  # never a black frame
    assert set(held) == {1} and 2 in video.numbers
    assert card.read_counter(video.last.luma, scale=0.5) == 3


def test_titles_are_listed_and_never_guessed(screen, user, open_window):
    one = open_window("notes - Editor", 1, (0, 0, 320, 120))
    two = open_window("notes", 2, (0, 200, 320, 120))
    listed = {window["title"]: window["id"] for window in user.json("sources")["windows"]}
    assert listed == {"notes - Editor": hex(one.window), "notes": hex(two.window)}
    message = user.error("record", "a.mp4", "--window", "note", status=2)
    assert "several" in message and hex(one.window) in message and hex(two.window) in message
    for absent in ("nothing", "0x12345", "0"):
        assert "no window" in user.error("record", "a.mp4", "--window", absent, status=2)
    user.run("record", "a.mp4", "--window", "notes", "--duration", "0.2")
    assert Video("a.mp4").numbers == [2]


def test_a_reply_of_any_size_arrives(screen, client, owned):
    titles = [f"{number} " + "𝄞" * 1000 for number in range(40)]
    for title in titles:
        until(owned(Painter(screen.name, (0, 0, 50, 50), title=title)).is_shown)
    assert [window.title for window in client.sources().windows] == titles


def test_waiting_for_a_window(screen, user, open_window):
    process = user.spawn("screenshot", "a.png", "--window", "late", "--wait", "20")
    assert "waiting for the window" in process.stderr.readline()
    open_window("late")
    assert process.wait() == 0


def place_of(window):
    found = window.core.TranslateCoordinates(window.window, window.screen.root, 0, 0).reply()
    return found.dst_x, found.dst_y


@pytest.mark.parametrize("where", ["config", "environment"])
def test_a_stored_mask_hides_the_desktop_and_a_given_one_the_window(
    x11, open_window, where, monkeypatch
):
    screen, x11.desktop = x11.desktop, (window := open_window("card"))
    if where == "config":
        x11.user.write_config("mask = '640x40+0+200'")
    else:
        monkeypatch.setenv("RECORDER_MASK", "640x40+0+200")
    x11.start("a.mkv", "--window=card", "--mask=10x10+0+0", "--codec=ffv1", "--no-cursor")
    hidden_rows = []
    for number, top in ((1, 30), (2, 80)):
        screen.run("xdotool", "windowmove", "--sync", str(window.window), "20", str(top))
        x11.client.mark()
        hidden_rows.append(200 - place_of(window)[1])
        x11.play([number])
    video = x11.stop()
    for number, row in enumerate(hidden_rows, 1):
        rgb = next(one.rgb for one in video.shots if one.number == number)
        assert rgb[row : row + 40].max() < 3 and rgb[:10, :10].max() < 3
        assert rgb[[row - 1, row + 40], 330:].min() > 50


TITLE = "Тест 日本 — café"
_LABEL = "'hello hello hello\\n' * 9"
PROGRAMS = {
    "xterm": ["xterm", "-T", TITLE, "-e", "ls -l /usr /usr/lib; sleep 99"],
    "tk": f"import tkinter as t; r = t.Tk(); r.title({TITLE!r}); t.Label(text={_LABEL}).pack();"
    "r.mainloop()",
    "gtk": "import gi; gi.require_version('Gtk', '3.0'); from gi.repository import Gtk;"
    f"w = Gtk.Window(title={TITLE!r}); w.add(Gtk.Label(label={_LABEL})); w.show_all(); Gtk.main()",
    "qt": "from PyQt5.QtWidgets import *; a = QApplication([]);"
    f"w = QLabel({_LABEL}); w.setWindowTitle({TITLE!r}); w.show(); a.exec_()",
}


@pytest.mark.slow
@pytest.mark.parametrize("program", PROGRAMS)
def test_a_covered_window_of_a_real_toolkit_is_whole_at_once(
    x11, screen, user, open_window, owned, program
):
    command = PROGRAMS[program]
    name, *arguments = ["/usr/bin/python3", "-c", command] if isinstance(command, str) else command
    user.spawn(*arguments, program=name, env={"LANG": "C.UTF-8"}, stderr=subprocess.DEVNULL)
    flags, seen = ["--window", TITLE, "--wait=30", "--no-cursor"], []

    def settled():
        seen.append(x11.screenshot(*flags))
        return len(seen) > 2 and seen[-1].std() > 10 and np.array_equal(seen[-1], seen[-3])

    until(settled, 60, interval=0.2)
    for top in range(20, 360, 40):
        with (stripe := owned(Painter(screen.name, (0, top, 640, 20)))).at_once():
            stripe.put(np.full((20, 640, 3), (255, 0, 255), np.uint8))
    assert np.abs(x11.screenshot(*flags) - seen[-1].astype(int)).mean() < 0.3
    x11.record("a.mp4", "--duration=0.1", *flags)
    height, width = seen[-1].shape[:2]
    assert np.abs(Video("a.mp4").shots[0].rgb[:height, :width] - seen[-1]).mean() < 4


def test_a_shadow_that_the_program_draws_is_left_out(x11, open_window):
    window = open_window("card")
    with window.at_once():
        extents = np.array([10, 30, 5, 20], np.uint32).tobytes()
        atom = window.atom("_GTK_FRAME_EXTENTS")
        window.core.ChangeProperty(0, window.window, atom, window.atom("CARDINAL"), 32, 4, extents)
    picture = x11.screenshot("--window=card", "--no-cursor")
    assert (picture == card.picture(400, 240)[5:-20, 10:-30]).all()


def test_a_title_is_found_as_it_is_read_and_a_frame_stands_for_its_window(x11, open_window):
    window = open_window("\u2068Report\u2069  -\tEditor")
    parent = window.core.QueryTree(window.window).reply().parent
    frame = window.window if parent == window.screen.root else parent
    for name in ("report - editor", hex(frame)):
        assert x11.screenshot("--window", name).shape == (240, 400, 3)


def test_compound_text():
    data = b"\x1b-L\xc2\xd5\xe1\xe2 \x1b$(BF|K\\\x1b(B \x1b%G\xe2\x80\x94\x1b%@ caf\x1b-A\xe9"
    assert decode_compound_text(data) == TITLE


def test_the_pointer_on_a_covering_window_is_not_drawn(x11, screen, open_window, owned):
    window = open_window("card")
    screen.move_pointer(*np.add(place_of(window), (200, 150)).tolist())
    assert (x11.screenshot("--window=card") != card.picture(400, 240)).any()
    owned(Painter(screen.name, (0, 0, 640, 360))).is_shown()
    without_pointer = x11.screenshot("--window=card", "--no-cursor")
    assert np.array_equal(x11.screenshot("--window=card"), without_pointer)


def test_the_active_window(x11, open_window):
    first, _ = open_window("one", 1), open_window("two", 2, (300, 280, 320, 180))
    x11.desktop.run("xdotool", "windowfocus", "--sync", str(first.window))
    first.draw_card(1)
    x11.user.run("start", "a.mp4", "--window", "active", "--delay", "0.3s")
    assert x11.stop().numbers == [1]


@pytest.mark.parametrize(
    "flags",
    [
        "--desktop-mask=250x150+150+160",
        *(pytest.param(one, marks=pytest.mark.slow) for one in ("", "--capture=texture")),
    ],
)
@pytest.mark.parametrize(
    "how",
    [
        "grows",
        *(pytest.param(one, marks=pytest.mark.slow) for one in ("is mapped again", "opens a menu")),
    ],
)
def test_a_busy_window_with_no_background_brings_in_no_other_pixels(
    x11, open_window, owned, flags, how
):
    cover(x11.desktop, owned)
    window = open_window(rect=(20, 30, 300, 100) if how == "grows" else (20, 30, 400, 300))
    x11.start("a.mp4", f"--window={window.window:#x}", *flags.split())
    first = x11.status().last_change
    with window.at_once():  # From here on, its program draws nothing.
        if how == "grows":
            sides = ConfigWindow.Width | ConfigWindow.Height
            window.core.ConfigureWindow(window.window, sides, [400, 300])
        elif how == "is mapped again":
            window.core.UnmapWindow(window.window)
    if how == "is mapped again":
        until(lambda: not window.is_shown())
        window.core.MapWindow(window.window)
        until(window.is_shown)
    if how == "opens a menu":
        cover(x11.desktop, owned)
        menu, settings = window.connection.generate_id(), (CW.OverrideRedirect, [1])
        with window.at_once():
            window.core.CreateWindow(
                0, menu, window.screen.root, 100, 200, 200, 100, 0, 1, 0, *settings
            )
            window.core.MapWindow(menu)
    until(lambda: x11.status().last_change != first)
    with window.at_once():
        window.core.ConfigureWindow(window.window, ConfigWindow.Y, [-140])
    x11.run_for(0.2)
    assert not any(has_magenta_field(shot.rgb) for shot in x11.stop().shots)


def has_magenta_field(rgb):
    """The card's own magenta patch is smaller."""
    return ((rgb[..., [0, 2]].min(axis=2) - rgb[..., 1]) > 150).sum() > card.PATCH_SIDE**2 + 200
