"""Hardware encoders must prove themselves. Software ones, some of them broken, stand in."""

from fractions import Fraction

import av
import numpy as np
import pytest

from recorder.encode import choice, hints, video
from recorder.encode.base import VideoSettings
from recorder.encode.video import VideoEncoder
from recorder.errors import OutputError
from recorder.media.frame import Picture
from recorder.media.geometry import Rect, Size

SETTINGS = VideoSettings(Size(320, 240), Fraction(60), Fraction(1, 60), 20, "low")


def flat(level, tick, changed=None):
    return Picture(np.full((360, 320), level, np.uint8), tick, changed)


def decoded(encoder, packets):
    decoder = av.CodecContext.create("h264", "r")
    decoder.extradata = encoder.template.codec_context.extradata
    return [frame.to_ndarray() for p in packets for frame in decoder.decode(av.Packet(p.data))]


@pytest.mark.parametrize(("route_found", "outside"), [(True, 50), (False, 200)])
def test_x264_looks_only_where_it_is_told_or_else_everywhere(monkeypatch, route_found, outside):
    if not route_found:
        monkeypatch.setattr(hints, "_frame_offset", lambda: None)
        monkeypatch.setattr(video, "hinter", hints.hinter.__wrapped__)
    encoder = VideoEncoder("libx264", SETTINGS)
    packets = encoder.encode(flat(50, 0), True)
    packets += encoder.encode(flat(200, 1, [Rect(300, 220, 999, 999)]), False)
    last = decoded(encoder, packets)[-1]
    assert (last[230, 310], last[100, 100]) == pytest.approx((200, outside), abs=1)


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
        VideoEncoder, "encode", lambda self, p, key: encode(self, Picture(~p.array, p.tick), key)
    )
    notes = []
    assert choice.open_encoder("h264", None, SETTINGS, notes).name == "libx264"
    assert notes == ["encoder libx265 gives a wrong picture"]


def test_one_that_is_named_has_no_fallback():
    with pytest.raises(OutputError, match="h264_amf"):
        choice.open_encoder("h264", "h264_amf", SETTINGS, [])


def test_more_threads_continue_the_same_stream(monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: {0, 1})
    encoder = VideoEncoder("libx264", SETTINGS)
    packets = []
    for tick in range(4):
        if tick == 2:
            encoder.add_threads()
        packets += encoder.encode(flat(50 * tick + 20, tick), False)
    frames = decoded(encoder, packets)
    assert [packet.keyframe for packet in packets] == [True, False, True, False]
    assert [frame[99, 99] for frame in frames] == pytest.approx([20, 70, 120, 170], abs=1)
