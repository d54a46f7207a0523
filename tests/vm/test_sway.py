"""Dma-bufs from a real sway, through both of its protocols."""

import os
import time
from contextlib import closing

import numpy as np
import pytest

import recorder
from recorder.gl import dmabuf as gl
from recorder.media.dmabuf import IMPLICIT, LINEAR, DmaBuf, ImportFailed, Plane
from recorder.media.frame import PixelsNeeded
from recorder.media.geometry import Rect
from recorder.sources import texture_canvas
from recorder.sources.mosaic import Mosaic
from recorder.sources.wayland import buffers, gbm
from recorder.sources.wayland.copiers import Copier
from recorder.system.drm import new_udmabuf
from recorder.system.memory import new_memfd
from rig import card
from rig.dmabuf import held_resources
from rig.wayland import SwayOnGpu, Without

SIZE = (384, 216)
PLAIN = "output HEADLESS-1 resolution 384x216 scale 1 transform normal position 0 0"
MASK = Rect(100, 120, 60, 40)


@pytest.fixture(scope="module")
def shared_sway():
    with closing(SwayOnGpu(SIZE)) as sway:
        yield sway


@pytest.fixture
def wlr(shared_sway, join):
    shared_sway.tell(f"{PLAIN}; workspace 1")
    shared_sway.painter.draw_card()
    return join(shared_sway)


@pytest.fixture
def ext(wlr, log_in):
    """Only this protocol lists two modifiers here: LINEAR and the implicit one."""
    log_in(Without(wlr.name, "zwlr_screencopy_manager_v1"))
    return wlr


@pytest.fixture(params=["wlr", "ext"])
def sway(request):
    return request.getfixturevalue(request.param)


def apart(a, b):
    return np.abs(a.astype(int) - b).max() if a.shape == b.shape else 255


def assert_follows(sway, screen, number, **options):
    """Shows the number, and waits until the GPU's picture equals that through shared memory."""
    sway.painter.draw_card(number)
    expected = recorder.grab(**options)
    screen.follow_until(lambda: apart(screen.rgb, expected) <= 1)
    assert screen.feed.frame.is_texture, screen.warnings.current()


def test_changes_arrive_exactly_and_a_repaint_is_none(sway, on_gpu):
    screen = on_gpu()
    assert (screen.rgb == card.picture(*SIZE)).all()
    for number in range(1, 4):
        sway.show(number)
        screen.wait_for(card.picture(*SIZE, number))
    with sway.painter.at_once():
        sway.painter.put(card.picture(*SIZE, 3))
        sway.painter.put(np.ones((5, 37, 3), np.uint8), 201, 141)
    screen.follow_until(lambda: screen.feed.frame.damage)
    assert screen.feed.frame.damage == (Rect(201, 141, 37, 5),) and screen.feed.frame.is_texture


@pytest.mark.parametrize(
    "setting",
    ["scale 1.5"]
    + [f"transform {one}" for one in ("90", "180", "270", "flipped", "flipped-90", "flipped-270")],
)
def test_a_change_of_the_output_gives_the_picture_of_shared_memory(sway, on_gpu, setting):
    screen = on_gpu(mask=str(MASK))
    sway.tell(f"output HEADLESS-1 {setting}")
    for number in (1, 2):
        assert_follows(sway, screen, number, mask=str(MASK))


def test_a_region_over_outputs_of_different_scales(wlr, on_gpu, owned):
    options = {"region": "300x150+200+20", "mask": "100x40+340+100"}
    wlr.tell("create_output")
    wlr.tell("output HEADLESS-2 resolution 450x300 scale 1.5 position 384 0")
    owned(wlr.open_window((450, 300), "HEADLESS-2")).draw_card(5)
    screen = on_gpu(**options)
    assert_follows(wlr, screen, 1, **options)
    assert screen.rgb.shape == (225, 450, 3)
    wlr.tell("output HEADLESS-2 unplug")
    screen.follow_until(lambda: screen.rgb.shape == (150, 300, 3))


def test_a_window(wlr, on_gpu, owned):
    notes = owned(wlr.open_window((320, 200), title="notes"))
    notes.draw_card()
    wlr.tell('[title="notes"] floating enable, resize set 320 200')
    notes.draw_card(4)
    screen = on_gpu(window="notes")
    notes.show(5)
    screen.wait_for(card.picture(320, 200, 5))
    wlr.tell('[title="notes"] resize set 340 210')
    notes.draw_card(6)
    screen.follow_until(lambda: screen.rgb.shape == (210, 340, 3))
    assert screen.source.route == "dmabuf"


def test_a_modifier_that_we_cannot_import_is_dropped(ext, on_gpu, monkeypatch):
    def refusing(dmabuf, real=gl.texture_of_dmabuf):
        tried.append(dmabuf.modifier)
        if dmabuf.modifier == LINEAR:
            raise ImportFailed(dmabuf, "the test says so")
        return real(dmabuf)

    tried = []
    monkeypatch.setattr(gl, "texture_of_dmabuf", refusing)
    assert_follows(ext, on_gpu(), 1)
    assert tried[:2] == [LINEAR, IMPLICIT] and tried.count(LINEAR) == 1


def test_a_buffer_that_the_compositor_refuses_does_not_end_the_connection(ext, on_gpu, monkeypatch):
    def foreign_at_first(device, size, format, modifiers, real=gbm.allocate):
        if LINEAR not in modifiers:
            return real(device, size, format, modifiers)
        made.append(fd := new_udmabuf(memory := new_memfd(1 << 20), 0, 1 << 20))
        os.close(memory)
        return DmaBuf(size, format, [Plane(fd, 4 * size.width)])

    made = []
    monkeypatch.setattr(gbm, "allocate", foreign_at_first)
    assert_follows(ext, on_gpu(), 1)
    assert len(made) == 1


def test_copies_that_fail_only_into_dmabufs_end_in_shared_memory(sway, on_gpu, monkeypatch):
    def failing(copier, real=Copier._succeed):
        return copier._fail() if copier.dmabufs and not copier._is_probing else real(copier)

    screen = on_gpu(mask=str(MASK))
    monkeypatch.setattr(Copier, "_succeed", failing)
    sway.show(1)
    (expected := card.picture(*SIZE, 1))[MASK.slices] = 0
    screen.wait_for(expected)
    assert screen.source.route == "memory" and "no kind of dma-buf" in screen.warnings.current()[0]


def test_an_import_that_shows_a_wrong_picture_is_refused(wlr, on_gpu, monkeypatch):
    def misread(dmabuf, real=gl.texture_of_dmabuf):
        return real(dmabuf._replace(format="XB24"))

    monkeypatch.setattr(texture_canvas, "texture_of_dmabuf", misread)
    with pytest.raises(PixelsNeeded, match="another picture"):
        on_gpu()


def test_a_screen_that_keeps_changing_in_one_place_passes_the_check(wlr, on_gpu, monkeypatch):
    def after_a_change(mosaic, canvas, real=Mosaic.use):
        with wlr.painter.at_once():
            wlr.painter.put(chance.integers(0, 256, (100, 200, 3)), 50, 100)
        real(mosaic, canvas)

    chance = np.random.default_rng(0)
    with monkeypatch.context() as patched:
        patched.setattr(Mosaic, "use", after_a_change)
        screen = on_gpu()
    assert_follows(wlr, screen, 1)


def test_a_driver_with_no_implicit_fences_keeps_to_shared_memory(wlr, on_gpu, monkeypatch):
    monkeypatch.setattr(buffers, "has_implicit_fences", lambda: False)
    with pytest.raises(PixelsNeeded, match="does not say when"):
        on_gpu()


def test_an_output_that_is_off_for_a_while_is_no_fault(sway, on_gpu):
    screen = on_gpu()
    sway.tell("output HEADLESS-1 power off")
    screen.feed.capture(time.monotonic(), 1)
    sway.tell("output HEADLESS-1 power on")
    assert_follows(sway, screen, 1)


@pytest.mark.parametrize(("protocol", "frames"), [("wlr", 1000), ("ext", 100)])
def test_buffers_and_descriptors_stay_level(request, protocol, frames, on_gpu):
    def run(frames, modes):
        for mode in range(modes):
            width = 320 + 64 * (mode % 2)
            sway.tell(f"output HEADLESS-1 resolution {width}x216")
            for frame in range(frames // modes):
                with sway.painter.at_once():
                    sway.painter.put(np.full((4, 4, 3), 1 + frame), 8, 200)
                screen.follow_until(lambda: screen.feed.frame.damage)
            screen.follow_until(lambda width=width: screen.feed.frame.size.width == width)
        return np.array(held_resources())

    sway, screen = request.getfixturevalue(protocol), on_gpu()
    before = run(20, 2)
    # The compositor's own swapchain may hold a buffer or two more.
    assert (run(frames, 20) - before <= (0, 0, 2)).all() and screen.feed.frame.is_texture
