"""One X11 window, under a real window manager and without one."""

import numpy as np
import pytest
from xcffib.xproto import CW, ConfigWindow

from rig import card
from rig.servers import Servers
from rig.video import Video
from rig.waiting import until
from rig.x11 import Painter

MAGENTA = np.full((150, 250, 3), (255, 0, 255), np.uint8)


@pytest.fixture(params=["openbox", "bare"])
def open_window(request, screen, owned):
    if request.param == "openbox":
        with screen.painter.at_once():
            screen.painter.core.UnmapWindow(screen.painter.window)
        servers = owned(Servers())
        servers.start(
            "openbox", "--startup", "touch up", ready=(servers.folder / "up").exists, **screen.env
        )

    def open_window(title="Étude — card", number=0, rect=(20, 30, 400, 240)):
        window = owned(Painter(screen.name, rect, True, title, border=3))
        until(window.is_shown)
        window.draw_card(number)
        return window

    return open_window


def cover(screen, owned):
    other = owned(Painter(screen.name, (150, 160, 250, 150)))
    with other.at_once():
        other.put(MAGENTA)


def has_magenta(video):
    return any((shot.rgb[110:, :, 0] - shot.rgb[110:, :, 1]).max() > 100 for shot in video.shots)


def test_it_follows_moves_and_shows_nothing_of_what_covers_it(x11, open_window, owned, convert):
    screen, x11.desktop = x11.desktop, (window := open_window())
    cover(screen, owned)
    started = x11.start(
        "a.mp4", "--window", "E\u0301TUDE\u00a0—", "--convert", convert, "--mask", "40x40+0+120"
    )
    window.draw_card(0)  # as a program does when it is exposed
    x11.play([1])
    window.core.ConfigureWindow(window.window, ConfigWindow.X | ConfigWindow.Y, [350, 200])
    x11.play([2, 3])
    video = x11.stop()
    assert (started["width"], started["height"], video.numbers) == (400, 240, [0, 1, 2, 3])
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
    window.draw_card(2)
    x11.run_for(0.4)
    screen.run("xdotool", "windowsize", "--sync", str(window.window), "800", "480")
    assert next(events)["size"] == "800x480"
    window.width, window.height = 800, 480
    window.draw_card(3)
    x11.run_for(0.4)
    window.core.DestroyWindow(window.window)
    window.connection.flush()
    ended, video = x11.ended(), Video("a.mp4")
    assert (ended.state, ended.reason, video.size) == ("stopped", "window_closed", (400, 240))
    held = [shot.number for shot in video.shots if 0 <= shot.time - video.time_of(1) < 1.1]
    assert all(shot.luma.max() > 200 for shot in video.shots)  # never a black frame
    assert set(held) == {1} and 2 in video.numbers
    assert card.read_counter(video.last.luma, scale=0.5) == 3


def test_titles_are_listed_and_never_guessed(screen, user, open_window):
    one, two = (
        open_window("notes - Editor", 1, (0, 0, 320, 120)),
        open_window("notes", 2, (0, 200, 320, 120)),
    )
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
