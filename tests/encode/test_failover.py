"""A hardware encoder that dies in mid-recording. Software under other settings stands in."""

import os
import threading
from contextlib import closing
from pathlib import Path

import av
import pytest

import recorder
from recorder.config.formats import CODECS
from recorder.encode import table
from recorder.encode.hardware import HardwareEncoder
from recorder.errors import OutputError
from recorder.system.gpus import Gpu
from rig import card
from rig.sound import Player, PulseAudio
from rig.video import Video, probe
from rig.waiting import until

STAND_INS = {"h264": table.x264, "hevc": table.x265, "av1": table.svt_av1}
ALL = list(range(40))


@pytest.fixture
def dies_at(user, monkeypatch):
    def dies_at(seconds, codec="h264"):
        class Dying(HardwareEncoder):
            def __init__(self, _, settings):
                super().__init__(
                    CODECS[codec][0], settings._replace(effort="high"), STAND_INS[codec]
                )

            def encode(self, picture, keyframe):
                if picture.info and picture.tick * self.settings.time_base >= seconds:
                    raise OutputError("the GPU has fallen off the bus")
                return super().encode(picture, keyframe)

        monkeypatch.setitem(table.ENCODERS, "stand-in", table.EncoderEntry(Dying, runs_on=bool))
        monkeypatch.setattr(table, "hardware_candidates", lambda _: ["stand-in"])
        monkeypatch.setattr(table, "usable_gpus", lambda: [Gpu("/")])

    return dies_at


def write_all(video):
    for number in ALL:
        video.write(card.picture(320, 180, number), time=number / 10)


@pytest.mark.parametrize(("codec", "name"), [("h264", "mp4"), ("hevc", "mp4"), ("av1", "mkv")])
def test_the_next_file_goes_on(dies_at, caplog, codec, name):
    dies_at(1.5, codec)
    with recorder.FrameRecorder(f"a.{name}", fps=10, codec=codec, index=True) as video:
        write_all(video)
    assert Video(f"a.{name}").numbers == ALL[:15] and Video(video.output).numbers == ALL[15:]
    assert video.output.endswith(f"a_2.{name}") and probe(video.output)["streams"]
    assert "fallen off the bus" in caplog.text and "the first 1.5 s are in" in caplog.text


def test_a_failure_at_the_first_frame_leaves_one_file(dies_at):
    dies_at(0)
    with recorder.FrameRecorder("a.mp4", fps=10) as video:
        write_all(video)
    assert Video("a.mp4").numbers == ALL and not Path("a_2.mp4").exists()


def test_the_next_segment_begins_at_once(dies_at):
    dies_at(1.5)
    with recorder.FrameRecorder("run", fps=10, segment=2) as video:
        write_all(video)
    parts = [Video(path).numbers for path in sorted(Path("run").glob("*.mp4"))]
    assert parts == [ALL[:15], ALL[15:20], ALL[20:]]


@pytest.mark.parametrize("codec", ["h264", "hevc"])
def test_a_replay_and_a_playlist_go_on(dies_at, codec):
    dies_at(1.5, codec)
    with recorder.FrameRecorder("a.m3u8", fps=10, codec=codec, segment=1, replay=60) as video:
        write_all(video)
        video.save("all.mp4")
        video.save("end.mp4", last=1.2)
    assert Video("all.mp4").numbers == ALL and Video("end.mp4").numbers == ALL[28:]
    with av.open("a.m3u8") as playlist:
        frames = playlist.decode(video=0)
        assert [card.read_counter(frame.to_ndarray()[:180]) for frame in frames] == ALL


def test_a_pipe_goes_on(dies_at):
    dies_at(1.5, "hevc")
    os.mkfifo("pipe.mp4")
    with open(os.open("pipe.mp4", os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        os.set_blocking(pipe.fileno(), True)
        with recorder.FrameRecorder("pipe.mp4", size=(320, 180), fps=10, codec="hevc") as video:
            reader = threading.Thread(target=lambda: Path("a.mp4").write_bytes(pipe.read()))
            reader.start()
            write_all(video)
        reader.join()
    assert Video("a.mp4").numbers == ALL


@pytest.mark.real_time
def test_the_audio_is_shared_out_between_the_two_files(dies_at, log_in):
    dies_at(1)
    with (
        closing(Player(log_in(PulseAudio()), noise=0.1)),
        recorder.FrameRecorder("a.mp4", audio="system") as video,
    ):
        video.write(card.picture(320, 180, 1))
        until(lambda: video.frames >= 5)
    (_, before), (seen, heard) = (probe(path)["streams"] for path in ("a.mp4", "a_2.mp4"))
    assert float(before["duration"]) > 1
    end = float(heard["start_time"]) + float(heard["duration"])
    assert end == pytest.approx(float(seen["duration"]), abs=0.1)
