"""Hardware encoders must prove themselves. Software ones, some of them broken, stand in."""

from fractions import Fraction

import av
import numpy as np
import pytest

from recorder.encode import choice, video
from recorder.encode.video import VideoEncoder, VideoSettings
from recorder.errors import OutputError
from recorder.geometry import Size

SETTINGS = VideoSettings(Size(320, 240), Fraction(60), Fraction(1, 60), 20, "low")


@pytest.fixture
def candidate(monkeypatch):
    monkeypatch.setattr(choice, "hardware_candidates", lambda codec: ["libx265"])


def test_one_that_passes_is_used(candidate):
    assert choice.open_encoder("h264", None, SETTINGS, []).name == "libx265"


def test_one_that_holds_frames_back_is_passed_over(candidate, monkeypatch):
    monkeypatch.setattr(video, "encoder_options", lambda *_: {"x265-params": "log-level=none"})
    notes = []
    assert choice.open_encoder("h264", None, SETTINGS, notes).name == "libx264"
    assert notes == ["encoder libx265 holds frames back"]


def test_one_that_gives_a_wrong_picture_is_passed_over(candidate, monkeypatch):
    encode = VideoEncoder.encode
    monkeypatch.setattr(
        VideoEncoder, "encode", lambda self, nv12, *rest: encode(self, ~nv12, *rest)
    )
    notes = []
    assert choice.open_encoder("h264", None, SETTINGS, notes).name == "libx264"
    assert notes == ["encoder libx265 gives a wrong picture"]


def test_one_that_is_named_has_no_fallback():
    with pytest.raises(OutputError, match="h264_amf"):
        choice.open_encoder("h264", "h264_amf", SETTINGS, [])


def test_more_threads_continue_the_same_stream(monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: {0, 1})
    encoder, decoder = VideoEncoder("libx264", SETTINGS), av.CodecContext.create("h264", "r")
    decoder.extradata = encoder.template.codec_context.extradata
    packets = []
    for tick in range(4):
        if tick == 2:
            encoder.add_threads()
        packets += encoder.encode(np.full((360, 320), 50 * tick + 20, np.uint8), tick, False)
    frames = [frame for p in packets for frame in decoder.decode(av.Packet(p.data))]
    assert [packet.keyframe for packet in packets] == [True, False, True, False]
    assert [frame.to_ndarray()[99, 99] for frame in frames] == pytest.approx(
        [20, 70, 120, 170], abs=1
    )
