"""A real browser plays and seeks our files."""

from pathlib import Path
from urllib.request import urlopen

import numpy as np
import pytest
from PIL import Image

from rig import card
from rig.video import Video

SEEK = """
const [time, done] = arguments, video = document.querySelector("video");
video.onerror = () => done(video.error.message);
// A seek may be reported as done before its frame is on show, so this waits for the frame.
video.requestVideoFrameCallback(function onFrame(_, {mediaTime}) {
  if (mediaTime > time || mediaTime < time - 0.21) return video.requestVideoFrameCallback(onFrame);
  const canvas = Object.assign(document.createElement("canvas"), {width: 640, height: 360});
  canvas.getContext("2d").drawImage(video, 0, 0);
  done([video.duration, canvas.toDataURL()]);
});
const seek = () => { video.currentTime = time; };
video.readyState > 1 ? seek() : video.onloadeddata = seek;
"""


def test_chromium_plays_and_seeks_our_defaults(x11, browser):
    for name in ("a.mp4", "a.webm"):
        x11.start(name, "--name", name)
    for number in (1, 2, 3):
        with x11.change("a.webm"):
            x11.play([number], name="a.mp4")
        x11.run_for(0.4, "a.mp4")
    x11.client.stop("a.mp4"), x11.client.stop("a.webm")
    for name in ("a.mp4", "a.webm"):
        video = Video(name)
        Path("page.html").write_text(f'<video muted src="{name}"></video>')
        browser.get(Path("page.html").absolute().as_uri())
        for number in (3, 1, 2):
            duration, url = browser.execute_async_script(SEEK, video.time_of(number) + 0.2)
            with urlopen(url) as picture:
                rgb = np.array(Image.open(picture).convert("RGB"))
            assert duration == pytest.approx(video.duration, abs=0.02)
            assert card.read_counter(rgb[..., 1]) == number
            assert np.abs(card.read_patches(rgb) - card.PATCHES)[:9].max() <= 16
        play = "v = document.querySelector('video'); v.onended = () => arguments[0](1); v.play()"
        assert browser.execute_async_script(play) == 1
