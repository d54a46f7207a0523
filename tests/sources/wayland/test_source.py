"""What is particular to wlroots compositors."""

import signal
from contextlib import closing

import numpy as np
import pytest

import recorder
from recorder.media.geometry import Size
from recorder.sources.wayland.buffers import FORMATS
from recorder.sources.wayland.copiers import WlrCopier
from rig import card
from rig.stage import Stage
from rig.video import Video
from rig.waiting import until
from rig.wayland import Sway, Without


@pytest.fixture
def sway(log_in):
    return log_in(Sway())


def add_output(sway, owned, settings, size, number):
    sway.tell("create_output")
    sway.tell(f"output HEADLESS-2 {settings}")
    painter = owned(sway.open_window(size, "HEADLESS-2"))
    painter.draw_card(number)
    return painter


@pytest.mark.parametrize(
    "transform", ["90", "180", "270", "flipped", "flipped-90", "flipped-180", "flipped-270"]
)
def test_a_turned_output_is_upright_and_so_are_its_changes(log_in, owned, transform):
    sway = log_in(Sway(draw=False, config=f"output HEADLESS-1 transform {transform}"))
    size = (360, 640) if transform.endswith(("90", "270")) else (640, 360)
    painter = owned(sway.open_window(size))
    painter.draw_card()
    with closing(recorder.frames()) as frames:
        assert (next(frames).rgb == card.picture(*size)).all()
        for number in range(1, 5):
            with painter.at_once():
                painter.put(card.counter(number), card.CELL, card.CELL)
            assert card.read_counter(next(frames).rgb[..., 0]) == number


@pytest.mark.parametrize("scale", [2, 1.5])
def test_a_scaled_output_keeps_its_pixels_and_regions_are_logical(log_in, user, scale):
    log_in(Sway((1200, 600), config=f"output HEADLESS-1 scale {scale}"))
    expected = card.picture(1200, 600)
    assert (user.screenshot() == expected).all()
    x, y, right, bottom = (int(value * scale) for value in (100, 20, 300, 120))
    assert (user.screenshot("--region", "100,20 200x100") == expected[y:bottom, x:right]).all()
    assert not user.screenshot("--mask", "100,20 200x100")[y:bottom, x:right].any()


def test_outputs_are_laid_out_as_the_user_sees_them(sway, user, owned):
    add_output(sway, owned, "resolution 400x200 position -400 100", (400, 200), 2)
    expected = np.zeros((360, 1040, 3), np.uint8)
    expected[100:300, :400], expected[:, 400:] = card.picture(400, 200, 2), card.picture(640, 360)
    monitors = user.json("sources")["monitors"]
    assert [one["region"] for one in monitors] == ["640x360+0+0", "400x200-400+100"]
    assert (user.screenshot() == expected).all()
    assert (user.screenshot("--monitor", "headless-2") == card.picture(400, 200, 2)).all()
    assert (user.screenshot("--region", "-100,50 300x200") == expected[50:250, 300:600]).all()
    assert "HEADLESS-1" in user.error("screenshot", "--monitor", "3", status=2)
    assert "not inside" in user.error("screenshot", "--region", "100x100+600+0", status=2)


def test_outputs_of_different_scales(sway, user, owned):
    add_output(sway, owned, "resolution 800x400 scale 2 position 640 0", (800, 400), 2)
    picture = user.screenshot()
    assert (picture[:, :1280] == card.picture(640, 360).repeat(2, 0).repeat(2, 1)).all()
    assert (picture[:400, 1280:] == card.picture(800, 400, 2)).all()


def test_outputs_that_come_and_change(sway, user, client, owned):
    stage = Stage(sway, user, client)
    stage.start("all.mp4", "--name", "all")
    stage.start("region.mp4", "--name", "region", "--region", "320x180+0+0")
    events = client.events(timeout=20)

    def wait_for(size):
        next(event for event in events if event.get("size") == size)

    add_output(sway, owned, "resolution 640x360 position 640 0", (640, 360), 7)
    wait_for("1280x360")
    stage.start("second.mp4", "--name", "second", "--monitor", "HEADLESS-2")
    client.mark(name="all")  # It returns once the screen as it is now has been recorded.
    sway.tell("output HEADLESS-2 resolution 320x360")
    wait_for("960x360")
    sway.show(1)
    whole, region, second = (stage.stop(name) for name in ("all", "region", "second"))
    assert (whole.size, region.numbers) == ((640, 360), [0, 1])
    assert card.read_counter(whole.last.luma[60:], scale=2 / 3) == 1
    assert 7 in [card.read_counter(one.luma[90:, 320:], scale=0.5) for one in whole.shots]
    assert second.numbers[0] == 7 and second.last.rgb[:, :150].max() <= 3


def test_an_output_goes_away(log_in, user, client, owned):
    outer = owned(Sway(draw=False))
    sway = log_in(Sway(inside=outer, config="output WL-1 position 640 0"))
    stage = Stage(sway, user, client)
    until(lambda: "1280x360" in user.run("sources").stdout)
    owned(sway.open_window((640, 360), "WL-1")).draw_card(7)
    stage.start("all.mp4", "--name", "all")
    stage.start("second.mp4", "--name", "second", "--monitor", "WL-1")
    events = client.events(timeout=20)
    outer.tell('[app_id="wlroots"] kill')
    assert [next(events)["size"] for _ in range(2)] == ["640x360"] * 2
    whole, second = (stage.stop(name) for name in ("all", "second"))
    assert whole.last.rgb[:, :300].max() <= 3
    assert second.numbers[0] == 7 and second.last.rgb.max() <= 3  # never another monitor


def test_stop_does_not_wait_for_a_repaint(sway, user, client):
    client.start("a.mp4")
    sway.process.send_signal(signal.SIGSTOP)
    assert client.stop().state == "stopped"
    assert Video("a.mp4").numbers == [0]


def test_a_slow_rate_shows_the_screen_as_it_is_at_each_frame(sway, user, client):
    stage = Stage(sway, user, client)
    stage.start("a.mp4", "--fps", "1")
    for number in range(1, 6):
        sway.show(number)
    shown_at = stage.status().duration
    stage.wait_for_frames(2)
    assert next(shot for shot in stage.stop().shots if shot.time > shown_at).number == 5


def test_wayland_comes_before_xwayland_whose_black_root_is_refused(log_in, user):
    sway = log_in(Sway(xwayland=True))
    sway.tell("exec 'echo $DISPLAY > display'")
    named = sway.servers.folder / "display"
    user.env["DISPLAY"] = until(lambda: named.exists() and named.read_text().strip())
    assert (user.screenshot() == card.picture(640, 360)).all()
    user.run("record", "a.mp4", "--virtual", "320x200", "--duration", "0.1")
    assert Video("a.mp4").size == (320, 200)
    sway.tell("exec 'xhost +si:localuser:root; touch let-in'")
    until((sway.servers.folder / "let-in").exists)
    assert "Xwayland" in user.error("record", "b.mp4", "--display", user.env["DISPLAY"])


@pytest.mark.parametrize(
    ("name", "pixel"),
    [
        ("XR24", "10 80 f0 00"),
        ("AB24", "f0 80 10 ff"),
        ("RG24", "10 80 f0"),
        ("BG24", "f0 80 10"),
        ("RX24", "00 10 80 f0"),
        ("BA24", "ff f0 80 10"),
        ("XR30", "40 08 38 3c"),
        ("AB30", "c3 0b 08 c4"),
    ],
)
def test_each_format_as_drm_defines_it(name, pixel):
    format = FORMATS[int.from_bytes(name.encode(), "little")]
    packed = format.view(bytes.fromhex(pixel) * 6, Size(3, 2), 3 * format.bytes)
    assert (format.unpack(packed) & 0xFFFFFF == 0xF08010).all()


def test_a_buffer_that_is_upside_down(sway, monkeypatch):
    handle = WlrCopier._on_event

    def as_a_gpu_gives_it(copier, event, body):
        if event == "flags":
            body = (1).to_bytes(4, "little")
        handle(copier, event, body)

    monkeypatch.setattr(WlrCopier, "_on_event", as_a_gpu_gives_it)
    with closing(recorder.frames()) as frames:
        for number in range(3):
            sway.show(number)
            assert (next(frames).rgb[::-1] == card.picture(640, 360, number)).all()


def test_without_a_way_to_copy_it_turns_to_the_portal(sway, user, log_in):
    for interface in ("zwlr_screencopy_manager_v1", "ext_image_copy_capture_manager_v1"):
        log_in(Without(user.env["WAYLAND_DISPLAY"], interface))
    assert "no session bus" in user.error("record", "a.mp4")


def test_the_active_monitor_is_the_one_with_the_focus(sway, user, owned):
    add_output(sway, owned, "resolution 400x200 position 640 0", (400, 200), 2)
    for name, expected in (("1", card.picture(640, 360)), ("2", card.picture(400, 200, 2))):
        sway.tell(f"focus output HEADLESS-{name}")
        assert (recorder.grab(monitor="active") == expected).all()
    sway.tell("workspace empty")
    assert "HEADLESS-2" in user.json("record", "--monitor=active", "--duration=0.1")["source"]


def test_dmabufs_that_the_compositor_lacks_fall_back_with_a_warning(sway, user):
    done = user.json("record", "a.mp4", "--capture=dmabuf", "--duration=0.1")
    assert done["capture"] == "memory" and Video("a.mp4").numbers == [0]
    assert "capturing through memory: the compositor offers no dma-bufs" in done["notes"]
    assert "capture   through memory, because no GPU" in user.run("doctor").stdout
