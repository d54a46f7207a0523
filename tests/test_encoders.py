"""Hardware encoders must prove themselves. Software ones, some of them broken, stand in."""

from fractions import Fraction

import av
import numpy as np
import pytest

from recorder.config.formats import CODECS
from recorder.encode import ffmpeg, hints, table
from recorder.encode.base import EncoderSettings
from recorder.encode.ffmpeg import FFmpegEncoder
from recorder.errors import OutputError
from recorder.media.frame import Picture
from recorder.media.geometry import Rect, Size
from recorder.system.gpus import Gpu
from recorder.system.logs import Warnings

SETTINGS = EncoderSettings(Size(320, 240), Fraction(60), Fraction(1, 60), 20, "low")


def flat(level, tick, changed=None):
    return Picture(np.full((360, 320), level, np.uint8), tick, changed)


def decoded(encoder, packets):
    decoder = av.CodecContext.create("h264", "r")
    decoder.extradata = encoder.track.header
    return [frame.to_ndarray() for p in packets for frame in decoder.decode(av.Packet(p.data))]


@pytest.mark.parametrize(("route_found", "outside"), [(True, 50), (False, 200)])
def test_x264_looks_only_where_it_is_told_or_else_everywhere(monkeypatch, route_found, outside):
    if not route_found:
        monkeypatch.setattr(hints, "_field", lambda *_: 0)
        monkeypatch.setattr(ffmpeg, "damage_hinter", hints.damage_hinter.__wrapped__)
    encoder = table.open_encoder("h264", "libx264", SETTINGS, Warnings())
    packets = encoder.encode(flat(50, 0), True)
    packets += encoder.encode(flat(200, 1, [Rect(300, 220, 999, 999)]), False)
    last = decoded(encoder, packets)[-1]
    assert (last[230, 310], last[100, 100]) == pytest.approx((200, outside), abs=1)


@pytest.fixture
def candidate(monkeypatch):
    monkeypatch.setitem(CODECS, "h264", ("libx264", "libx265"))
    monkeypatch.setitem(table.ENCODERS, "libx265", table._hardware(table.x265, bool))
    monkeypatch.setattr(table, "usable_gpus", lambda: [Gpu("/")])


def test_one_that_passes_is_used(candidate):
    assert table.open_encoder("h264", None, SETTINGS, Warnings()).name == "libx265"


def test_one_that_holds_frames_back_is_passed_over(candidate, monkeypatch):
    untuned = table._hardware(lambda _: {"x265-params": "log-level=none"}, bool)
    monkeypatch.setitem(table.ENCODERS, "libx265", untuned)
    warnings = Warnings()
    assert table.open_encoder("h264", None, SETTINGS, warnings).name == "screen"
    assert warnings.current() == ["encoder libx265 holds frames back"]


def test_one_that_gives_a_wrong_picture_is_passed_over(candidate, monkeypatch):
    encode = FFmpegEncoder.encode
    monkeypatch.setattr(
        FFmpegEncoder, "encode", lambda self, p, key: encode(self, Picture(~p.array, p.tick), key)
    )
    warnings = Warnings()
    assert table.open_encoder("h264", None, SETTINGS, warnings).name == "screen"
    assert warnings.current() == ["encoder libx265 gives a wrong picture"]


def test_one_that_is_named_has_no_fallback():
    with pytest.raises(OutputError, match="h264_qsv"):
        table.open_encoder("h264", "h264_qsv", SETTINGS, Warnings())


def test_more_threads_continue_the_same_stream(monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: {0, 1})
    encoder = table.open_encoder("h264", "libx264", SETTINGS, Warnings())
    packets = []
    for tick in range(4):
        if tick == 2:
            encoder.add_threads()
        packets += encoder.encode(flat(50 * tick + 20, tick), False)
    frames = decoded(encoder, packets)
    assert [packet.keyframe for packet in packets] == [True, False, True, False]
    assert [frame[99, 99] for frame in frames] == pytest.approx([20, 70, 120, 170], abs=1)


def test_every_encoder_that_users_can_name_is_in_the_table():
    assert {name for names in CODECS.values() for name in names} == table.ENCODERS.keys()
    for codec, names in CODECS.items():
        assert {table.ENCODERS[name].input for name in names} == {table.input_format(codec)}
