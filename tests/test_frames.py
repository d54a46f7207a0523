"""Pictures rather than videos: `frames()`, sequences, GIFs, masks, the index and `frame_at`."""

import os
import subprocess
import time
from contextlib import closing
from datetime import datetime
from fractions import Fraction

import numpy as np
import pytest
from PIL import Image, ImageSequence

import recorder
from recorder.config.spec import Destination
from recorder.encode.base import EncoderSettings
from recorder.encode.gif import GifEncoder
from recorder.media.frame import Picture
from recorder.media.geometry import Rect, Size
from recorder.outputs.images import GifWriter
from recorder.outputs.storage import NewFile
from rig import card
from rig.stage import Stage
from rig.video import Video, index_rows, numbers_so_far, probe
from rig.waiting import paced, until
from rig.x11 import Xvfb

MASK = Rect(101, 131, 75, 51)


def number_in(rgb):
    return card.read_counter(rgb[..., 1])


def test_frames_are_exact_and_a_slow_consumer_gets_the_newest(desktop):
    desktop = desktop((1023, 767))
    with closing(recorder.frames(cursor=False)) as frames:
        first = next(frames)
        for number in paced([*range(1, 13), 12, 12, 12], 30):
            desktop.show(number)
        second = next(frames)
    assert (first.rgb == card.picture(1023, 767)).all() and first.time < 0.1
    assert (second.rgb == card.picture(1023, 767, 12)).all() and second.time > 0.3
    assert sum(rect.area for rect in second.changed) < 10_000


def test_a_program_with_thousands_of_descriptors(desktop, user):
    desktop()
    user.python(
        "-c",
        "import os, resource, recorder\n"
        "resource.setrlimit(resource.RLIMIT_NOFILE, (4096, 4096))\n"
        "held = [os.open('/dev/null', os.O_RDONLY) for _ in range(2000)]\n"
        "assert len(list(recorder.frames(cursor=False, duration=0.3))) == 1\n"
        "recorder.record('a.mp4').stop()\n"
        "assert recorder.Client().start('b.mp4').state == 'recording'\n",
    )
    assert Video("a.mp4").numbers == [0]


def test_frames_of_a_still_screen_are_one(screen):
    (frame,) = recorder.frames(region="300x200+8+4", duration=1.2)
    assert (frame.rgb == card.picture(640, 360)[4:204, 8:308]).all()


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
        NewFile(Destination(str(tmp_path / "a.gif"), 0o600, "refuse")), Size(256, 200), None
    )
    for picture in (Picture(bgrx, 0), Picture(bgrx, 179_999, ())):
        sink.write(*encoder.encode(picture, False))
    sink.close(discard=False)
    pictures, delays = zip(*gif_frames(sink.path), strict=True)
    assert sum(delays) == 1_800_000
    assert np.abs(pictures[-1] - bgrx[..., 2::-1].astype(int)).mean() < 5


def scribble_under_the_mask(desktop):
    with desktop.painter.at_once():
        desktop.painter.put(
            np.full((MASK.height, MASK.width, 3), (255, 0, 255), np.uint8), *MASK[:2]
        )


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


def test_capture_to_a_texture(screen, user, client):
    stage = Stage(screen, user, client, "--capture", "texture")
    screen.move_pointer(400, 200)
    started = stage.start("a.mp4")
    assert started.convert == "gpu" and not any("through memory" in n for n in started.notes)
    stage.play([1, 2, 3])
    screen.painter.draw_card(3)  # damage, but no change
    Stage(screen, user, client).record("plain.mp4", "--duration", "0.1")
    video = stage.stop(started.name)
    assert video.numbers == [0, 1, 2, 3]
    assert np.abs(video.last.rgb - Video("plain.mp4").last.rgb).max() < 30


def test_a_texture_that_cannot_be_had_falls_back(log_in, user):
    log_in(Xvfb(arguments=["-extension", "GLX"]))
    done = user.json("record", "a.mp4", "--capture", "texture", "--duration", "0.2")
    assert any("through memory" in note for note in done["notes"]) and Video("a.mp4").numbers == [0]


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_the_index_and_frame_at(x11, name):
    x11.desktop.move_pointer(300, 200)
    before = datetime.now()
    x11.start(name, "--index")
    moments = {}
    for number in (1, 2, 3):
        x11.play([number])
        x11.run_for(0.05)
        moments[number] = datetime.now(), x11.client.mark(f"at {number}").time
        x11.run_for(0.05)
        if number == 2:
            x11.client.pause()
            in_pause = datetime.now()
            x11.client.resume()
    video = x11.stop()
    header, *notes = index_rows(name)
    frames = [row for row in notes if row["type"] == "frame"]
    assert header == {"format": "recorder-index", "version": 1}
    assert [row["time"] for row in frames] == pytest.approx(video.times, abs=0.001)
    assert (frames[0]["changed"], frames[0]["pointer"]) == ([[0, 0, 640, 360]], [300, 200])
    assert frames[-1]["wall"] - frames[-1]["monotonic"] == pytest.approx(
        time.time() - time.monotonic(), abs=0.1
    )
    others = [row["type"] for row in notes if row["type"] != "frame"]
    assert others == ["mark", "mark", "pause", "resume", "mark"]
    for number, whens in moments.items():
        assert [number_in(recorder.frame_at(name, when)) for when in whens] == [number] * 2
    assert np.abs(card.read_patches(recorder.frame_at(name, 0)) - card.PATCHES).max() <= 3
    for wrong in (before, in_pause, datetime(2100, 1, 1), 1000, -1):
        with pytest.raises(ValueError):
            recorder.frame_at(name, wrong)
    x11.record(name, "--overwrite", "--duration", "0.1")
    assert not os.path.exists(f"{name}.jsonl")


def test_the_index_and_its_marks_survive_kill_9(x11):
    pid = x11.start("a.mp4", "--index").pid
    x11.play([1])
    x11.client.mark("here")
    moment = datetime.now()
    until(lambda: 1 in numbers_so_far("a.mp4"), interval=0.1)
    os.kill(pid, 9)
    with open("a.mp4.jsonl", "a") as index:
        marks = [row["label"] for row in index_rows("a.mp4") if row.get("type") == "mark"]
        index.write('{"type":"fra')
    assert marks == ["here"] and number_in(recorder.frame_at("a.mp4", moment)) == 1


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


@pytest.mark.parametrize("size", [(301, 151), (1, 1), (5, 3)])
def test_ffv1_is_lossless(x11, size):
    noise = np.random.default_rng(0).integers(0, 256, (*size[::-1], 3), np.uint8)
    with x11.desktop.painter.at_once():
        x11.desktop.painter.put(noise, 0, 0)
    x11.start("a.mkv", "--codec=ffv1", "--region={}x{}+0+0".format(*size), "--no-cursor")
    x11.client.stop()
    decode = ["ffmpeg", "-v", "error", "-i", "a.mkv", "-frames:v", "1", "a.png"]
    subprocess.run(decode, check=True)
    assert (np.array(Image.open("a.png").convert("RGB")) == noise).all()
    assert (recorder.frame_at("a.mkv", 0) == noise).all()


def test_an_encoders_refusal_says_what_to_do(screen, user):
    for flags in (["--codec=hevc", "--size=4x4"], ["--encoder=h264_qsv"]):
        said = user.error("record", "a.mp4", "--duration=0.1", *flags)
        assert "{" not in said and ("--size" in said or "doctor" in said)
