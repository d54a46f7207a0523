"""Segments, and their boundaries."""

import itertools
import os
import signal
from pathlib import Path

import numpy as np
import pytest

import recorder
from rig.sound import TONE, Sound, worst_click
from rig.video import Video, probe, videos_in


def test_no_frame_is_lost_or_doubled_at_a_boundary(stage):
    stage = stage()
    stage.start("out", "--segment", "1s", "--index")
    events = stage.client.events(timeout=20)
    stage.play(range(1, 30))
    stage.client.mark("here")
    stage.run_for(1.2)
    stopped = stage.client.stop()
    paths = videos_in("out")
    videos = [Video(path) for path in paths]
    numbers = itertools.groupby(number for video in videos for number in video.numbers)
    assert [number for number, _ in numbers] == list(range(30))
    assert sum(len(video.shots) for video in videos) == stopped.frames
    assert [video.duration for video in videos[:-1]] == [1] * (len(paths) - 1) and len(paths) > 3
    assert all(video.times[0] == 0 and video.shots[0].keyframe for video in videos)
    told = itertools.takewhile(lambda event: event["event"] != "stopped", events)
    closed = [Path(event["output"]).name for event in told if event["event"] == "segment"]
    assert closed == [path.name for path in paths]
    ((marked, chapter),) = [(p, c) for p in paths for c in probe(p)["chapters"]]
    assert recorder.frame_at(marked, float(chapter["start_time"])).shape == (360, 640, 3)
    assert '"here"' in Path(f"{marked}.jsonl").read_text()


@pytest.mark.parametrize("container", ["mp4", "mkv"])
def test_no_sample_is_lost_or_doubled_at_a_boundary(x11, player, container):
    x11.start("out", "--segment=1", "--duration=4", "--audio=system", "--container", container)
    x11.run_for(3.2)
    late = x11.flash_and_beep(player, 1)
    x11.ended()
    *earlier, last = videos_in("out")
    tracks = [Sound(path) for path in (*earlier, last)]
    joined = np.concatenate([audio.samples for audio in tracks])
    assert len(tracks) == 4 and 0 <= len(joined) - 4 * 48000 < 1024
    turned = joined[24_000:150_000] * np.exp(-2j * np.pi * TONE * np.arange(126_000) / 48000)
    phases = np.unwrap(np.angle(turned.reshape(-1, 6000).sum(axis=1)))
    assert np.abs(np.diff(phases)).max() < 2 * np.pi * TONE / 48000 * 3  # three samples
    assert container == "mkv" or worst_click(joined[24_000:150_000]) < 0.005
    assert tracks[-1].beeps() == [pytest.approx(Video(last).time_of(1) - late, abs=0.04)]


def test_after_kill_9_every_segment_plays(x11):
    pid = x11.start("out", "--segment", "1").pid
    x11.play(range(1, 30))
    os.kill(pid, signal.SIGKILL)
    assert [Video(path).last.number for path in videos_in("out")][-1] > 17


def test_an_unnamed_discard_spares_hls_too(x11):
    x11.start("a.m3u8")
    assert "--name" in x11.user.error("stop", "--discard")
    assert x11.status().state == "recording"


def test_discard_deletes_this_run_only(x11):
    x11.record("out", "--segment", "1", "--duration", "0.2")
    before = videos_in("out")
    name = x11.start("out", "--segment", "1").name
    x11.run_for(1.2)
    assert "--name" in x11.user.error("stop", "--discard")
    x11.user.run("stop", "--discard", "--name", name)
    assert videos_in("out") == before
