"""`FrameRecorder`, and through it the outputs that `GLRecorder` has too."""

import subprocess
import sys
from contextlib import closing
from fractions import Fraction
from pathlib import Path
from time import sleep

import numpy as np
import pytest
from PIL import Image

import recorder
from recorder.encode.screen import ScreenEncoder
from recorder.sources.arrays import ArraySource
from rig import card
from rig.opengl import draw_card
from rig.sound import Player, PulseAudio
from rig.video import Video, numbers_so_far, probe
from rig.waiting import until


def picture(number):
    return card.picture(320, 180, number)


def write_all(video, count, fps=10):
    for number in range(count):
        assert video.write(picture(number), time=number / fps)


def test_each_picture_is_at_its_time(user):
    with recorder.FrameRecorder("a.mp4", fps=10, index=True) as video:
        write_all(video, 30)
        assert video.mark("end", data={"n": 1}).time == 2.9
    decoded = Video("a.mp4")
    assert (decoded.numbers, decoded.duration) == (list(range(30)), 3)
    assert np.abs(card.read_patches(decoded.last.rgb) - card.PATCHES).max() <= 3
    assert [chapter["tags"]["title"] for chapter in probe("a.mp4")["chapters"]] == ["end"]
    assert '"data": {"n": 1}'.replace(" ", "") in Path("a.mp4.jsonl").read_text().replace(" ", "")


RGB = np.random.default_rng(2).integers(0, 256, (131, 67, 3), np.uint8)
FORMS = {
    "rgba": (np.dstack([RGB, RGB[..., 0]]), RGB),
    "grey": (RGB[..., 1], RGB[..., [1, 1, 1]]),
    "reversed channels": (RGB[..., ::-1], RGB[..., ::-1]),
    "upside down": (RGB[::-1], RGB[::-1]),
    "transposed": (RGB.swapaxes(0, 1), RGB.swapaxes(0, 1)),
    "palette": (palette := Image.fromarray(RGB).quantize(), np.asarray(palette.convert("RGB"))),
}


@pytest.mark.parametrize("form", FORMS)
def test_arrays_as_programs_have_them(user, form):
    given, expected = FORMS[form]
    with recorder.FrameRecorder("a.mkv", codec="ffv1") as video:
        video.write(given, time=0)
    assert (recorder.frame_at("a.mkv", 0) == expected).all()


def test_a_wrong_picture_is_refused_and_the_rest_is_kept(user):
    with recorder.FrameRecorder("a.mp4") as video:
        video.write(picture(1), time=0)
        for wrong, cause in (
            (RGB / 255, "float64"),
            (RGB.transpose(2, 0, 1), "shape"),
            (None, "uint8"),
        ):
            with pytest.raises(recorder.UsageError, match=cause):
                video.write(wrong, time=1)
        with pytest.raises(recorder.UsageError, match="every frame or with none"):
            video.write(picture(2))
        video.write(picture(2).repeat(2, 0).repeat(2, 1), time=1)
    assert Video("a.mp4").numbers == [1, 2]


def test_by_the_clock_the_last_of_a_burst_is_never_lost(user):
    with recorder.FrameRecorder("a.mp4", fps=5, realtime=True) as video:
        for number in range(20):
            video.write(picture(number))
        until(lambda: video.frames and 19 in numbers_so_far("a.mp4"), interval=0.1)
        video.write(picture(50))
    assert Video("a.mp4").numbers[-2:] == [19, 50]


def test_segments_are_exact_even_across_a_gap(user):
    with recorder.FrameRecorder("run", fps=10, segment=1) as video:
        write_all(video, 15)
        video.write(picture(99), time=3.5)
    parts = [Video(path) for path in sorted(Path("run").glob("*.mp4"))]
    assert [part.duration for part in parts] == pytest.approx([1, 1, 1, 0.6])
    assert [part.numbers for part in parts[1:]] == [[10, 11, 12, 13, 14], [14], [14, 99]]
    assert recorder.clip("run", "all.mp4").gaps == []


def test_a_replay_a_gif_and_a_duration(user):
    with recorder.FrameRecorder(fps=10, replay=5) as video:
        write_all(video, 100)
        video.save("last.mp4", last=2)
    assert Video("last.mp4").numbers == list(range(80, 100))

    with recorder.FrameRecorder("a.gif", fps=10, duration=1) as video:
        write_all(video, 10)
        assert not video.write(picture(10), time=1) and video.reason == "duration"
    assert Video("a.gif").numbers == list(range(10))

    with recorder.FrameRecorder("fast.gif") as video:
        write_all(video, 60, fps=60)
    assert Video("fast.gif").duration == pytest.approx(1, abs=0.04)


@pytest.mark.parametrize("rate", [240, 1000])
def test_a_save_has_every_frame_and_mark_however_close_their_times(user, rate):
    with recorder.FrameRecorder(fps=30, replay=5) as video:
        write_all(video, 60, rate)
        video.mark("end")
        video.save("a.mp4")
    assert Video("a.mp4").numbers == list(range(60)) and len(probe("a.mp4")["chapters"]) == 1


@pytest.mark.parametrize("times", [(0, 1, 1.005, 1.01, 5), (0, 1, 1.005, 1.01)])
def test_a_gif_rests_on_the_latest_of_pictures_that_came_too_fast(user, times):
    with recorder.FrameRecorder("a.gif", index=True) as video:
        for number, time in enumerate(times):
            video.write(picture(number), time)
    decoded = Video("a.gif")
    assert decoded.numbers == [0, 1, 3, 4][: len(times) - 1]
    assert decoded.time_of(3) == pytest.approx(1.02)


def test_the_last_picture_stands_until_the_duration(user):
    with recorder.FrameRecorder("a.mp4", duration=5) as video:
        assert [video.write(picture(time), time) for time in (0, 1, 10)] == [True, True, False]
    assert (Video("a.mp4").numbers, Video("a.mp4").duration) == ([0, 1], pytest.approx(5))


def test_an_image_of_16_bits_is_refused_as_such_an_array_is(user):
    with recorder.FrameRecorder("a.mp4") as video, pytest.raises(ValueError, match="uint16"):
        video.write(Image.fromarray(np.full((64, 64), 8000, np.uint16)))


def test_a_signal_may_close_it_in_the_middle_of_a_write(user, monkeypatch):
    video, show = recorder.FrameRecorder("a.mp4"), ArraySource.show
    video.write(picture(1))
    # A handler runs on the thread that it interrupts, as this does.
    monkeypatch.setattr(ArraySource, "show", lambda *given: (video.close(), show(*given)))
    video.write(picture(2))
    assert Video("a.mp4").numbers == [1, 2]
    with pytest.raises(recorder.StateError, match="closed"):
        video.write(picture(3))


@pytest.mark.real_time
def test_audio_goes_on_beside_a_still_picture(user, log_in):
    server = log_in(PulseAudio())
    with (
        closing(Player(server, noise=0.1)),
        recorder.FrameRecorder("a.mp4", audio="system") as video,
    ):
        with pytest.raises(recorder.UsageError, match="in a recording with audio"):
            video.write(picture(1), time=0)
        video.write(picture(1))
        until(lambda: video.frames >= 3)
    seen, heard = probe("a.mp4")["streams"]
    assert float(heard["duration"]) == pytest.approx(float(seen["duration"]), abs=0.1)


@pytest.mark.parametrize("kind", ["FrameRecorder", "GLRecorder"])
@pytest.mark.parametrize("context", ["core"], indirect=True)
def test_audio_waits_for_a_first_picture_that_is_slow_to_encode(player, context, monkeypatch, kind):
    def slowly(encoder, picture, keyframe, encode=ScreenEncoder.encode):
        sleep(0.6 if picture.tick == 0 else 0)  # as a large picture takes
        return encode(encoder, picture, keyframe)

    monkeypatch.setattr(ScreenEncoder, "encode", slowly)
    with getattr(recorder, kind)("a.mp4", size=(320, 180), audio="system") as video:
        if kind == "GLRecorder":
            draw_card(1)
        assert video.capture() if kind == "GLRecorder" else video.write(picture(1))
        assert video.frames >= 1
    seen, heard = probe("a.mp4")["streams"]
    assert Video("a.mp4").numbers == [1] and float(seen["duration"]) > 0.6
    assert float(heard["duration"]) == pytest.approx(float(seen["duration"]), abs=0.1)


def test_the_screens_settings_do_not_apply(user):
    user.write_config('audio = "mic"\nsegment = "1m"\nfps = 5\n')
    with recorder.FrameRecorder("a.mp4") as video:
        video.write(picture(1), time=0)
    assert Video("a.mp4").duration == 0.2


PROGRAM = """
import numpy, recorder, sys, time
video = recorder.FrameRecorder("a.mp4")
video.write(numpy.zeros((64, 64), "uint8"))
video.write(numpy.full((64, 64), 200, "uint8"))
if sys.argv[1:]:
    while video.frames < 4:
        time.sleep(0.01)
    print(flush=True)
    input()
"""


@pytest.mark.parametrize("killed", [False, True])
def test_a_program_that_never_closes_it_leaves_all_its_pictures(user, killed):
    arguments = ["-c", PROGRAM, *["wait"] * killed]
    program = user.spawn(*arguments, program=sys.executable, stdin=subprocess.PIPE)
    program.stdout.readline()
    if killed:
        program.kill()
    assert program.wait() == (-9 if killed else 0)
    assert Video("a.mp4").last.rgb.mean() == pytest.approx(200, abs=2)


@pytest.mark.parametrize(("name", "fps"), [("a.mp4", 30), ("a.mkv", "30000/1001"), ("a.gif", 25)])
def test_with_fps_each_picture_is_the_next_frame(user, name, fps):
    with recorder.FrameRecorder(name, fps=fps) as video:
        assert all(video.write(picture(number)) for number in range(120))
        with pytest.raises(recorder.UsageError, match="every frame or with none"):
            video.write(card.picture(320, 180), time=9)
    made, step = Video(name), 1 / Fraction(fps)
    assert made.numbers == list(range(120)) and video.dropped == 0
    assert made.times == pytest.approx([float(number * step) for number in range(120)], abs=0.001)
    assert made.duration == pytest.approx(float(120 * step), abs=0.002)


@pytest.mark.parametrize("options", [{}, {"fps": 30, "realtime": True}])
def test_without_fps_or_with_realtime_it_goes_by_the_clock(user, options):
    user.write_config("fps = 30")  # That is about the screen.
    with recorder.FrameRecorder("a.mp4", **options) as video:
        video.write(picture(1))
        sleep(0.5)
        video.write(picture(2))
    assert Video("a.mp4").time_of(2) > 0.45


def test_without_realtime_the_stored_rate_counts(user):
    user.write_config("fps = 10")
    with recorder.FrameRecorder("a.mp4", realtime=False) as video:
        for number in range(3):
            video.write(picture(number))
    assert Video("a.mp4").times == pytest.approx([0, 0.1, 0.2])
