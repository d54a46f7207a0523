"""What is particular to X11: monitors, the pointer, and servers that lack something."""

import itertools
import json
import mmap
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import xcffib.xfixes

from recorder.config.spec import SourceSpec
from recorder.media.frame import channels
from recorder.sources.choice import open_source
from recorder.system.logs import Warnings
from rig import card
from rig.patches import Gate, shorten_deadlines
from rig.sound import PulseAudio, Sound
from rig.stage import Stage
from rig.video import Video, luma_of, psnr
from rig.waiting import until
from rig.x11 import Xvfb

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


def test_region_and_monitor(x11):
    screen, user = x11.desktop, x11.user
    screen.set_monitor("L", 0, 0, 400, 360, "screen")
    screen.set_monitor("R", 400, 0, 240, 200)
    monitors = user.json("sources")["monitors"]
    assert {m["name"]: m["region"] for m in monitors} == {"L": "400x360+0+0", "R": "240x200+400+0"}
    number = next(m["number"] for m in monitors if m["name"] == "R")
    for flags in (["--monitor", "R"], ["--monitor", "r"], ["--monitor", number]):
        assert (x11.screenshot("--no-cursor", *flags) == CARD[:200, 400:]).all()
    for region in ("101x77+13+45", "13,45 101x77"):
        assert (x11.screenshot("--region", region) == CARD[45:122, 13:114]).all()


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
    x11.start("a.mp4", "--convert", convert)
    with x11.change():
        screen.move_pointer(200, 200)  # a warp, which raises no event
    with x11.change():
        screen.run("xdotool", "mousemove_relative", "100", "0")
    shots = x11.stop().shots[:-1]  # not the last, which the stop itself grabs
    places = []
    for rgb in (shot.rgb[198] for shot in shots):
        (red,) = np.nonzero(rgb[:, 0] - rgb[:, 1] > 150)
        assert 6 <= len(red) <= 8
        places.append(round(red.mean(), -1))
    assert list(dict.fromkeys(places)) == [100, 200, 300]


@pytest.mark.parametrize(
    ("server", "note", "tolerance"),
    [
        ({"arguments": ["-extension", "DAMAGE"]}, "no DAMAGE", 3),
        ({"arguments": ["-extension", "MIT-SHM"]}, "no MIT-SHM", 3),
        ({"arguments": ["-extension", "XFIXES"]}, "no XFIXES", 3),
        ({"arguments": ["-listen", "tcp"]}, "no MIT-SHM", 3),
        ({"depth": 16}, "depth 16", 7),
        ({"depth": 30}, "depth 30", 3),
    ],
    ids=str,
)
def test_slower_routes_give_the_right_picture(log_in, user, client, server, note, tolerance):
    screen = log_in(Xvfb((641, 360), **server))
    stage = Stage(screen, user, client)
    over_tcp = "tcp" in server.get("arguments", ())
    stage.start("a.mp4", "--display", "127.0.0.1" * over_tcp + screen.name)
    stage.play([1, 2, 3])
    assert note in user.run("status").stdout
    video = stage.stop()
    assert video.numbers == [0, 1, 2, 3]
    assert np.abs(card.read_patches(video.last.rgb) - card.PATCHES).max() <= tolerance
    assert psnr(video.last.luma[20:, :641], luma_of(card.picture(641, 360, 3))[20:]) > 36


def test_without_glx_the_gpu_path_goes_through_egl(log_in, user, client):
    stage = Stage(
        log_in(Xvfb(arguments=["-extension", "GLX", "-extension", "RANDR"])), user, client
    )
    started = stage.start("a.mp4", "--convert", "gpu", "--monitor", "1")
    stage.play([1])
    assert started.convert == "gpu" and any("EGL" in note for note in started.notes)
    assert stage.stop().numbers == [0, 1]


@pytest.mark.own_daemon
def test_the_gpu_path_without_persistent_mapping(x11):
    x11.user.env["MESA_EXTENSION_OVERRIDE"] = "-GL_ARB_buffer_storage"
    x11.user.start_daemon()
    assert "map and unmap" in x11.user.run("doctor").stdout
    x11.start("a.mp4", "--convert", "gpu")
    x11.play(range(1, 9))
    assert x11.stop().numbers == list(range(9))


def test_another_ipc_namespace(screen, user, root):
    done = user.json("record", "a.mp4", "--duration", "0.2", prefix=["unshare", "--ipc"])
    assert done["notes"] == []
    assert psnr(Video("a.mp4").last.luma[20:], luma_of(CARD)[20:]) > 38


@pytest.fixture
def show_unannounced(log_in, user):
    """Writes the card's number straight into the server's memory, so no damage is reported."""
    log_in(Xvfb(arguments=["-fbdir", user.home]))
    with open("Xvfb_screen0", "r+b") as file:
        memory = mmap.mmap(file.fileno(), 0)
    pixels = np.frombuffer(memory, np.uint8)[-640 * 360 * 4 :].reshape(360, 640, 4)
    return lambda number: np.copyto(pixels[16:32, 16:272, :3], card.counter(number))


def test_a_change_with_no_damage_event_is_seen_in_a_second_and_then_polled(show_unannounced, owned):
    def number_at(now):
        """Asks as the capture loop does, though at a time of the test's choosing."""
        assert source.poll(now) <= now
        return card.read_counter(channels(source.capture(now, 20).pixels)[..., 1])

    warnings = Warnings()
    source = owned(open_source(SourceSpec(cursor=False), warnings))
    opened = time.monotonic()
    for number in range(1, 26):
        show_unannounced(number)
        assert number_at(opened + 0.9 + number / 20) == number
        assert "polling" in warnings.current()[0]
    number_at(opened + 10)
    assert not warnings.current() and source.poll(opened + 10.1) > opened + 10.1


def test_a_recording_has_the_changes_that_no_damage_event_announces(show_unannounced, user, client):
    stage = Stage(SimpleNamespace(show=show_unannounced), user, client)
    stage.start("a.mp4")
    stage.play([1, 2, 3])
    assert "polling" in stage.status().notes[0]
    until(lambda: not stage.status().notes, interval=0.1)
    assert stage.stop().numbers[-1] == 3


def test_a_new_resolution_is_fitted_into_the_same_frame(x11, convert):
    x11.start("a.mp4", "--convert", convert)
    events = x11.client.events(timeout=20)
    x11.desktop.resize(320, 240)
    assert next(e for e in events if e["event"] == "resized")["size"] == "320x240"
    x11.desktop.show(7)
    x11.client.mark()  # It returns once the screen as it is now has been recorded.
    x11.desktop.resize(640, 360)
    x11.desktop.painter.draw_card(8)
    video = x11.stop()
    small = [shot for shot in video.shots if shot.luma[:, :70].max() < 20]
    assert card.read_counter(small[-1].luma[:, 80:], scale=1.5) == 7
    assert psnr(video.last.luma[20:], luma_of(card.picture(640, 360, 8))[20:]) > 38


def test_a_region_stays_where_it_is_when_the_screen_shrinks(x11):
    x11.start("a.mp4", "--region", "240x200+200+50", "--no-cursor")
    events = x11.client.events(timeout=20)
    x11.desktop.resize(320, 240)
    x11.desktop.painter.draw_card()
    assert next(events)["event"] == "resized"
    expected = CARD[50:250, 200:440].copy()
    expected[190:], expected[:, 120:] = 0, 0
    assert psnr(x11.stop().last.luma, luma_of(expected)) > 38


def test_a_monitor_is_followed_and_is_black_while_it_is_gone(x11):
    screen = x11.desktop
    screen.set_monitor("R", 320, 0, 320, 180)
    x11.start("a.mp4", "--monitor", "R", "--no-cursor")
    events = x11.client.events(timeout=20)
    screen.run("xrandr", "--delmonitor", "R")
    assert next(events)["event"] == "resized"
    x11.client.mark()
    screen.set_monitor("R", 0, 0, 320, 180)
    assert [next(events)["event"] for _ in range(2)] == ["mark", "resized"]
    video = x11.stop()
    assert any(shot.luma.max() < 20 for shot in video.shots)
    assert psnr(video.last.luma, luma_of(CARD[:180, :320])) > 38


def test_the_canvas_equals_the_screen_after_any_drawing(screen, owned):
    chance, truth = np.random.default_rng(1), CARD.copy()
    source = owned(open_source(SourceSpec(cursor=False), Warnings()))

    def draw():
        for _ in range(1500):
            x, y, width, height = chance.integers((0, 0, 1, 1), (600, 320, 40, 40))
            patch = chance.integers(0, 256, (height, width, 3), np.uint8)
            truth[y : y + height, x : x + width] = patch
            with screen.painter.at_once():
                screen.painter.put(patch, x, y)

    told = np.zeros((360, 640), np.uint32)  # what a converter that trusts the changes would have
    with ThreadPoolExecutor() as pool:
        drawing, finished = pool.submit(draw), False
        while not finished:
            finished = drawing.done()
            frame = source.capture(0.1, 20)  # The clock stands still, so no check mends a miss.
            for rect in frame.damage:
                told[rect.slices] = frame.pixels[rect.slices]
    drawing.result()
    assert (channels(told)[..., 2::-1] == truth).all()


def test_stop_does_not_wait_for_a_frozen_server(x11):
    x11.start("a.mp4")
    x11.play([1])
    x11.desktop.process.send_signal(signal.SIGSTOP)
    try:
        x11.run_for(0.5)
        stopped = x11.client.stop()
    finally:
        x11.desktop.process.send_signal(signal.SIGCONT)
    assert (stopped.state, Video("a.mp4").numbers) == ("stopped", [0, 1])


def test_a_pointer_that_a_program_has_hidden_is_not_drawn(x11):
    screen, painter = x11.desktop, x11.desktop.painter
    use_square_cursor(screen)
    screen.move_pointer(200, 200)
    xfixes = painter.connection(xcffib.xfixes.key)
    xfixes.QueryVersion(4, 0).reply()
    x11.start("a.mp4")
    for change in (xfixes.HideCursorChecked, xfixes.ShowCursorChecked, xfixes.HideCursorChecked):
        with x11.change():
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


@pytest.fixture
def freeze(screen):
    yield lambda: screen.process.send_signal(signal.SIGSTOP)
    screen.process.send_signal(signal.SIGCONT)


@pytest.mark.slow
def test_each_command_ends_on_a_frozen_display_and_names_the_cause(screen, user, log_in, freeze):
    log_in(PulseAudio())
    shorten_deadlines(user)
    freeze()
    commands = [
        "screenshot",
        "doctor",
        "sources",
        "start",
        "record --duration=1",
        "record -- touch x",
    ]
    for process in [user.spawn(*command.split()) for command in commands]:
        assert "does not answer" in "".join(process.communicate(timeout=40))
        assert process.returncode in (1, 125)
    assert Path("x").exists()


def test_a_recording_obeys_while_its_display_is_frozen(x11, player, freeze):
    x11.start("a.mp4", "--audio=system")
    timed = x11.user.spawn("record", "b.mp4", "--duration=3")
    until(Path("b.mp4").exists)
    freeze()
    assert "does not answer" in x11.user.run("mark").stderr
    assert x11.client.pause().state == "paused"
    assert "does not answer" in timed.communicate(timeout=20)[1] and Video("b.mp4").duration == 3
    x11.client.resume()
    assert x11.client.stop().duration == pytest.approx(Sound("a.mp4").duration, abs=0.06)


@pytest.mark.own_daemon
def test_a_pause_takes_hold_at_once_however_long_its_last_picture_takes(x11):
    gate = Gate(x11.user, "pipeline.scheduler.Scheduler.flush")
    x11.user.start_daemon()
    x11.start("a.mp4")
    with ThreadPoolExecutor() as pool:
        gate.shut()
        pausing = pool.submit(x11.client.pause)
        until(gate.is_holding)
        held_at = x11.status().duration
        x11.run_for(0.3)
        gate.open()
    assert pausing.result().duration <= held_at


def test_what_a_frozen_display_shows_in_a_pause_never_gets_into_the_file(x11, freeze):
    x11.start("a.mp4")
    freeze()
    x11.client.mark()  # This leaves a grab waiting in the server.
    x11.client.pause()
    x11.desktop.painter.put(card.counter(99), card.CELL, card.CELL)
    x11.desktop.painter.connection.flush()
    x11.desktop.process.send_signal(signal.SIGCONT)
    x11.desktop.show(99)
    until(lambda: not x11.status().notes)
    x11.desktop.show(1)
    freeze()
    x11.client.resume()
    x11.run_for(0.7)
    x11.desktop.process.send_signal(signal.SIGCONT)
    assert x11.stop().numbers in ([0, 1], [0])
