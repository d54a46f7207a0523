"""`recorder clip`, of real recordings with pauses, kills and audio."""

import os
import signal
import time
from datetime import datetime
from pathlib import Path

import numpy as np
import psutil
import pytest

import recorder
from recorder.footage.archive import MAX_SKEW
from rig import card
from rig.sound import TONE, Player, PulseAudio, Sound, pitch_of
from rig.video import Video, chapters, every_number, probe
from rig.waiting import paced, until


def shown_between(stage, numbers):
    """Shows each number, and returns a moment in the middle of its time on screen."""
    moments = {}
    for number in numbers:
        stage.play([number])
        stage.run_for(0.05)
        moments[number] = datetime.now()
        stage.run_for(0.05)
    return moments


def kill_within_a_segment(pid):
    """At a boundary two segments are open, and a kill there leaves a gap between them too."""

    def is_stopped_within_one():
        process.suspend()
        until(lambda: process.status() == psutil.STATUS_STOPPED)
        paths = {file.path for file in process.open_files()}
        return sum(path.endswith((".mp4", ".mkv")) for path in paths) == 1 or process.resume()

    process = psutil.Process(pid)
    until(is_stopped_within_one)
    process.kill()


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


@pytest.mark.parametrize("container", ["mp4", pytest.param("mkv", marks=pytest.mark.slow)])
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
    kill_within_a_segment(pid)
    x11.ended()
    time.sleep(2 * MAX_SKEW)  # An outage that is shorter is no gap.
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
def test_audio_follows_the_cut(x11, player, source, name):
    path = x11.start(*source.split(), "--audio=system").output
    x11.run_for(1.3)
    late = x11.flash_and_beep(player, 1)
    x11.run_for(0.8)
    x11.client.stop()
    made = recorder.clip(path, name, start=0.77, end="-0.2s")
    video, audio = Video(name), Sound(name)
    assert audio.beeps() == [pytest.approx(video.time_of(1) - late, abs=0.04)]
    assert audio.duration == pytest.approx(made.duration, abs=0.025) and probe(name)
    assert len(probe(recorder.clip(path, "mute.mp4", audio=False).output)["streams"]) == 1
    assert audio.strength(TONE)[30:-30].min() > 0.5 * np.median(audio.strength(TONE))


@pytest.mark.real_time
@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_mono_puts_one_input_into_both_ears(x11, log_in, owned, name):
    owned(Player(log_in(PulseAudio()), "room", gains=(0.4, 0)))
    x11.record(name, "--audio=mic", "--mono", "--duration=1")
    for path in (name, recorder.clip(name, f"clip-{name}", start=0.3).output):
        (channel,) = Sound(path).channels
        assert np.abs(channel[-9600:-2400]).max() == pytest.approx(0.2, abs=0.04)
