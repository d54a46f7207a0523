"""`recorder clip` of real recordings, and exact saves."""

import os
import signal
import subprocess
import time
from datetime import datetime
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image, ImageSequence

import recorder
from recorder.footage.archive import SEAM
from recorder.footage.shots import to_rgb
from rig import card
from rig.footage import counting, write_footage
from rig.sound import TONE, Sound, pitch_of
from rig.video import Video, chapters, every_number, index_rows, mp4_boxes, probe, psnr
from rig.waiting import paced


def packets(path):
    with av.open(str(path)) as container:
        return [bytes(packet) for packet in container.demux(video=0) if packet.size]


def shown_between(stage, numbers):
    """Shows each number, and returns a moment in the middle of its time on screen."""
    moments = {}
    for number in numbers:
        stage.play([number])
        stage.run_for(0.05)
        moments[number] = datetime.now()
        stage.run_for(0.05)
    return moments


@pytest.fixture
def counter(user):
    """Twenty seconds that show their own number, with a keyframe at each fifth."""
    marks = [(2.5, "early"), (8.5, "logged in"), (12.0, "late")]
    return write_footage("a.mp4", counting(range(20)), 20, marks=marks, gop=5, index=True)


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


@pytest.mark.parametrize(
    "flags",
    [
        "a.mkv",
        "a.mp4 --effort=medium --quality=25 --fps=29.97",
        "a.mp4 --codec=hevc",
        "a.webm",
        "a.mp4 --codec=av1",
        "a.mkv --codec=ffv1",
        "a.mp4 --cfr --fps=10",
        "a.gif",
    ],
)
def test_each_kind_of_recording_is_cut_exactly(x11, flags):
    source = x11.start(*flags.split()).output
    marks = []
    for number in range(1, 6):
        x11.play([number])
        x11.run_for(0.2)
        marks.append(x11.client.mark().time - 0.05)
    x11.client.stop()
    name = "b.mp4" if flags == "a.gif" else f"b{Path(source).suffix}"
    recorder.clip(source, name, start=marks[1], end=marks[3])
    assert every_number(name) == {2, 3, 4} and probe(name)
    assert Video(name).codec == Video(source).codec.replace("gif", "h264")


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


@pytest.mark.parametrize("flags", ["a.mp4", "a.mkv --index", "a.mp4 --cfr --fps=5"])
def test_a_stretch_that_begins_in_a_pause_shows_nothing_from_before(x11, flags):
    source = x11.start(*flags.split()).output
    x11.play([1])
    x11.run_for(0.3)
    x11.client.pause()
    x11.desktop.show(2)
    in_pause = [datetime.now() for _ in paced(range(3), 5)][1]
    x11.client.resume()
    x11.run_for(0.5)
    x11.client.stop()
    recorder.clip(source, "b.mp4", start=in_pause)
    assert every_number("b.mp4") == {2}


@pytest.mark.parametrize("container", ["mp4", "mkv"])
def test_a_stretch_of_a_folder_crosses_pauses_restarts_and_sizes(x11, container):
    flags = ("kiosk", "--segment=1", "--container", container)
    pid = x11.start(*flags).pid
    moments = shown_between(x11, range(1, 4))
    x11.run_for(1)
    moments |= shown_between(x11, range(4, 7))
    x11.client.pause()
    x11.desktop.show(99)
    in_pause = [datetime.now() for _ in paced(range(4), 1.25)][1]
    x11.desktop.show(7)
    x11.client.resume()
    x11.run_for(0.1)
    moments |= shown_between(x11, [8])
    x11.client.mark("before the crash")
    x11.wait_for_frames(2)
    os.kill(pid, signal.SIGKILL)
    x11.ended()
    time.sleep(2 * SEAM)  # An outage that is shorter is no gap.
    x11.start(*flags, "--size=1280x720")
    moments |= shown_between(x11, [9, 10])

    made = recorder.clip("kiosk", "a.mp4", start=moments[2], end=moments[9])
    assert every_number("a.mp4") == set(range(2, 10)) and Video("a.mp4").size == (640, 360)
    assert [title for title, _ in chapters("a.mp4")] == ["before the crash"]
    pause, _ = made.gaps
    assert pause.start < in_pause.timestamp() < pause.end
    assert made.duration + sum(gap.end - gap.start for gap in made.gaps) == pytest.approx(
        (moments[9] - moments[2]).total_seconds(), abs=0.1
    )
    for path in ("kiosk", "a.mp4"):
        for number in (3, 6, 8):
            assert card.read_counter(recorder.frame_at(path, moments[number])[..., 1]) == number
    refusal = x11.user.error("clip", "kiosk", "b.png", f"--at={in_pause}", status=2)
    assert "with a pause or a gap from" in refusal

    x11.play([11])
    told = x11.user.run("clip", "kiosk", "c.mp4", f"--from={moments[8]:%H:%M:%S.%f}", "--to=now")
    assert "gap: there is no footage from" in told.stderr
    last = Video("c.mp4").last
    assert card.read_counter(last.luma, scale=last.luma.shape[1] / 640) == 11


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_a_file_carries_its_pauses_when_it_is_moved_alone(x11, name):
    x11.start(name)
    x11.client.pause()
    list(paced(range(2), 1))
    x11.client.resume()
    moments = shown_between(x11, [1, 2, 3])
    x11.client.stop()
    assert sorted(os.listdir()) == [name, "run"] and probe(name)
    os.renames(name, moved := f"elsewhere/{name}")
    recorder.clip(moved, "b.mp4", start=moments[2])
    assert every_number("b.mp4") == {2, 3}


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_a_killed_file_comes_out_as_an_ordinary_one(x11, player, name):
    pid = x11.start(name, "--audio=system").pid
    x11.play([1, 2])
    at = x11.client.mark("here").time
    x11.run_for(0.6)
    x11.wait_for_frames(3)
    os.kill(pid, signal.SIGKILL)
    x11.ended()
    with open(name, "ab") as file:  # A power cut leaves half a fragment.
        file.write(Path(name).read_bytes()[-700:-200])
    made = recorder.clip(name, clip := f"b{name[1:]}")
    assert chapters(clip) == [("here", pytest.approx(at, abs=1e-3))] and made.duration > at + 0.5
    assert float(probe(clip)["format"]["duration"]) == pytest.approx(made.duration, abs=0.03)
    assert Video(clip).numbers == [0, 1, 2] and not os.path.exists(f"{clip}.jsonl")
    assert pitch_of(Sound(clip).samples) == pytest.approx(TONE, abs=2)


@pytest.mark.parametrize(
    ("source", "name"),
    [("a.mp4", "b.mp4"), ("a.mkv", "b.mkv"), ("a.mkv", "b.mp4"), ("out --segment=1", "b.webm")],
)
def test_sound_follows_the_cut(x11, player, source, name):
    path = x11.start(*source.split(), "--audio=system").output
    x11.run_for(1.3)
    late = x11.flash_and_beep(player, 1)
    x11.run_for(0.8)
    x11.client.stop()
    made = recorder.clip(path, name, start=0.77, end="-0.2s")
    video, sound = Video(name), Sound(name)
    assert sound.beeps() == [pytest.approx(video.time_of(1) - late, abs=0.04)]
    assert sound.duration == pytest.approx(made.duration, abs=0.025) and probe(name)
    assert len(probe(recorder.clip(path, "mute.mp4", audio=False).output)["streams"]) == 1
    assert sound.strength(TONE)[30:-30].min() > 0.5 * np.median(sound.strength(TONE))


@pytest.mark.parametrize("flags", ["", "--container=mkv --effort=high", "--codec=hevc"])
def test_a_save_holds_just_the_last_stretch(x11, flags):
    x11.start("--replay=5m", *flags.split())
    replaced_at = {}
    for number in paced(range(1, 16), 10):
        x11.play([number])
        replaced_at[number - 1] = x11.status().duration
    asked_at = x11.status().duration
    saved = x11.client.save(last=0.5)
    oldest = min((number for number, at in replaced_at.items() if at > asked_at - 0.52), default=15)
    assert saved.duration == 0.5 == pytest.approx(Video(saved.output).duration, abs=0.002)
    assert 15 in every_number(saved.output) <= set(range(oldest, 16)) and probe(saved.output)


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


@pytest.mark.parametrize("name", ["b.mp4", "b.mkv"])
def test_an_editor_reads_a_constant_rate_with_every_change_on_time(user, name):
    times = [0, 0.2, 0.24, 3, 3.04, 7.52]
    pictures = [(time, card.picture(640, 360, number)) for number, time in enumerate(times)]
    recorder.clip(write_footage("a.mp4", pictures, 8), name, cfr=True, fps=25)
    assert Video(name).times == pytest.approx([number / 25 for number in range(200)], abs=1e-3)
    command = ["melt", "-quiet", name, "-consumer", "avformat:melted.mkv", "vcodec=ffv1", "an=1"]
    subprocess.run([*command, "real_time=-1"], check=True, capture_output=True)
    melted = Video("melted.mkv")
    assert [melted.time_of(number) for number in range(6)] == pytest.approx(times, abs=1e-3)


def test_a_lower_rate_keeps_the_last_picture(user):
    source = write_footage("a.mp4", counting(range(62), step=1 / 30), 62 / 30)
    recorder.clip(source, "b.mp4", fps=2)
    assert len(Video("b.mp4").shots) <= 5 and Video("b.mp4").last.number == 61


def noisy(seconds, rate=10):
    chance = np.random.default_rng(0)
    for number in range(seconds * rate):
        picture = card.picture(640, 360, number)
        picture[120:320] = chance.integers(0, 256, (50, 160, 3)).repeat(4, 0).repeat(4, 1)
        yield number / rate, picture


@pytest.mark.parametrize(
    ("name", "size"), [("b.mp4", 900_000), ("b.mp4", 60_000), ("b.gif", 500_000)]
)
def test_fit_comes_close_to_the_size(user, name, size):
    source = write_footage("a.mp4", noisy(3), 3)
    made = recorder.clip(source, name, fit=size)
    assert 0.55 * size < made.bytes == os.path.getsize(name) <= size < source.stat().st_size
    assert made.duration == pytest.approx(3, abs=0.1) and (size < 900_000 or made.width == 640)
    assert sorted(os.listdir()) == ["a.mp4", name, "run"]


def test_what_fits_is_not_encoded_anew_and_what_cannot_is_refused(user, counter):
    recorder.clip(counter, "b.mp4", fit="10M")
    assert packets("b.mp4") == packets(counter)
    write_footage("long.mp4", counting([0]), 3600)
    assert "do not fit" in user.error("clip", "long.mp4", "c.mp4", "--fit=10k", status=2)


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


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_leaving_repeats_undecoded_changes_no_picture(user, name):
    """Pictures return and rest, so that the long-term reference is used and replaced."""
    chance, time, pictures = np.random.default_rng(1), 0, []
    pages = [chance.integers(0, 256, (8, 12, 3)).repeat(8, 0).repeat(8, 1) for _ in range(3)]
    for _ in range(150):
        pictures.append((time, np.roll(pages[chance.integers(3)], chance.integers(2) * 6, 0)))
        time += chance.choice([0.05, 0.3, 0.6, 2, 10])
    path = write_footage(name, pictures, time, gop=40)
    with av.open(name) as container:
        for frame in container.decode(video=0):
            assert np.array_equal(recorder.frame_at(path, frame.time), to_rgb(frame))
