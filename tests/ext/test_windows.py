"""`--window` on a sway that can copy one. `make test-ext` provides it."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import recorder
from rig import card
from rig.manual import CHECKOUT
from rig.stage import Stage
from rig.video import Video
from rig.waiting import until
from rig.wayland import Sway

SIZE = (400, 200)
FLOATING = 'for_window [title=".+"] floating enable, resize set 400 200, move position 20 20'


@pytest.fixture
def sway(log_in):
    return log_in(Sway(config=FLOATING))


@pytest.fixture
def window(sway, owned):
    def open_window(title, number):
        painter = owned(sway.open_window(SIZE, title=title))
        painter.draw_card(number)
        return painter

    return open_window


def test_a_covered_window_is_recorded_until_it_closes(sway, window, user, client):
    notes, stage = window("Meeting Notes", 1), Stage(sway, user, client)
    window("a secret", 9)
    notes.waits_until_shown = False
    started = stage.start("a.mp4", "--window", "meeting  notes", "--mask", "50x50+340+100")
    assert "'Meeting Notes'" in started.source
    for number in (2, 3):
        with stage.change():
            notes.show(number)
    notes.close()
    assert (stage.ended().state, stage.ended().reason) == ("stopped", "window_closed")
    video = Video("a.mp4")
    assert (video.size, video.numbers) == (SIZE, [1, 2, 3])
    assert all(shot.rgb[104:146, 344:386].max() < 8 for shot in video.shots)


def test_a_window_is_found_by_title_id_and_focus(sway, window, user):
    window("notes 1", 1), window("notes 2", 2)
    ids = {one["title"]: one["id"] for one in user.json("sources")["windows"]}
    assert ids["notes 1"] in user.run("sources").stdout
    assert (user.screenshot("--window", ids["notes 1"]) == card.picture(*SIZE, 1)).all()
    for number in (1, 2):
        sway.tell(f'[title="notes {number}"] focus')
        assert (recorder.grab(window="active") == card.picture(*SIZE, number)).all()
    assert "several windows" in user.error("screenshot", "--window", "notes", status=2)
    assert "'notes 2'" in user.error("screenshot", "--window", "mail", status=2)
    flags = "--window", "notes 1", "--desktop-mask", "9x9+0+0"
    assert "where a window is" in user.error("screenshot", *flags, status=2)


def test_a_resized_window_is_fitted_into_the_frame(sway, window, user, client):
    notes, stage = window("notes", 1), Stage(sway, user, client)
    stage.start("a.mp4", "--window", "notes")
    events = client.events(timeout=20)
    sway.tell('[title="notes"] resize set 600 300')
    notes.draw_card(2)
    assert next(events)["size"] == "600x300"
    client.mark()
    assert stage.stop().last.number == 2


def test_a_hidden_window_gets_to_draw_before_its_first_picture(sway, window, user):
    notes = window("notes", 1)
    sway.tell("workspace elsewhere")
    with ThreadPoolExecutor() as pool:
        # Like a real program, it draws the next picture only once the last one has been shown.
        pool.submit(lambda: [notes.show(number) for number in (2, 3)])
        assert (user.screenshot("--window", "notes") == card.picture(*SIZE, 3)).all()


def test_only_a_window_of_the_command_counts(sway, window, user):
    window("notes", 1)
    program = (
        "import os, pathlib; from rig.wayland import WaylandPainter\n"
        "from rig.waiting import until\n"
        f"window = WaylandPainter(os.environ['WAYLAND_DISPLAY'], {SIZE}, title='notes')\n"
        "until(lambda: window.draw_card(7) or pathlib.Path('done').exists())"
    )
    env = {"SWAYSOCK": sway.servers.env["SWAYSOCK"], "PYTHONPATH": str(CHECKOUT)}
    command = "record", "a.mp4", "--window", "notes", "--", sys.executable, "-c", program
    recording = user.spawn(*command, env=env)
    until(lambda: recording.poll() is not None or (user.home / "a.mp4").exists())
    (user.home / "done").touch()
    assert recording.wait(20) == 0, recording.stderr.read()
    assert Video("a.mp4").last.number == 7
