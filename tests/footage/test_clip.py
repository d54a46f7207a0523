"""`recorder clip`, of footage that is made up."""

import os
import signal
import subprocess
from datetime import datetime
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image, ImageSequence

import recorder
from rig import card
from rig.footage import counting, write_footage
from rig.video import Video, chapters, every_number, index_rows, mp4_boxes, packets, probe, psnr
from rig.waiting import until


@pytest.mark.parametrize("name", ["b.mp4", "b.mkv", "b.webm"])
def test_a_cut_is_exact_and_marks_and_the_index_follow(user, counter, name):
    before = counter.read_bytes()
    made = user.json("clip", counter, name, "--from", "7.5", "--to", "0:13.25")
    video = Video(name)
    assert every_number(name) == set(range(7, 14)) and video.numbers == list(range(7, 14))
    assert [video.time_of(number) for number in (7, 8, 13)] == pytest.approx(
        [0, 0.5, 5.5], abs=1e-3
    )
    assert made["duration"] == 5.75 == pytest.approx(video.duration, abs=1e-3)
    assert (made["start"], made["end"]) == (1.7e9 + 7.5, 1.7e9 + 13.25)
    assert chapters(name) == [("logged in", 1), ("late", 4.5)]
    assert [row["time"] for row in index_rows(name, "frame")] == pytest.approx(
        video.times, abs=1e-3
    )
    assert [row["wall"] - row["time"] for row in index_rows(name, "frame")] == pytest.approx(
        [1.7e9 + 7.5] * len(video.times), abs=1e-3
    )
    assert (
        card.read_counter(recorder.frame_at(name, datetime.fromtimestamp(1.7e9 + 9.1))[..., 1]) == 9
    )
    assert psnr(video.shots[0].rgb, Video(counter).shots[14].rgb) > 40
    assert counter.read_bytes() == before and os.stat(name).st_mode & 0o777 == 0o600


def test_packets_are_copied_from_the_first_keyframe_and_the_index_comes_first(counter):
    recorder.clip(counter, "b.mp4", start=7.5, end=18)
    source, clip = packets(counter), packets("b.mp4")
    first = next(n for n, shot in enumerate(Video(counter).shots) if shot.number == 10)
    head = next(n for n, shot in enumerate(Video("b.mp4").shots) if shot.number == 10)
    assert clip[head:] == source[first:][: len(clip) - head] and head < len(clip) / 3
    assert mp4_boxes("b.mp4").index("moov") < mp4_boxes("b.mp4").index("mdat")
    recorder.clip(counter, "c.mp4")
    assert packets("c.mp4") == source


@pytest.mark.parametrize(
    ("stretch", "numbers"),
    [
        ({"start": "mark:logged in", "end": "mark:late"}, range(8, 13)),
        ({"start": "mark:logged in-2s", "end": "mark:late + 1.5s"}, range(6, 14)),
        ({"start": "-3s"}, range(17, 20)),
        ({"start": "-1h"}, range(20)),
        ({"start": 9.99, "end": 10.5}, (9, 10)),
        ({"start": 10, "end": 11}, (10,)),
        ({"end": datetime.fromtimestamp(1.7e9 + 2)}, (0, 1)),
        ({"start": "2023-11-14T22:13:38Z"}, (18, 19)),
    ],
)
def test_ways_to_name_a_stretch(counter, stretch, numbers):
    recorder.clip(counter, "b.mp4", **stretch)
    assert Video("b.mp4").numbers == list(numbers) and probe("b.mp4")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("a.mp4 b.mp4 --from 30", "ends at 20.000"),
        ("a.mp4 b.mp4 --from 9 --to 3", "empty"),
        ("a.mp4 b.mp4 --from mark:gone", "'logged in'"),
        ("a.mp4 b.mp4 --from soon", "expected a time"),
        ("a.mp4 b.mp4 --from 2023-11-13", "it covers 2023-11-1"),
        ("a.mp4 b.mp4 --to 9999-12-31", "that year"),
        ("a.mp4 b.mp4 --from 0001-01-01", "that year"),
        ("a.mp4 b.mp4 --at 3", "one picture"),
        ("a.mp4 b.png --from 3", "--at"),
        ("a.mp4 b.avi", ".avi"),
        ("a.mp4 b.webm --codec h264", "cannot hold"),
        ("a.mp4 b.mp4 --mask 10x10+900+0", "outside the picture"),
        ("a.mp4 a.mp4 --overwrite", "never changed"),
        ("run b.mp4", "no recordings"),
    ],
)
def test_mistakes_are_named_and_leave_nothing(user, counter, arguments, words):
    assert words in user.error("clip", *arguments.split(), status=2)
    assert sorted(os.listdir()) == ["a.mp4", "a.mp4.jsonl", "run"]


def test_what_is_no_recording_is_refused(user, counter):
    Path("list.mp4").write_text(f"ffconcat version 1.0\nfile {counter.name}\n")
    Path("empty.mp4").touch()
    os.mkfifo("pipe.mp4")
    for name in ("list.mp4", "empty.mp4", "pipe.mp4", "absent.mp4"):
        assert name in user.error("clip", name, "b.mp4", status=None)
    Path("b.mp4").write_text("precious")
    assert "exists" in user.error("clip", counter, "b.mp4")
    user.run("clip", counter, "b.mp4", "--overwrite", "--no-index")
    assert Video("b.mp4").numbers == list(range(20)) and not os.path.exists("b.mp4.jsonl")


def test_a_recording_that_another_program_encoded_anew(counter):
    subprocess.run(["ffmpeg", "-v", "error", "-i", counter, "-r", "10", "other.mp4"], check=True)
    recorder.clip("other.mp4", "b.mp4", start=7.5, end=9.5)
    assert every_number("b.mp4") == {7, 8, 9}


def test_a_recording_that_another_program_cut_hides_nothing_in_its_clip(counter):
    cut = "-ss", "7.5", "-i", counter, "-c", "copy", "other.mp4"
    subprocess.run(["ffmpeg", "-v", "error", *cut], check=True)
    recorder.clip("other.mp4", "b.mp4", end=2)
    assert every_number("b.mp4") == {7, 8, 9}


@pytest.mark.parametrize("name", ["whole.mp4", "whole.mkv"])
def test_a_copy_that_broke_off_counts_as_far_as_it_goes(user, counter, name):
    recorder.clip(counter, name, index=False)
    os.truncate(name, os.path.getsize(name) * 6 // 10)
    assert "ends at" in user.error("clip", name, "b.mp4", "--from=15", "--to=18", status=2)
    made = recorder.clip(name, "b.mp4")
    with av.open(name) as left:
        last = max(
            one.pts * one.time_base for one in left.demux() if one.size and not one.is_corrupt
        )
    assert 5 < last < made.duration < last + 1 and "cut short" in made.notes[0]
    assert Video("b.mp4").numbers == list(range(int(last) + 1))


def test_a_mask_and_a_size_after_the_fact(counter):
    recorder.clip(counter, "b.mp4", mask="300x60+0+0", size="320x180", end=12)
    for shot in Video("b.mp4").shots:
        assert shot.luma.shape == (180, 320) and shot.luma[:28, :148].max() < 24
    corner = card.counter_places(640, 360)[1]
    assert card.read_counter(Video("b.mp4").last.luma, *corner, scale=0.5) == 11
    changed = [rect for row in index_rows("b.mp4", "frame")[1:] for rect in row["changed"]]
    assert changed and all(y >= 30 or x >= 150 for x, y, _, _ in changed)


def test_pictures_and_gifs(user, counter):
    user.run("clip", counter, "a.png", "--at", "mark:logged in")
    picture = np.array(Image.open("a.png"))
    assert card.read_counter(picture[..., 1]) == 8
    assert np.abs(card.read_patches(picture) - card.PATCHES).max() <= 4
    user.run("clip", counter, "a.gif", "--from=3", "--to=6.5")
    frames = [
        (card.read_counter(np.array(frame.convert("L"))), frame.info["duration"])
        for frame in ImageSequence.Iterator(Image.open("a.gif"))
    ]
    assert frames == [(3, 1000), (4, 1000), (5, 1000), (6, 500)]


def test_captions_show_each_label_for_a_while(counter):
    recorder.clip(counter, "b.mp4", start=7, end=12, captions=True)
    plain = card.picture(640, 360)[:60, 280:360, 1]

    def has_caption(time):
        return (
            np.abs(recorder.frame_at("b.mp4", time)[:60, 280:360, 1] - plain.astype(int)).mean() > 9
        )

    assert [has_caption(time) for time in (1.45, 1.5, 4.45, 4.55)] == [False, True, True, False]


def through_melt(user, name):
    """MLT 7.12 hangs if its writing thread begins before its main thread has noted the start.

    So it writes into a FIFO, which holds that thread up until the main one sleeps in its loop.
    """
    os.mkfifo("fifo.mkv")
    how = "-quiet", "-consumer", "avformat:fifo.mkv", "vcodec=ffv1", "an=1", "real_time=-1"
    melt = user.spawn(name, *how, program="melt", stdin=subprocess.DEVNULL)
    until(lambda: "nanosleep" in Path(f"/proc/{melt.pid}/wchan").read_text())
    Path("melted.mkv").write_bytes(Path("fifo.mkv").read_bytes())
    assert melt.wait() == 0
    return Video("melted.mkv")


@pytest.mark.parametrize("name", ["b.mp4", "b.mkv"])
def test_an_editor_reads_a_constant_rate_with_every_change_on_time(user, name):
    times = [0, 0.2, 0.24, 3, 3.04, 7.52]
    pictures = [(time, card.picture(640, 360, number)) for number, time in enumerate(times)]
    recorder.clip(write_footage("a.mp4", pictures, 8), name, cfr=True, fps=25)
    assert Video(name).times == pytest.approx([number / 25 for number in range(200)], abs=1e-3)
    melted = through_melt(user, name)
    assert [melted.time_of(number) for number in range(6)] == pytest.approx(times, abs=1e-3)


def test_a_lower_rate_keeps_the_last_picture(user):
    source = write_footage("a.mp4", counting(range(62), step=1 / 30), 62 / 30)
    recorder.clip(source, "b.mp4", fps=2)
    assert len(Video("b.mp4").shots) <= 5 and Video("b.mp4").last.number == 61


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_long_work_shows_progress_and_an_interruption_leaves_nothing(user, number):
    write_footage("a.mp4", counting([0]), 3600, index=True)
    Path("b.webm").write_text("precious")
    process = user.spawn(
        "clip", "a.mp4", "b.webm", "--cfr", "--overwrite", prefix=("env", "--default-signal")
    )
    assert process.stderr.readline().startswith("recorder: writing: ")
    process.send_signal(number)
    assert process.wait() in (128 + number, -number) and "Traceback" not in process.stderr.read()
    assert sorted(os.listdir()) == ["a.mp4", "a.mp4.jsonl", "b.webm", "run"]
    assert Path("b.webm").read_text() == "precious"


def test_an_index_is_made_for_a_source_that_has_none(user):
    recorder.clip(write_footage("a.mp4", counting([0, 1]), 2), "b.mp4", index=True)
    first, second = (row for row in index_rows("b.mp4", "frame") if row["changed"])
    assert (first["changed"], second["wall"]) == ([[0, 0, 640, 360]], 1.7e9 + 1)
    assert sorted(second["changed"]) == [[x, y, 16, 16] for x, y in card.counter_places(640, 360)]
