"""Segments, their retention, HLS, and the recordings that start with the daemon."""

import itertools
import os
import shutil
import signal
import time
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest

import recorder
from recorder.config.spec import Retention
from recorder.outputs.series import Series
from recorder.system.logs import Warnings
from rig.sound import TONE, Sound, worst_click
from rig.video import Video, probe
from rig.waiting import paced


def videos_in(folder):
    return sorted(path for path in Path(folder).glob("[!.]*") if path.suffix != ".jsonl")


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
    sounds = [Sound(path) for path in (*earlier, last)]
    joined = np.concatenate([sound.samples for sound in sounds])
    assert len(sounds) == 4 and 0 <= len(joined) - 4 * 48000 < 1024
    turned = joined[24_000:150_000] * np.exp(-2j * np.pi * TONE * np.arange(126_000) / 48000)
    phases = np.unwrap(np.angle(turned.reshape(-1, 6000).sum(axis=1)))
    assert np.abs(np.diff(phases)).max() < 2 * np.pi * TONE / 48000 * 3  # three samples
    assert container == "mkv" or worst_click(joined[24_000:150_000]) < 0.005
    assert sounds[-1].beeps() == [pytest.approx(Video(last).time_of(1) - late, abs=0.04)]


def test_retention_holds_across_restarts_and_spares_what_is_not_its_own(x11):
    x11.record("out", "--segment", "1", "--duration", "2", "--index")
    first = videos_in("out")
    strangers = [Path("out/segment-2001-01-01_00-00-00Z.mp4"), Path("out/holiday.mp4")]
    for path in strangers:
        shutil.copy(first[0], path)
    strangers.append(Path(x11.start("out", "--segment", "1h", "--name", "other/../x").output))
    x11.client.stop()
    strangers[-1:] = Path("out").glob("other*")
    x11.start("out", "--segment", "1", "--keep-size", "15k")
    assert "--name" in x11.user.error("start", "out", "--segment", "1")
    x11.run_for(4.2)
    x11.client.stop()
    own = set(Path("out").glob("[!.]*")) - set(strangers)
    assert len(strangers) == 3 and all(path.exists() for path in strangers)
    assert own.isdisjoint(first) and not list(Path("out").glob("*.jsonl"))
    assert len(own) >= 2 and sum(path.stat().st_size for path in own) <= 15_000

    for path in (*own, *strangers):
        os.utime(path, (0, time.time() - 8 * 86400))
    x11.record("out", "--segment", "1", "--keep-for", "7d", "--duration", "0.5")
    assert own.isdisjoint(videos_in("out")) and len(videos_in("out")) == 4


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


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["a.mp4", "--segment", "1m"], "OUT is a folder"),
        (["a.mp4", "--keep-size", "1G"], "add --segment"),
        (["a.gif", "--audio", "mic"], "audio does not apply to a GIF"),
        (["out", "--segment", "1m", "--max-size", "1G"], "--keep-size"),
        (["out", "--segment", "1m", "--keep-for", "1M"], "minutes or months"),
        (["out", "--segment", "10m", "--keep-for", "7"], "less than one segment"),
        (["a.mp4", "--"], "no COMMAND"),
        (["a.webm", "--stream", "udp://127.0.0.1:9"], "h264"),
    ],
)
def test_options_that_do_not_go_together(screen, user, arguments, words):
    assert words in user.error("record", *arguments, status=2)
    assert os.listdir() == ["run"]


def test_frame_at_in_a_folder(x11):
    x11.start("out", "--segment=2", "--cfr", "--fps=1", "--index", "--name=a")
    moments = [datetime.now() for _ in paced(range(12), 4)]
    x11.start("out", "--segment=2", "--index", "--name=b")
    in_both = datetime.now()
    x11.client.stop("a"), x11.client.stop("b")
    assert {recorder.frame_at("out", moment).shape for moment in moments} == {(360, 640, 3)}
    with pytest.raises(ValueError, match="several videos"):
        recorder.frame_at("out", in_both)


def test_segments_that_were_moved_away_do_not_count(tmp_path):
    series, paths = Series(str(tmp_path), "a", Retention(350), Warnings()), []
    for _ in range(3):
        paths.append(tmp_path / series.open_next("mp4", 0))
        paths[-1].write_bytes(bytes(100))
        series.closed(paths[-1].name)
    paths[1].unlink()
    series.prune(100)
    assert paths[0].exists()
    series.prune(200)
    assert not paths[0].exists()
    series.close()
