"""GIFs and PNG sequences."""

import os
import subprocess
from fractions import Fraction

import numpy as np
from PIL import Image, ImageSequence

from recorder.config.destinations import Destination
from recorder.encode.base import EncoderSettings
from recorder.encode.gif import GifEncoder
from recorder.media.frame import Picture
from recorder.media.geometry import Size
from recorder.media.packet import Tracks
from recorder.outputs.images import GifWriter
from recorder.outputs.storage import NewFile
from rig import card
from rig.video import index_rows, probe
from rig.waiting import paced, until


def test_a_sequence_is_lossless(x11):
    x11.start("shots", "--sequence", "--no-cursor", "--region", "333x201+0+0", "--index")
    x11.play([1, 2, 3])
    x11.run_for(0.7)
    assert x11.client.stop().frames == 4
    for number, name in enumerate(sorted(os.listdir("shots"))):
        assert name == f"{number + 1:06}.png"
        assert (
            np.array(Image.open(f"shots/{name}")) == card.picture(640, 360, number)[:201, :333]
        ).all()
    assert sum(bool(row.get("changed")) for row in index_rows("shots")) == 4
    assert "holds frames" in x11.user.error("start", "shots", "--sequence")
    x11.record("shots", "--sequence", "--overwrite", "--cfr", "--fps=10", "--duration=.3")
    assert len(os.listdir("shots")) == 3


def gif_frames(path):
    with Image.open(path) as gif:
        return [
            (np.array(f.convert("RGB")), f.info["duration"]) for f in ImageSequence.Iterator(gif)
        ]


def test_a_gif_has_exact_colours_and_true_timing_even_after_kill_9(x11):
    pid = x11.start("bug.gif", "--no-cursor", "--index").pid
    earliest, latest = [0.0], [0.0]
    for number in paced([1, 2, 3], 2):
        earliest.append(x11.status().duration)
        x11.play([number])
        latest.append(x11.status().duration)
    until(lambda: index_rows("bug.gif")[-1]["time"] > latest[-1] + 1, interval=0.1)
    os.kill(pid, 9)
    length = index_rows("bug.gif")[-1]["time"]
    pictures, delays = zip(*gif_frames("bug.gif"), strict=True)
    assert len(pictures) == 4
    assert all((rgb == card.picture(640, 360, n)).all() for n, rgb in enumerate(pictures))
    begins = np.cumsum([0, *delays[:-1]]) / 1000
    assert (np.array(earliest) - 0.03 <= begins).all() and (begins <= np.array(latest) + 0.03).all()
    assert length - 0.1 < sum(delays) / 1000 < length + 0.6  # The next heartbeat may be in it.
    assert probe("bug.gif")["streams"][0]["nb_read_frames"] == "4"


def test_a_gif_of_a_photograph_that_stays_for_half_an_hour(tmp_path):
    y, x = np.mgrid[:200, :256]
    bgrx = np.dstack([x, y, (x + y) // 2, x]).astype(np.uint8)
    encoder = GifEncoder(
        "gif", EncoderSettings(Size(256, 200), Fraction(50), Fraction(1, 100), 0, "")
    )
    sink = GifWriter(
        NewFile(Destination(str(tmp_path / "a.gif"), 0o600, "refuse")), Tracks(encoder.track), None
    )
    for picture in (Picture(bgrx, 0), Picture(bgrx, 179_999, ())):
        sink.write(*encoder.encode(picture, False))
    sink.close(discard=False)
    pictures, delays = zip(*gif_frames(sink.path), strict=True)
    assert sum(delays) == 1_800_000
    assert np.abs(pictures[-1] - bgrx[..., 2::-1].astype(int)).mean() < 5


def patches_beside_a_gradient():
    rows, columns = np.mgrid[:200, :400]
    picture = np.stack([columns * 160 // 400, rows * 200 // 200, 255 - columns // 4], 2)
    picture[20:60, 20:60], picture[100:140:2, 30:90] = (255, 0, 0), (0, 200, 0)
    return picture.astype(np.uint8)


def test_a_gifs_colours_are_as_good_as_ffmpegs(x11):
    with x11.desktop.painter.at_once():
        x11.desktop.painter.put(picture := patches_beside_a_gradient(), 0, 0)
    x11.record("a.gif", "--region=400x200+0+0", "--no-cursor", "--duration=0.1")
    Image.fromarray(picture).save("a.png")
    graph = "split[a][b];[a]palettegen[p];[b][p]paletteuse=dither=none"
    subprocess.run(["ffmpeg", "-v", "error", "-i", "a.png", "-vf", graph, "b.gif"], check=True)
    ours, theirs = (np.abs(gif_frames(n)[0][0].astype(int) - picture) for n in ("a.gif", "b.gif"))
    assert ours.mean() <= theirs.mean() * 1.2  # Versions of palettegen weigh colours differently.
    assert ours[20:60, 20:60].max() <= 4 and ours[100:140:2, 30:90].max() <= 4
