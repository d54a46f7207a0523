"""The main job, on each source and each convert path."""

import itertools
import shutil
import time

import numpy as np
import pytest

import recorder
from rig import card
from rig.video import Video, luma_of, mp4_boxes, numbers_so_far, probe, psnr
from rig.waiting import paced, until
from rig.x11 import Xvfb


def assert_shows_card(shot, size, number):
    width, height = size
    assert np.abs(card.read_patches(shot.rgb) - card.PATCHES).max() <= 3
    assert psnr(shot.luma[:height, :width], luma_of(card.picture(*size, number))) > 38


def test_every_change_is_there_in_order_and_untorn(stage, route):
    stage = stage()
    started = stage.start("a.mp4")
    stage.play(range(1, 15), rate=30)
    stage.show_just_before(15)
    stage.client.stop()
    video = Video("a.mp4")
    assert started.convert == route[1]
    assert video.numbers == list(range(16))
    far_corner = card.counter_places(*video.size)[1]
    assert all(card.read_counter(shot.luma, *far_corner) == shot.number for shot in video.shots)
    assert (video.codec, video.colour_tags, video.transfer) == ("h264", (1, 1, 1), 13)  # sRGB
    assert_shows_card(video.shots[0], video.size, 0)
    assert_shows_card(video.last, video.size, 15)


@pytest.mark.slow
def test_a_burst_is_never_torn_and_its_end_arrives(stage):
    stage = stage()
    stage.start("a.mp4")
    for number in paced(range(1, 301), 400):
        stage.desktop.show(number)
    until(lambda: 300 in numbers_so_far("a.mp4"), interval=0.2)  # It needs no stop to arrive.
    video = stage.stop()
    far_corner = card.counter_places(*video.size)[1]
    assert all(card.read_counter(shot.luma, *far_corner) == shot.number for shot in video.shots)
    assert video.numbers == sorted(video.numbers)
    assert video.last.number == 300


@pytest.mark.parametrize(("size", "frame"), [((1366, 768),) * 2, ((1023, 767), (1024, 768))])
def test_awkward_sizes_have_no_shear(stage, size, frame):
    stage = stage(size)
    stage.start("a.mp4")
    stage.play([1])
    video = stage.stop()
    assert video.size == frame
    assert_shows_card(video.last, size, 1)


def test_duration_is_the_unpaused_time_with_a_still_ending(stage):
    stage = stage()
    client = stage.client
    stage.start("a.mp4")
    stage.play([1])
    stage.show_just_before(2)
    before_pause = client.pause().duration
    for number in paced([90, 91, 92, 3], 4):
        stage.desktop.show(number)
    until(lambda: card.read_counter(recorder.grab()[..., 1]) == 3)  # A stream may lag.
    assert stage.status().duration == before_pause

    earliest = time.monotonic()
    client.resume()
    latest = time.monotonic()
    stage.run_for(1.5)
    least = time.monotonic() - latest
    stopped = client.stop()
    most = time.monotonic() - earliest
    video = Video("a.mp4")
    assert video.numbers == [0, 1, 2, 3]
    assert least - 0.02 <= video.duration - before_pause <= most + 0.04
    assert video.duration == pytest.approx(stopped.duration, abs=0.002)
    # A still screen makes only heartbeats. The start, the pause and the stop add a frame each.
    assert stopped.frames == len(video.shots) <= video.duration / 0.5 + len(video.numbers) + 3


def test_size_fits_the_picture_between_black_bars(stage):
    stage = stage()
    stage.start("a.mp4", "--size", "480x480")
    stage.play([1, 2])
    video = stage.stop()
    assert video.size == (480, 480)
    assert video.last.rgb[:96].max() <= 3 and video.last.rgb[384:].max() <= 3
    assert [card.read_counter(video.shots[at].luma[105:], scale=0.75) for at in (0, -1)] == [0, 2]


def test_constant_rate_has_every_frame(stage):
    stage = stage()
    stage.start("a.mp4", "--cfr", "--fps", "29.97", "--duration", "1.001")
    assert stage.ended().reason == "duration"
    assert Video("a.mp4").times == pytest.approx([n * 1001 / 30000 for n in range(30)])
    assert probe("a.mp4")["streams"][0]["avg_frame_rate"] == "30000/1001"


def test_fps_is_a_ceiling(x11):
    x11.start("a.mp4", "--fps", "5")
    for number in paced(itertools.count(1), 40):
        x11.desktop.show(number)
        if x11.status().frames >= 7:
            break
    video = x11.stop()
    slots = [int(time * 5 + 1e-6) for time in video.times[:-1]]  # the last comes with the stop
    assert len(set(slots)) == len(slots) >= 6
    assert video.last.number == number


def test_duration_ends_it_exactly(x11):
    x11.start("a.mp4", "--duration", "1.5s")
    assert (x11.ended().state, Video("a.mp4").duration) == ("stopped", 1.5)
    assert x11.stop().duration == 1.5


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_max_size_is_never_passed(x11, name):
    noise = np.random.default_rng(0)
    x11.start(name, "--max-size", "300k")
    for _ in paced(range(2000), 60):
        x11.desktop.draw(noise.integers(0, 256, (64, 64, 3), np.uint8), 200, 200)
        if ended := x11.all_ended():
            break
    assert (ended[0].state, ended[0].reason) == ("stopped", "max_size")
    assert 270_000 < (x11.user.home / name).stat().st_size == ended[0].bytes <= 300_000
    assert len(Video(name).shots) == ended[0].frames


@pytest.mark.parametrize(
    ("name", "flags", "codec"),
    [
        ("a.mkv", [], "h264"),
        ("a.webm", [], "vp9"),
        ("a.webm", ["--codec", "av1"], "av1"),
        ("a.mp4", ["--codec", "H.265"], "hevc"),
        ("a.mp4", ["--encoder", "libsvtav1", "--effort", "medium"], "av1"),
        ("a", ["--codec", "ffv1"], "ffv1"),
        ("a.mp4", ["--effort", "high", "--quality", "best"], "h264"),
    ],
)
def test_containers_and_codecs(x11, name, flags, codec):
    x11.start(name, *flags)
    x11.play([1, 2, 3])
    stopped = x11.client.stop()
    video = Video(name)
    assert (video.codec, video.numbers) == (codec, [0, 1, 2, 3])
    assert video.duration == pytest.approx(stopped.duration, abs=0.02)
    assert video.colour_tags == ((0, 1, 2) if codec == "ffv1" else (1, 1, 1))
    if codec != "ffv1":  # That is RGB, and another test holds it to be exact.
        assert_shows_card(video.last, video.size, 3)
    assert int(probe(name)["streams"][0]["nb_read_frames"]) == stopped.frames


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_the_file_plays_at_every_moment_and_is_ordinary_once_closed(x11, name):
    x11.client.start(name)
    seen = []
    for number in range(1, 25):
        shutil.copy(name, "copy")
        seen.append(Video("copy").last.number)
        x11.play([number])
    x11.client.stop()
    assert seen == sorted(seen) and seen[0] == 0 and seen[-1] > 0
    if name == "a.mp4":
        assert [box for box in mp4_boxes(name) if box != "free"] == ["ftyp", "mdat", "moov"]


def test_several_recordings_on_different_displays(x11, owned):
    other = owned(Xvfb((480, 270)))
    other.show(500)
    x11.start("one.mp4", "--name", "one")
    x11.user.run("start", "two.mp4", "--name", "two", env=other.env)
    x11.start("three.mp4", "--name", "three", "--display", other.name, "--convert", "gpu")
    assert "one, two, three" in x11.user.error("stop")
    x11.user.run("pause", "--name", "one")
    x11.user.run("resume")  # only one fits
    x11.play([1], name="one")
    with x11.change("two"):
        other.show(501)
    assert [x11.stop(name).numbers for name in ("two", "three")] == [[500, 501]] * 2
    assert x11.stop().numbers == [0, 1]
