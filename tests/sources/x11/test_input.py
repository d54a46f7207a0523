"""Which clicks and keys get into the index."""

import os
import signal
from pathlib import Path

import pytest
from xcffib import xproto, xtest

import recorder
from rig import touch
from rig.index import input_rows, presses, typed
from rig.user import kill_all
from rig.waiting import paced, until
from rig.x11 import Painter, popup_of


def strike(screen, *keycodes):
    """Holds those keys down in turn, as a keyboard would, with no regard for the layout."""
    fake = screen.painter.connection(xtest.key)
    with screen.painter.at_once():
        for kind, codes in (2, keycodes), (3, keycodes[::-1]):
            for code in codes:
                fake.FakeInput(kind, code, 0, 0, 0, 0, 0)


SHIFT, CONTROL, ALT_GR, Q, Y, E, ACUTE, SPACE, TAB = 50, 37, 108, 24, 29, 26, 21, 65, 23


@pytest.mark.parametrize(
    ("level", "expected"), [("keys", "yZ@é @<z><Tab>"), ("shortcuts", "<z><Tab>"), ("clicks", "")]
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
    steps = (public, "60 60", "a"), (secret, "360 60", "x"), (public, "70 70", "b")
    for window, place, key in steps:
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


def grab_keyboard(window):
    asked = window.core.GrabKeyboard(False, window.window, 0, *[xproto.GrabMode.Async] * 2)
    assert asked.reply().status == xproto.GrabStatus.Success


SCOPES = ["--fps=30", "--window=public", "--region=290x300+0+0", "--mask=50x50+350+50"]


@pytest.mark.parametrize("scope", SCOPES)
@pytest.mark.parametrize("when", ["before", "after"])
def test_a_lockers_password_is_never_kept(x11, owned, do, scope, when):
    def lock():
        locker = x11.user.spawn("--nofork", program="i3lock")
        until(lambda: is_keyboard_grabbed(x11.desktop.painter))
        return locker

    public = owned(Painter(x11.desktop.name, (0, 0, 200, 200), title="public"))
    until(public.is_shown)
    do(f"mousemove 50 50 windowfocus {public.window}")
    locker = lock() if when == "before" else None
    x11.start("a.mp4", "--input=keys", scope)
    locker = locker or lock()
    do("key s e c ctrl+r alt+e t")
    kill_all(locker.pid)
    until(lambda: not is_keyboard_grabbed(x11.desktop.painter))
    x11.client.pause(), x11.client.resume()  # The listener has seen all so far.
    do(f"windowfocus {public.window} key o k")
    x11.client.stop()
    assert typed() == "ok"


def is_keyboard_grabbed(painter):
    """A grab for a window that is not shown always fails, and so takes nothing from a locker."""
    hidden = painter.connection.generate_id()
    painter.core.CreateWindow(0, hidden, painter.window, 0, 0, 1, 1, 0, 2, 0, 0, [])
    asked = painter.core.GrabKeyboard(False, hidden, 0, *[xproto.GrabMode.Async] * 2)
    return asked.reply().status == xproto.GrabStatus.AlreadyGrabbed


@pytest.mark.parametrize("scope", SCOPES[:2])
@pytest.mark.parametrize("is_behind", [False, True])
def test_a_prompt_that_grabs_the_keyboard_in_its_own_window(x11, owned, do, scope, is_behind):
    """As ssh-askpass and pinentry do."""
    prompt = owned(Painter(x11.desktop.name, (0, 0, 200, 200), managed=True, title="public"))
    until(prompt.is_shown)
    do(f"mousemove 50 50 windowfocus {prompt.window}")
    pid = x11.start("a.mp4", "--input=keys", scope).pid
    os.kill(pid, signal.SIGSTOP if is_behind else 0)
    do("key a")
    grab_keyboard(prompt)
    popup_of(prompt, (20, 20, 50, 20), owner=prompt.window)  # a tooltip: "Caps Lock is on"
    do("key x")
    prompt.core.UngrabKeyboardChecked(0).check()
    do("key b")
    os.kill(pid, signal.SIGCONT)
    x11.client.stop()
    assert typed() == "ab"


MENUS = {
    "gtk": """
import gi; gi.require_version('Gtk', '3.0'); from gi.repository import Gtk
window, bar = Gtk.Window(title='editor'), Gtk.MenuBar()
item, menu = Gtk.MenuItem(label='File'), Gtk.Menu()
for label in 'ab':
    menu.append(entry := Gtk.MenuItem(label=label))
entry.connect('activate', lambda _: print('chosen', flush=True))
menu.connect('map', lambda *_: print('open', flush=True))
item.set_submenu(menu), bar.append(item), window.add(bar), window.resize(300, 30)
window.show_all(), Gtk.main()
""",
    "qt": """
from PyQt5.QtWidgets import *
application, window = QApplication([]), QMainWindow(windowTitle='editor')
menu = window.menuBar().addMenu('File')
menu.addAction('a'), menu.addAction('b', lambda: print('chosen', flush=True))
menu.aboutToShow.connect(lambda: print('open', flush=True))
window.setGeometry(0, 0, 300, 200), window.show(), application.exec_()
""",
}


@pytest.mark.parametrize("scope", ["--fps=30", "--window=editor"])
@pytest.mark.parametrize("toolkit", MENUS)
def test_keys_in_a_programs_menu_are_kept(x11, do, toolkit, scope):
    program = x11.user.spawn("-c", MENUS[toolkit], program="/usr/bin/python3")
    do("search --sync --onlyvisible --name editor windowfocus --sync")
    x11.start("a.mp4", "--input=keys", scope)
    do("mousemove 15 10 click 1")
    assert program.stdout.readline() == "open\n"
    until(lambda: is_keyboard_grabbed(x11.desktop.painter))
    do("key Down Down Return")
    assert program.stdout.readline() == "chosen\n"
    x11.client.stop()
    assert typed() == "<Down><Down><Return>"


SUGGESTIONS = """
from PyQt5.QtWidgets import *
application, field = QApplication([]), QLineEdit(windowTitle='editor')
field.setCompleter(QCompleter(['zebra', 'zero']))
field.setGeometry(0, 0, 300, 30), field.show(), application.exec_()
"""


@pytest.mark.parametrize("scope", ["--fps=30", "--window=editor"])
def test_typing_goes_on_while_a_list_of_suggestions_has_the_keyboard(x11, do, scope):
    x11.user.spawn("-c", SUGGESTIONS, program="/usr/bin/python3")
    do("search --sync --onlyvisible --name editor windowfocus --sync")
    x11.start("a.mp4", "--input=keys", scope)
    do("key z")
    until(lambda: is_keyboard_grabbed(x11.desktop.painter))
    do("key e b")
    x11.client.stop()
    assert typed() == "zeb"


def test_a_click_on_another_programs_popup_is_not_kept_though_it_closes_it(x11, owned, do):
    public = owned(Painter(x11.desktop.name, (0, 0, 200, 200), title="public"))
    until(public.is_shown)
    pid = x11.start("a.mp4", "--input=clicks", "--window=public").pid
    popup = owned(Painter(x11.desktop.name, (50, 50, 50, 50)))
    until(popup.is_shown)
    os.kill(pid, signal.SIGSTOP)  # So it looks only once the popup has gone.
    do("mousemove 60 60 mousedown 1")
    with popup.at_once():
        popup.core.DestroyWindow(popup.window)
    do("mouseup 1 mousemove 70 70 click 1")
    os.kill(pid, signal.SIGCONT)
    x11.client.stop()
    assert [row["position"] for row in input_rows()] == [[70, 70]] * 2


def test_stop_waits_for_all_that_is_queued(x11, owned, do):
    public = owned(Painter(x11.desktop.name, (0, 0, 200, 200), title="public"))
    until(public.is_shown)
    do(f"windowfocus {public.window}")
    x11.start("a.mp4", "--input=keys", "--window=public")
    fake = x11.desktop.painter.connection(xtest.key)
    with x11.desktop.painter.at_once():
        for kind in (2, 3) * 20_000:
            fake.FakeInput(kind, Q, 0, 0, 0, 0, 0)
    x11.client.stop()
    assert typed() == "q" * 20_000


def test_a_left_handed_mouse_has_the_buttons_that_programs_get(x11, do):
    x11.start("a.mp4", "--input=clicks")
    do("click 1")
    x11.client.pause(), x11.client.resume()
    x11.desktop.run("true")  # The server is not used again.
    painter, core = x11.desktop.painter, x11.desktop.painter.core
    buttons = [3, 2, 1, 5, 4, *list(core.GetPointerMapping().reply().map)[5:]]
    core.SetPointerMapping(len(buttons), buttons).reply()
    core.ChangeWindowAttributes(painter.window, xproto.CW.EventMask, [xproto.EventMask.ButtonPress])
    core.GetInputFocus().reply()
    do("click 1 click 4")
    events = iter(painter.connection.poll_for_event, None)
    got = [event.detail for event in events if isinstance(event, xproto.ButtonPressEvent)]
    x11.client.stop()
    assert got == [3, 5]
    actions = recorder.actions("a.mp4")
    assert [one.button or one.scroll for one in actions] == ["left", "right", (0, 1)]


CAPS_LOCK, C = 66, 54


def test_a_remapped_key_obeys_caps_lock_and_a_new_layout(x11):
    screen = x11.desktop
    x11.start("a.mp4", "--input=keys")
    screen.run("xmodmap", "-e", f"keycode {Y} = eacute Eacute")
    for keys in ((Y,), (CAPS_LOCK,), (Y,), (SHIFT, Y), (CAPS_LOCK,)):
        strike(screen, *keys)
    x11.client.pause(), x11.client.resume()
    screen.run("setxkbmap", "de")
    strike(screen, Y)
    x11.client.stop()
    assert typed() == "éÉéz"


def test_a_shortcut_has_its_latin_name_under_a_layout_that_is_not_latin(x11):
    strike(x11.desktop, SHIFT)
    x11.desktop.run("setxkbmap", "ru,us")
    x11.start("a.mp4", "--input=keys")
    strike(x11.desktop, C)
    strike(x11.desktop, CONTROL, C)
    x11.client.stop()
    actions = recorder.actions("a.mp4")
    assert [one.text for one in actions] == ["\N{CYRILLIC SMALL LETTER ES}", "ctrl+c"]


@pytest.mark.parametrize("is_mirrored", [False, True])
def test_touches_are_clicks_and_drags_except_under_a_mask(user, client, log_in, root, is_mirrored):
    screen = log_in(touch.TouchScreen("-1 0 1 0 1 0 0 0 1" if is_mirrored else "1 0 0 0 1 0 0 0 1"))
    client.start("a.mp4", input="clicks", mask="100x100+500+0")
    for start, end in ((100, 50), (100, 50)), ((550, 50), (550, 50)), ((200, 300), (400, 400)):
        for phase, (x, y) in (touch.BEGIN, start), (touch.UPDATE, end), (touch.END, end):
            screen.touch(phase, 639 - x if is_mirrored else x, y)
    client.stop()
    assert [(one.type, one.position, one.end_position) for one in recorder.actions("a.mp4")] == [
        ("click", (100, 50), None),
        ("drag", (200, 300), (400, 400)),
    ]
