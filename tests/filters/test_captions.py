"""Input that is drawn on the picture."""

import numpy as np
import pytest

import recorder
from recorder.filters import captions
from recorder.media.frame import Damage, Frame
from recorder.media.geometry import Size
from recorder.media.packet import Annotation, AnnotationType
from rig.footage import click
from rig.index import input_rows, presses, typed
from rig.video import Video


def drawn(rgb):
    """Whether there is a ring around 400,180, and a caption at the bottom."""
    rgb, scale = rgb.astype(int), rgb.shape[1] / 640
    around = rgb[int(130 * scale) : int(230 * scale), int(350 * scale) : int(450 * scale)]
    bottom = rgb[int(290 * scale) : int(325 * scale), int(290 * scale) : int(350 * scale)]
    return bool((around[..., 0] - around[..., 2] > 120).any()), bool(
        (bottom.max(axis=2) < 45).any()
    )


@pytest.mark.parametrize(
    "flags",
    ["--replay=1m", "--size=320x180", "--convert=gpu --size=320x180", "--capture=texture"],
)
def test_input_is_drawn_in_the_video_and_goes_again(x11, do, flags):
    x11.start("a.mp4", "--show-input", "--input=keys", "--no-cursor", *flags.split())
    # The keys come first, since their caption lasts longer than the click's ring.
    with x11.overlay_change():
        do("mousemove 400 180 key --delay 0 h e l l o click 1")
    assert drawn(recorder.grab(cursor=False)) == (False, False)
    x11.run_for(1.6)
    states = [drawn(shot.rgb) for shot in x11.stop().shots]
    assert states[0] == states[-1] == (False, False)
    assert {(True, True), (False, True)} <= set(states)


def test_a_clean_recording_gets_its_captions_afterwards(x11, do):
    x11.start("a.mp4", "--input=keys", "--no-cursor")
    x11.run_for(0.5)
    do("mousemove 400 180 key --delay 0 h e l l o click 1")
    x11.run_for(0.3)
    assert {drawn(shot.rgb) for shot in x11.stop().shots} == {(False, False)}
    recorder.clip("a.mp4", "b.mp4", start=0.2, captions=True, size="1280x720", input="keys")
    seen = [(shot.time, drawn(shot.rgb)) for shot in Video("b.mp4").shots]
    last_key = max(row["time"] for row in input_rows("b.mp4") if row["type"] == "key")
    assert (True, True) in [what for _, what in seen]
    assert all(caption for time, (_, caption) in seen if 0.02 < time - last_key < 1.48)
    assert (typed("b.mp4"), presses("b.mp4")) == ("hello", [(800, 360)])
    made = recorder.clip("a.mp4", "c.mp4", captions=True, mask="20x20+390+170")
    assert input_rows("c.mp4") == [] and "keys are left out" in made.notes[0]


def test_show_input_alone_keeps_nothing(x11, do):
    assert x11.start("a.mp4", "--show-input", "--index").input == "clicks"
    x11.desktop.move_pointer(400, 180)
    x11.client.mark()
    with x11.overlay_change():
        do("key --delay 0 h e l l o click 1")
    assert {drawn(shot.rgb) for shot in x11.stop().shots} == {(False, False), (True, False)}
    assert input_rows() == []


@pytest.mark.parametrize(
    ("events", "caption"),
    [
        (click(0), None),
        (click(0, modifiers=["ctrl"]), "[ctrl+click]"),
        (click(0) + click(0.2), "[double click]"),
        (click(0, modifiers=["shift"], release=(9, 9)), "[shift+drag]"),
        ([(0, AnnotationType.SCROLL, {"modifiers": ["ctrl"], "dy": 1})], "[ctrl+scroll]"),
    ],
)
def test_a_pointers_action_is_named_unless_its_ring_tells_all(events, caption, monkeypatch):
    captioned, draw = [None], captions._caption_image
    monkeypatch.setattr(captions, "_caption_image", lambda *a: captioned.append(a[0]) or draw(*a))
    overlay = captions.CaptionOverlay(size := Size(640, 360))
    for time, type, fields in events:
        overlay.add(time, Annotation(type, time, time, time, fields=fields))
    overlay.sprites(Frame(np.zeros(size[::-1], np.uint32), size, Damage(), 0.5))
    assert captioned[-1] == caption
