"""The pointer, which an X server leaves out of its pictures."""

import itertools
import json
from pathlib import Path

import numpy as np
import pytest
import xcffib.xfixes

from rig import card
from rig.waiting import until

CARD = card.picture(640, 360)


def use_square_cursor(screen):
    """A red square of 8 pixels, with its hotspot at (3, 5)."""
    painter = screen.painter
    bitmap, gc, cursor = (painter.connection.generate_id() for _ in range(3))
    with painter.at_once():
        painter.core.CreatePixmap(1, bitmap, painter.window, 8, 8)
        painter.core.CreateGC(gc, bitmap, 1, [15])  # the function that sets every bit
        painter.core.CopyArea(bitmap, bitmap, gc, 0, 0, 0, 0, 8, 8)
        painter.core.CreateCursor(cursor, bitmap, bitmap, 65535, 0, 0, 0, 0, 0, 3, 5)
        painter.core.ChangeWindowAttributes(painter.window, 1 << 14, [cursor])


def test_the_pointer_is_at_its_hotspot(x11):
    use_square_cursor(screen := x11.desktop)
    screen.move_pointer(200, 200)
    expected = CARD.copy()
    expected[195:203, 197:205] = (255, 0, 0)
    assert (x11.screenshot() == expected).all()
    assert (x11.screenshot("--region", "100x100+200+200") == expected[200:300, 200:300]).all()
    assert (x11.screenshot("--no-cursor") == CARD).all()


def test_the_pointer_is_followed_and_leaves_no_trail(x11, convert):
    screen = x11.desktop
    use_square_cursor(screen)
    screen.move_pointer(100, 200)
    x11.start("a.mp4", "--index", "--convert", convert)
    with x11.overlay_change():
        screen.move_pointer(200, 200)  # a warp, which raises no event
    x11.run_for(0.4)  # Once the pointer rests, a mouse's next move comes as an event.
    with x11.overlay_change():
        screen.run("xdotool", "mousemove_relative", "100", "0")
    # The recording has found it by itself, and not through the stop's own grab.
    until(lambda: '"pointer":[300,200]' in Path("a.mp4.jsonl").read_text())
    shots = x11.stop().shots
    places = []
    for rgb in (shot.rgb[198] for shot in shots):
        (red,) = np.nonzero(rgb[:, 0] - rgb[:, 1] > 150)
        assert 6 <= len(red) <= 8
        places.append(round(red.mean(), -1))
    assert list(dict.fromkeys(places)) == [100, 200, 300]


def test_a_pointer_that_a_program_has_hidden_is_not_drawn(x11):
    screen, painter = x11.desktop, x11.desktop.painter
    use_square_cursor(screen)
    screen.move_pointer(200, 200)
    xfixes = painter.connection(xcffib.xfixes.key)
    xfixes.QueryVersion(4, 0).reply()
    x11.start("a.mp4", "--index")
    for change in (xfixes.HideCursorChecked, xfixes.ShowCursorChecked, xfixes.HideCursorChecked):
        with x11.overlay_change():
            change(painter.window).check()
    assert (x11.screenshot() == CARD).all()
    drawn = (shot.rgb[198, 200, 1] < 30 for shot in x11.stop().shots)
    assert [one for one, _ in itertools.groupby(drawn)] == [True, False, True, False]


@pytest.mark.parametrize("size", [[], ["--size=320x180"]])
def test_the_index_has_no_pointer_under_a_mask_or_outside_the_picture(x11, size):
    x11.start("a.mp4", "--index", "--mask=100x100+200+200", "--region=400x360+0+0", *size)
    for place in ((250, 250), (500, 100), (100, 100), (220, 280)):
        x11.desktop.move_pointer(*place)
        x11.client.mark()
    x11.client.stop()
    rows = map(json.loads, Path("a.mp4.jsonl").read_text().splitlines())
    seen = {tuple(row["pointer"]) for row in rows if row.get("pointer")}
    assert seen == {(110, 50) if size else (100, 100)}
