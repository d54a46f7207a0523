"""`clip` as an editor: crops, speeds, several stretches, MOV, audio for sending, and small GIFs."""

import subprocess
import time
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pytest

import recorder
from benchmarks import scenes
from recorder.config.spec import Delivery
from recorder.footage.delivery import deliver
from recorder.results import Saved
from rig import card
from rig.footage import click, counting, segment_path, write_footage
from rig.sound import Sound, strength
from rig.video import Video, chapters, index_rows, probe, psnr

START = 1.7e9


def loudness(samples, pitch):
    return np.median(strength(samples, pitch))


@pytest.fixture
def call(user):
    """Its first track has 440 Hz. Its second has 1000 Hz in the left ear, from 2 s on."""
    write_footage("picture.mp4", counting(range(4)), 4)
    first, second = (
        "aevalsrc=0.3*sin(880*PI*t):c=stereo",
        "aevalsrc='0.3*sin(2000*PI*t)*gte(t,2)|0'",
    )
    inputs = ["-i", "picture.mp4", "-f", "lavfi", "-i", first, "-f", "lavfi", "-i", second]
    maps = ["-map", "0", "-map", "1", "-map", "2", "-t", "4", "-ar", "48000", "-c:v", "copy"]
    subprocess.run(["ffmpeg", "-v", "error", *inputs, *maps, "call.mp4"], check=True)
    return "call.mp4"


def test_stretches_are_joined_in_the_order_given(user, counter):
    stretches = "--from=12", "--to=+2s", "--from=2", "--to=+2s", "--from=8", "--to=9"
    made = user.json("clip", "a.mp4", "b.mp4", *stretches)
    assert Video("b.mp4").numbers == [12, 13, 2, 3, 8] and (made["duration"], made["gaps"]) == (
        5,
        [],
    )
    assert chapters("b.mp4") == [("late", 0), ("early", 2.5), ("logged in", 4.5)]
    for row in index_rows("b.mp4", "mark"):
        picture = recorder.frame_at("b.mp4", datetime.fromtimestamp(row["wall"] + 0.1))
        assert card.read_counter(picture[..., 1]) == int(row["wall"] - START)
    assert [one.text for one in recorder.actions("b.mp4")] == ["late", "early", "logged in"]
    assert "give both for each" in user.error("clip", "a.mp4", "c.mp4", *stretches[:3], status=2)


def test_a_crop_takes_masks_input_and_the_index_along(user):
    marks = [*click(0.5, (150, 120)), *click(1.0, (500, 20)), *click(1.5, (210, 210))]
    write_footage("a.mp4", counting([1, 2]), 2, index=True, marks=marks)
    made = recorder.clip("a.mp4", "b.mp4", region="300x200+100+100", mask="40x40+200+200")
    expected = Video("a.mp4").last.rgb[100:300, 100:400].copy()
    expected[100:140, 100:140] = 0
    assert (made.width, made.height) == (300, 200) and psnr(Video("b.mp4").last.rgb, expected) > 30
    assert [row["position"] for row in index_rows("b.mp4", "button")] == [[50, 20]] * 2
    changed = [row["changed"] for row in index_rows("b.mp4", "frame")]
    assert changed[0] and not any(changed[1:])  # The counter is outside.
    recorder.clip("a.mp4", "b.png", region="301x201+99+99", size="200%")
    assert Video("b.png").size == (602, 402)
    with pytest.raises(recorder.UsageError, match="reaches outside the picture"):
        recorder.clip("a.mp4", "c.mp4", region="300x200+400+100")


@pytest.mark.parametrize("speed", [0.25, 1.5, 8])
def test_another_speed_keeps_the_pitch(call, speed):
    made = recorder.clip(call, "b.mp4", speed=f"{speed}x")
    video, (left, _) = Video("b.mp4"), Sound("b.mp4").channels
    assert made.duration == pytest.approx(4 / speed, abs=0.02) and video.numbers == [0, 1, 2, 3]
    assert video.time_of(2) == pytest.approx(2 / speed, abs=0.02)
    assert len(left) / 48000 == pytest.approx(4 / speed, abs=0.03) and loudness(left, 440) > 0.25
    before, after = np.split(
        left[: len(left) // 10 * 10], [len(left) * 4 // 10, len(left) * 6 // 10]
    )[::2]
    assert loudness(before, 1000) < 0.02 and loudness(after, 1000) > 0.2


def test_marks_follow_the_speed_and_no_false_clock_is_left(counter):
    recorder.clip(counter, "b.mp4", speed=2, start=2)
    assert chapters("b.mp4") == [("early", 0.25), ("logged in", 3.25), ("late", 5)]
    assert [(row["time"], row["wall"] - START) for row in index_rows("b.mp4", "mark")][1] == (
        3.25,
        8.5,
    )
    with pytest.raises(recorder.UsageError, match="does not say when"):
        recorder.clip("b.mp4", "c.png", at=datetime.fromtimestamp(START + 4))
    assert recorder.clip("b.mp4", "c.mp4", start="mark:late").duration == 4


def test_a_clip_to_send_has_all_the_sound_in_one_track(call):
    def tracks(name, **options):
        streams = probe(recorder.clip(call, name, **options).output)["streams"]
        return [one["channels"] for one in streams if one["codec_type"] == "audio"]

    assert tracks("a.mp4") == tracks("b.mkv", fit="10M") == tracks("c.mp4", fit="10M") == [2]
    assert tracks("d.mkv") == tracks("e.mov") == tracks("f.mp4", separate_tracks=True) == [2, 2]
    left, right = Sound("a.mp4").channels[:, -48000:]
    assert min(loudness(left, 440), loudness(left, 1000)) > 0.25 > 0.01 > loudness(right, 1000)
    assert tracks("mono.mp4", mono=True) == [1]
    recorder.clip("mono.mp4", "again.mp4", start=[0, 3], end=[1, 4])
    (both,) = Sound("again.mp4").channels[:, -40000:]
    assert [loudness(both, 440), loudness(both, 1000)] == pytest.approx([0.3, 0.15], abs=0.03)


def test_a_recording_that_fits_still_gets_its_tracks_mixed(call):
    path = str(Path(call).absolute())
    made = deliver(Saved(path, 0, 0, 0), Delivery(Path(path).suffix[1:], 10**7))
    full = made.notes[0].rpartition(" ")[2]
    assert [len(probe(one)["streams"]) for one in (full, path)] == [3, 2]


def test_mov_has_a_constant_rate_and_keeps_marks_and_times(counter):
    recorder.clip(counter, "b.mov", start=8, end=10)
    facts, video = probe("b.mov"), Video("b.mov")
    assert facts["format"]["tags"]["major_brand"].strip() == "qt" and video.numbers == [8, 9]
    assert len(video.times) == 120 and chapters("b.mov") == [("logged in", 0.5)]
    assert recorder.clip("b.mov", "c.mp4").start == START + 8


def test_a_gif_is_no_larger_than_one_that_was_recorded(user):
    scene = scenes.Scene("desk", (640, 360), 5, 10)
    sheets = {name: scenes.sheet(name, *scene.size) for name in scene.sheets}
    for name in ("direct.gif", "a.mp4"):
        with recorder.FrameRecorder(name, fps=10) as video:
            for _, picture in scene.pictures(sheets):
                video.write(picture)
    made = recorder.clip("a.mp4", "b.gif")
    assert made.bytes <= (user.home / "direct.gif").stat().st_size
    assert psnr(Video("b.gif").last.luma, Video("direct.gif").last.luma) > 36


def test_last_tuesday_and_seven_days_ago(user):
    week_ago = (datetime.now() - timedelta(7)).replace(hour=14, minute=2, second=0, microsecond=0)
    for number, start in enumerate((week_ago.timestamp(), int(time.time()) - 100)):
        write_footage(segment_path("kiosk", start), counting([number]), 10, start)
    made = recorder.clip("kiosk", "a.mp4", start=f"Last {week_ago:%A} 14:02", end="+2s")
    assert made.start == week_ago.timestamp()
    made = recorder.clip("kiosk", "b.mp4", start="30d ago", end="now")
    assert Video("b.mp4").numbers == [0, 1] and len(made.gaps) == 3
    with pytest.raises(recorder.UsageError, match="does not show"):
        recorder.clip("kiosk", "c.mp4", start="10s ago")
