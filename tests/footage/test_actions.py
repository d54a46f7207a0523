"""`recorder.actions`."""

import json
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from xcffib import xtest

import recorder
from rig import card
from rig.footage import click, counting, write_footage
from rig.video import index_rows
from rig.waiting import paced, until
from rig.wayland import Sway


def numbers(path):
    """The card's number before and after each action."""
    both = ((one.before, one.after) for one in recorder.actions(path))
    return [tuple(card.read_counter(rgb[..., 1]) for rgb in pictures) for pictures in both]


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
        button = 1 + number % 2  # With one button, these would be double clicks.
        with x11.desktop.painter.at_once():  # The effect is there in the instant of the click.
            fake.FakeInput(4, button, 0, 0, 0, 0, 0), fake.FakeInput(5, button, 0, 0, 0, 0, 0)
            x11.desktop.painter.put(card.counter(number), card.CELL, card.CELL)
        until(lambda number=number: is_taken(number), interval=0.03)
        x11.run_for(0.1)
    x11.client.stop()
    recorder.clip(path, "b.mp4", skip_idle=0.05)
    assert numbers(path) == numbers("b.mp4") == [(number, number + 1) for number in range(8)]


def test_after_does_not_cross_a_pause(x11, do):
    x11.start("a.mp4", "--input=clicks")
    do("mousemove 500 200 click 1")
    x11.desktop.show(1)
    x11.client.pause()
    x11.desktop.show(2)
    time.sleep(0.2)
    x11.client.resume()
    x11.run_for(0.1)
    do("click 3")
    x11.desktop.show(3)
    x11.client.stop()
    recorder.clip("a.mp4", "b.mp4", skip_idle=0.05)
    assert numbers("a.mp4") == numbers("b.mp4") == [(0, 1), (2, 3)]


def test_what_a_clip_left_out_still_counts_as_time(user):
    """The effect is late, and a change that comes long after it is none of the action's."""
    pictures = [(time, card.picture(640, 360, number)) for number, time in enumerate((0, 5, 8))]
    write_footage("a.mp4", pictures, 12, index=True, marks=[(2, "go")])
    recorder.clip("a.mp4", "b.mp4", skip_idle=0.2)
    assert numbers("a.mp4") == numbers("b.mp4") == [(0, 1)]
    assert [one.time for one in recorder.actions("b.mp4")] == [pytest.approx(0.2, abs=0.02)]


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


def test_clicks_drags_and_scrolls_have_their_modifiers(x11, do):
    x11.start("a.mp4", "--input=clicks")
    do("mousemove 150 100 keydown ctrl click 1 click 5 keyup ctrl click 5 keydown shift")
    do("mousedown 1 mousemove 300 200 mouseup 1 keyup shift")
    x11.client.stop()
    assert [(one.type, one.modifiers) for one in recorder.actions("a.mp4")] == [
        *(("click", ("ctrl",)), ("scroll", ("ctrl",)), ("scroll", ()), ("drag", ("shift",)))
    ]
    assert index_rows("a.mp4", "button")[0]["modifiers"] == ["ctrl"]


def test_a_double_click_is_one_action(user):
    double, triple = [*click(1), *click(1.2)], [*click(3), *click(3.2), *click(3.4)]
    apart = [*click(5), *click(5.5), *click(5.7, (20, 20)), *click(5.9, (20, 20), ["ctrl"])]
    write_footage("a.mp4", counting([0]), 7, index=True, marks=double + triple + apart)
    assert [one.clicks for one in recorder.actions("a.mp4")] == [2, 3, 1, 1, 1, 1]


@pytest.mark.parametrize("meanwhile", ["nothing", "a spinner"])
def test_after_waits_for_a_slow_page_and_heeds_no_caret(user, meanwhile):
    def patch(shade, size):
        return np.full((*size, 3), shade)

    caret = [(n / 2, patch(n % 2 * 255, (20, 2)), 100, 200) for n in range(1, 24)]
    pressed, arrives_at = (1.1, patch(0, (30, 60)), 470, 185), 2.3 if meanwhile == "nothing" else 6
    spinner = [(n / 10, patch(n % 4 * 60, (24, 24)), 300, 200) for n in range(12, 60)]
    pages = [(0, card.picture(640, 360))]
    pages += [
        (at, card.counter(n).copy(), card.CELL, card.CELL) for n, at in ((1, arrives_at), (2, 9))
    ]
    changes = [*pages, pressed, *caret, *(spinner if meanwhile == "a spinner" else ())]
    write_footage(
        "a.mp4", sorted(changes, key=lambda one: one[0]), 12, index=True, marks=click(1.02)
    )
    assert numbers("a.mp4") == [(0, 1)]
    assert next(recorder.actions("a.mp4")).response == pytest.approx(0.08, abs=0.01)


def test_the_command_lists_actions_and_exports_them_without_typed_text(x11, do, user):
    x11.start("a.mp4", "--input=keys")
    do("mousemove 500 200 keydown ctrl click 1 keyup ctrl")
    x11.play([1])
    x11.desktop.run("xdotool", "type", "hunter2")
    x11.client.mark("done", data=[1])
    x11.client.stop()
    listed = user.run("actions", "a.mp4", "--export", "set")
    assert "ctrl+click left at 500,200" in listed.stdout and "--input keys" in listed.stderr
    rows = [json.loads(line) for line in Path("set/metadata.jsonl").read_text().splitlines()]
    assert [row["type"] for row in rows] == ["click", "typing", "mark"] and rows[2]["data"] == "[1]"
    pictures = (
        np.array(Image.open(Path("set", rows[0][key]))) for key in ("file_name", "after_file_name")
    )
    assert [card.read_counter(rgb[..., 1]) for rgb in pictures] == [0, 1]
    assert {path.stat().st_mode & 0o777 for path in Path("set").iterdir()} == {0o600}
    assert "exists" in user.error("actions", "a.mp4", "--export", "set")
    assert user.json("actions", "a.mp4", "--input=keys")[1]["text"] == "hunter2"


@pytest.mark.parametrize(
    ("marks", "duration"), [([(1.5, "done")], 5), ([], 1.8)], ids=["mark", "end"]
)
def test_after_is_not_the_screen_that_is_left_when_the_program_is_closed(user, marks, duration):
    pictures = [(time, card.picture(640, 360, number)) for number, time in enumerate((0, 1.1, 1.6))]
    write_footage("a.mp4", pictures, duration, index=True, marks=click(1.02) + marks)
    assert numbers("a.mp4")[0] == (0, 1)
