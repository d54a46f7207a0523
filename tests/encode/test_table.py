"""The encoders that users can name. Software stands in for hardware that must prove itself."""

import os
import subprocess
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

import recorder
from recorder.config.formats import CODECS, VIDEO_CODECS
from recorder.convert.choice import open_converter
from recorder.encode import ffmpeg, hints, table
from recorder.encode.base import EncoderSettings
from recorder.encode.ffmpeg import FFmpegEncoder
from recorder.encode.table import ENCODERS
from recorder.errors import OutputError
from recorder.media.clock import Pacer
from recorder.media.frame import Damage, Frame, Picture, size_of
from recorder.media.geometry import Rect, Size
from recorder.system.gpus import Gpu
from recorder.system.logs import Warnings


def frame_of(pixels, *damage):
    return Frame(pixels, size_of(pixels), Damage(damage), 0)


@pytest.mark.parametrize("name", [CODECS[codec][0] for codec in VIDEO_CODECS])
def test_an_encoder_gives_each_packet_at_once_and_keeps_no_slot(name):
    size, fps = Size(128, 96), Fraction(60)
    settings = EncoderSettings(size, fps, Pacer(fps, False).time_base, 20, "low")
    encoder = ENCODERS[name].open(name, settings)
    converter = open_converter("cpu", ENCODERS[name].input, size, None, Warnings())
    pictures = converter.pictures()
    for tick in range(8):
        assert converter.reserve()
        converter.submit(frame_of(np.full((96, 128), tick, np.uint32), size.rect), tick)
        (packet,) = encoder.encode(next(pictures), keyframe=tick in (0, 5))
        assert packet.pts == tick and packet.keyframe == (tick in (0, 5) or name == "ffv1")
    policies = {os.sched_getscheduler(int(thread)) for thread in os.listdir("/proc/self/task")}
    assert not policies & {os.SCHED_FIFO, os.SCHED_RR}
    assert encoder.close() == []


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


@pytest.mark.parametrize("size", [(301, 151), (1, 1), (5, 3)])
def test_ffv1_is_lossless(x11, size):
    noise = np.random.default_rng(0).integers(0, 256, (*size[::-1], 3), np.uint8)
    with x11.desktop.painter.at_once():
        x11.desktop.painter.put(noise, 0, 0)
    x11.start("a.mkv", "--codec=ffv1", "--region={}x{}+0+0".format(*size), "--no-cursor")
    x11.client.stop()
    decode = ["ffmpeg", "-v", "error", "-i", "a.mkv", "-frames:v", "1", "a.png"]
    subprocess.run(decode, check=True)
    assert (np.array(Image.open("a.png").convert("RGB")) == noise).all()
    assert (recorder.frame_at("a.mkv", 0) == noise).all()


def test_an_encoders_refusal_says_what_to_do(screen, user):
    for flags in (["--codec=hevc", "--size=4x4"], ["--encoder=h264_qsv"]):
        said = user.error("record", "a.mp4", "--duration=0.1", *flags)
        assert "{" not in said and ("--size" in said or "doctor" in said)
