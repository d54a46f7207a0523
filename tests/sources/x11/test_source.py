"""Monitors, new resolutions, and X servers that lack something."""

import mmap
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

import recorder
from recorder.config.spec import SourceSpec
from recorder.media.frame import channels
from recorder.sources.choice import open_source
from recorder.system.logs import Warnings
from rig import card
from rig.stage import Stage
from rig.video import Video, luma_of, psnr
from rig.waiting import until
from rig.x11 import Painter, Xvfb

CARD = card.picture(640, 360)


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


def test_the_active_monitor_has_the_focused_window_or_else_the_pointer(screen, do, owned):
    screen.set_monitor("L", 0, 0, 400, 360, "screen")
    screen.set_monitor("R", 400, 0, 240, 200)
    screen.move_pointer(500, 100)
    assert recorder.grab(monitor="active").shape == (200, 240, 3)
    painter = owned(Painter(screen.name, (300, 20, 150, 100)))
    assert painter.is_shown()
    do(f"windowfocus --sync {painter.window}")
    assert recorder.grab(monitor="active").shape == (360, 400, 3)


@pytest.mark.parametrize(
    ("server", "warning", "tolerance"),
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
def test_slower_routes_give_the_right_picture(log_in, user, client, server, warning, tolerance):
    screen = log_in(Xvfb((641, 360), **server))
    stage = Stage(screen, user, client)
    over_tcp = "tcp" in server.get("arguments", ())
    stage.start("a.mp4", "--display", "127.0.0.1" * over_tcp + screen.name)
    stage.play([1, 2, 3])
    assert warning in user.run("status").stdout
    video = stage.stop()
    assert video.numbers == [0, 1, 2, 3]
    assert np.abs(card.read_patches(video.last.rgb) - card.PATCHES).max() <= tolerance
    assert psnr(video.last.luma[20:, :641], luma_of(card.picture(641, 360, 3))[20:]) > 36


def test_without_glx_the_gpu_path_goes_through_egl(log_in, user, client):
    screen = log_in(Xvfb(arguments=["-extension", "GLX", "-extension", "RANDR"]))
    stage = Stage(screen, user, client)
    started = stage.start("a.mp4", "--convert", "gpu", "--monitor", "1")
    stage.play([1])
    assert started.convert == "gpu" and any("EGL" in warning for warning in started.notes)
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
        source.refresh(now, 20)
        return card.read_counter(channels(source.capture(now).pixels)[..., 1])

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
            source.refresh(0.1, 20)  # The clock stands still, so no check mends a miss.
            frame = source.capture(0.1)
            for rect in frame.damage:
                told[rect.slices] = frame.pixels[rect.slices]
    drawing.result()
    assert (channels(told)[..., 2::-1] == truth).all()
