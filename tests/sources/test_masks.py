"""Nothing under a mask gets out."""

from contextlib import closing

import numpy as np
import pytest
from PIL import Image

import recorder
from recorder.media.geometry import Rect
from rig import card

MASK = Rect(101, 131, 75, 51)


def scribble_under_the_mask(desktop):
    magenta = np.full((MASK.height, MASK.width, 3), (255, 0, 255), np.uint8)
    with desktop.painter.at_once():
        desktop.painter.put(magenta, *MASK[:2])


@pytest.mark.parametrize("size", [[], ["--size", "400x300"]], ids=["plain", "scaled"])
def test_nothing_under_a_mask_reaches_the_encoder(stage, size):
    stage = stage()
    flags = ["--quality", "1", "--mask", str(MASK), "--mask", "9x9+300+300", "--no-cursor", *size]
    stage.start("before.mkv", *flags)
    before = stage.stop().shots[0]
    scribble_under_the_mask(stage.desktop)
    stage.start("after.mkv", *flags)
    stage.play([1, 0])
    after = stage.stop()
    assert (after.shots[0].yuv == before.yuv).all()
    assert np.abs(after.last.yuv.astype(int) - before.yuv).max() <= 3
    x, y = (86, 135) if size else (138, 156)
    assert before.rgb[y, x].max() < 3


def test_masks_apply_to_screenshots_and_frames_in_the_desktops_coordinates(desktop, user):
    scribble_under_the_mask(desktop())
    expected = card.picture(640, 360)
    expected[MASK.slices] = 0
    user.run("screenshot", "a.png", "--mask", MASK, "--region", "200x200+50+40", "--no-cursor")
    assert (np.array(Image.open("a.png")) == expected[40:240, 50:250]).all()
    with closing(recorder.frames(mask=str(MASK), cursor=False)) as frames:
        assert (next(frames).rgb == expected).all()


@pytest.mark.parametrize("flags", [[], ["--capture", "texture"]], ids=["memory", "texture"])
def test_a_mask_holds_through_a_resize(x11, flags):
    scribble_under_the_mask(x11.desktop)
    x11.start("a.mp4", "--mask", MASK, *flags)
    events = x11.client.events(timeout=20)
    x11.desktop.resize(320, 240)
    assert next(events)["event"] == "resized"
    video = x11.stop()
    assert video.last.rgb[234, 287].max() <= 3 and video.last.rgb[300, 85].min() > 150
    assert all((shot.rgb[..., 0] - shot.rgb[..., 1])[150:].max() < 60 for shot in video.shots)


def test_a_mask_that_misses_is_pointed_out(x11):
    for verb in ("start", "screenshot"):
        done = x11.user.run(verb, "--region", "100x100+200+200", "--mask", "50x50+0+0")
        assert "outside the picture" in done.stderr
