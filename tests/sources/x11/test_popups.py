"""A recorded window's menus and dialogs."""

import numpy as np
from xcffib.xproto import Atom

import recorder
from rig.video import Video
from rig.waiting import until
from rig.x11 import Painter, cover, popup_of

GREEN = np.full((40, 60, 3), (0, 255, 0), np.uint8)


def green_in(rgb):
    rgb = np.asarray(rgb, int)
    return int(((rgb[..., 1] > 200) & (rgb[..., [0, 2]].max(-1) < 60)).sum())


def test_its_menus_and_dialogs_are_in_the_picture_and_no_others(screen, open_window, owned):
    def green_becomes(pixels):
        until(lambda: green_in(next(frames).rgb) == pixels)

    window = open_window()
    with window.at_once():
        window.put(np.zeros((240, 400, 3), np.uint8))
    frames = owned(recorder.frames(window=hex(window.window), cursor=False))
    green_becomes(0)
    stranger = owned(Painter(screen.name, (200, 200, 60, 40)))
    with stranger.at_once():
        stranger.put(GREEN)
    sibling = popup_of(window, (300, 100, 30, 30), managed=True)
    popup_of(window, (310, 110, 10, 10), owner=sibling)

    menu = popup_of(window, (150, 150, 60, 40))
    green_becomes(2400)
    cover(screen, owned)
    with window.at_once():
        window.put(np.zeros((10, 60, 3), np.uint8), drawable=menu)
    green_becomes(1800)
    with window.at_once():
        window.core.DestroyWindow(menu)
    green_becomes(0)
    popup_of(window, (500, 300, 50, 50), managed=True, owner=window.window)  # It lies outside.
    green_becomes(2500)


def test_a_menu_with_its_programs_name_is_not_taken_for_the_window(open_window):
    window = open_window("A page — Browser")
    menu = popup_of(window, (50, 50, 60, 40))
    with window.at_once():
        window.core.ChangeProperty(0, menu, Atom.WM_NAME, Atom.STRING, 8, 7, b"Browser")
    assert recorder.grab(window="Browser").shape == (240, 400, 3)


def test_a_mask_on_the_desktop_hides_a_dialog_that_is_moved_into_view(screen, owned):
    window = owned(Painter(screen.name, (0, 0, 200, 200), True))
    with window.at_once():
        window.put(np.zeros((200, 200, 3), np.uint8))
    popup_of(window, (500, 300, 50, 50), managed=True, owner=window.window)
    seen = recorder.grab(window=hex(window.window), desktop_mask="50x20+500+300", cursor=False)
    assert green_in(seen) == 1500


TK_MENU = """
import tkinter
root = tkinter.Tk()
root.title("editor"), root.geometry("300x200+0+0")
root.config(menu=(bar := tkinter.Menu(root)))
bar.add_cascade(label="File", menu=(file := tkinter.Menu(bar, background="#00ff00")))
for label in ("Open", "Save"):
    file.add_command(label=label)
root.mainloop()
"""


def test_a_real_programs_file_menu(x11):
    x11.user.spawn("-c", TK_MENU, program="/usr/bin/python3")
    x11.start("a.mp4", "--window=editor", "--wait=20s", "--input=clicks")
    x11.desktop.run("xdotool", "mousemove", "15", "12", "click", "1")
    until(lambda: green_in(recorder.grab(window="editor")) > 1000)
    until(lambda: green_in(Video("a.mp4").last.rgb) > 1000, interval=0.2)
    x11.desktop.run("xdotool", "mousemove", "20", "60", "click", "1")
    video = x11.stop()
    assert max(green_in(shot.rgb) for shot in video.shots) > 1000
    assert [action.type for action in recorder.actions("a.mp4")] == ["click", "click"]
