"""Replay buffers."""

import os
import pickle
import resource
from fractions import Fraction
from pathlib import Path

import numpy as np
import psutil
import pytest

from recorder.config.outputs import ReplaySpec
from recorder.media.geometry import Size
from recorder.media.packet import Packet, Tracks, VideoTrack
from recorder.media.ring import PacketRing
from recorder.outputs.base import OutputContext
from recorder.outputs.replay import ReplayBuffer
from recorder.process.replay import ReplayMemory
from recorder.system.logs import Warnings
from rig import card
from rig.sound import TONE, Sound, pitch_of
from rig.stage import Stage
from rig.video import Video, chapters
from rig.waiting import until


def test_saves_cover_what_was_asked_and_end_at_the_request(desktop, user, client):
    stage = Stage(desktop(), user, client)
    assert stage.start("--replay", "2s").output is None
    stage.play(range(1, 45))
    stage.show_just_before(45)
    short = user.json("save", "short.mp4", "--last", "0.5s")
    stage.play([46])
    whole = Video(path := user.run("save").stdout.strip())
    assert 0.5 <= Video("short.mp4").duration == pytest.approx(short["duration"], abs=0.002)
    assert short["duration"] < 1.7 and Video("short.mp4").last.number == 45
    assert 2 <= whole.duration < 3.7 and (whole.shots[0].keyframe, whole.times[0]) == (True, 0)
    assert whole.numbers == list(range(whole.numbers[0], 47)) and whole.numbers[0] > 0
    assert user.run("stop").stdout == ""
    assert os.listdir(user.home / "Videos/Recordings") == [os.path.basename(path)]


@pytest.mark.parametrize(("running", "saved"), [("mp4", "mp4"), ("mkv", "mkv"), ("mp4", "mkv")])
def test_both_tracks_and_the_marks_cover_the_same_stretch(x11, player, running, saved):
    x11.start(f"all.{running}", "--replay", "10s", "--audio", "system", "--index")
    x11.client.mark("too early")
    x11.run_for(2.3)
    before_the_beep = x11.status().duration
    late = x11.flash_and_beep(player, 1)
    marked_at = x11.client.mark("after the beep").time
    x11.client.pause()  # So the save ends here, however long it takes to ask for it.
    last = x11.status().duration - before_the_beep
    x11.client.save(name := f"a.{saved}", last=last)
    video, audio = Video(name), Sound(name)
    assert video.duration < last + 0.05 and audio.duration == pytest.approx(
        video.times[-1], abs=0.08
    )
    assert audio.beeps() == [pytest.approx(video.time_of(1) - late, abs=0.04)]
    assert pitch_of(audio.samples) == pytest.approx(TONE, abs=2)
    ((title, start),) = chapters(name)
    whole = x11.stop()
    assert title == "after the beep" and whole.numbers == [0, 1]
    assert start - video.time_of(1) == pytest.approx(marked_at - whole.time_of(1), abs=0.025)
    assert "too early" not in (x11.user.home / f"{name}.jsonl").read_text()


def test_a_save_that_fails_costs_nothing(x11, mount):
    disk = mount("-t", "tmpfs", "-o", "size=16k", "tmpfs")
    (disk / "old.mp4").write_text("precious")
    with x11.desktop.painter.at_once():
        x11.desktop.painter.put(np.random.default_rng(0).integers(0, 256, (200, 200, 3)), 300, 100)
    x11.start("--replay", "1m")
    x11.play([1, 2])
    assert "exists" in x11.user.error("save", disk / "old.mp4")
    assert "No space" in x11.user.error("save", disk / "old.mp4", "--overwrite")
    assert "No space" in x11.user.error("save", disk / "new.mp4")
    assert "cannot hold" in x11.user.error("save", "a.webm", status=2)
    assert {path.name: path.read_text() for path in disk.iterdir()} == {"old.mp4": "precious"}
    assert Video(x11.client.save("a.mp4").output).numbers == [0, 1, 2]


def test_a_replay_outlives_a_file_on_a_full_disk(x11, mount):
    disk, noise = mount("-t", "tmpfs", "-o", "size=200k", "tmpfs"), np.random.default_rng(0)
    x11.start(disk / "a.mp4", "--replay", "1m")
    events = x11.client.events(timeout=20)
    for number in range(1, 12):
        taken_at = x11.status().last_change
        with x11.desktop.painter.at_once():
            x11.desktop.painter.put(noise.integers(0, 256, (200, 200, 3)), 300, 100)
            x11.desktop.painter.put(card.counter(number), card.CELL, card.CELL)
        until(lambda taken_at=taken_at: x11.status().last_change != taken_at)
    assert next(events)["event"] == "output_failed"
    assert Video(x11.client.save("b.mp4").output).last.number == 11
    assert "No space" in x11.user.error("stop") and Video(disk / "a.mp4").numbers[0] == 0


def test_stop_spares_the_replay_and_save_finds_it(x11):
    x11.start("--replay", "10s", "--name", "replay")
    x11.start("a.mp4", "--name", "file")
    assert "without --replay" in x11.user.error("save", "--name", "file")
    assert x11.client.save("b.mp4").frames > 0
    assert [x11.client.stop().name for _ in range(2)] == ["file", "replay"]


def test_the_buffer_is_bounded_in_time_and_in_bytes(owned):
    tick = Fraction(1, 60)
    tracks = Tracks(VideoTrack("h264", b"", Size(2, 2), tick, 1 / tick))
    for size, seconds in ((100, (60, 66.1)), (50_000, (2.5, 3.4))):
        with owned(ReplayMemory(10_000_000)).borrow() as memory:
            context = OutputContext(tracks, None, Warnings(), None, None, None, memory)
            buffer = ReplayBuffer(ReplaySpec(60, 10_000_000, "mp4", 0o600, False), context)
            for number in range(12_000):  # The larger frames go round the ring twice.
                keyframe = buffer.wants_keyframe(number / 60)
                buffer.write(Packet(0, bytes([number % 256]) * size, number, 1, tick, keyframe))
                assert os.fstat(memory).st_blocks * 512 <= 10_200_000
            ring = owned(PacketRing(memory))
        packets = [pickle.loads(ring.data(entry)) for entry in ring.entries()]
        assert [one.pts for one in packets] == list(range(packets[0].pts, 12_000))
        assert all(one.data == bytes([one.pts % 256]) * size for one in packets)
        assert seconds[0] <= buffer.status().replay <= seconds[1]
        assert bool(context.warnings.current()) == (size > 100)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_a_frozen_display_holds_up_neither_audio_nor_a_save(x11, player, name):
    x11.start(name, "--audio", "system", "--replay", "1m")
    x11.play([1])
    with x11.desktop.painter.at_once():  # as a window manager does during a drag
        x11.desktop.painter.is_shown()
        x11.run_for(2)
        length = x11.status().duration
        assert x11.client.save("b.mp4").duration > length
        assert Video("b.mp4").numbers == [0, 1]
        until(lambda: Sound(name).duration > length)
    x11.play([2])
    x11.client.mark()
    assert x11.stop().time_of(2) > length


@pytest.mark.own_daemon
def test_a_save_keeps_a_video_and_its_index_in_step(x11):
    x11.record("a.mp4", "--duration", "0.1")
    x11.record("a.mp4", "--duration", "0.1", "--overwrite", "--index")
    old = Path("a.mp4.jsonl").read_text()
    pid = x11.start("--replay", "1m", "--index").pid
    x11.run_for(1)
    resource.prlimit(psutil.Process(pid).ppid(), resource.RLIMIT_FSIZE, (2000, 2000))
    assert "File too large" in x11.user.error("save", "a.mp4", "--overwrite")
    assert Path("a.mp4.jsonl").read_text() == old
    x11.client.quit()
    x11.start("--replay", "1m")
    x11.client.save("a.mp4", overwrite=True)
    assert not os.path.exists("a.mp4.jsonl")


def test_mistakes_lose_nothing(x11):
    x11.user.write_config("replay = '1m'")
    x11.user.run("toggle")
    assert Video(x11.user.json("toggle")["output"]).numbers == [0]
    assert "until `recorder save`" in x11.user.run("start").stderr
    assert "--last 30s" in x11.user.error("save", "30s", status=2)
    assert ".avi" in x11.user.error("save", "a.avi", status=2)
    Path("keep.mp4").write_text("precious")
    x11.user.error("record", "keep.mp4", "--no-replay", "--overwrite", "--", "xtrem", status=127)
    assert Path("keep.mp4").read_text() == "precious"
