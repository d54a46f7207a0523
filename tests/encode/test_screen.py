"""Our own H.264 encoder, against two decoders, and its turns with x264."""

import itertools
from fractions import Fraction

import av
import numpy as np
import pytest

from recorder.encode.base import EncoderSettings
from recorder.encode.h264_header import read_header
from recorder.encode.handover import Referee
from recorder.encode.screen import Activity
from recorder.encode.table import ENCODERS, open_encoder
from recorder.errors import OutputError
from recorder.media.frame import Damage, Picture
from recorder.media.geometry import Rect, Size
from recorder.system.logs import Warnings
from rig import openh264
from rig.video import psnr


def settings(size, qp=18):
    return EncoderSettings(Size(*size), Fraction(60), Fraction(1, 60), qp, "low")


def open_screen(size, qp=18):
    return ENCODERS["screen"].open("screen", settings(size, qp))


def with_ffmpeg(header, packets, **options):
    decoder = av.CodecContext.create("h264", "r")
    decoder.extradata, decoder.options = header, {"err_detect": "+explode+bitstream"} | options
    for data in packets:
        (frame,) = decoder.decode(av.Packet(data))
        yield frame


class Desktop:
    """Planes of Y, U and V at full size, so that a shift may be odd."""

    def __init__(self, size, seed=0):
        self.size, self.chance = Size(*size), np.random.default_rng(seed)
        self.yuv = self.text(*size)
        self._earlier = [self.yuv.copy()]

    def text(self, width, height):
        ink = self.chance.random((height, width), np.float32) < 0.25
        ink[np.arange(height) % 20 > 11] = False
        return np.where(ink[..., None], np.uint8([40, 170, 100]), np.uint8([235, 128, 128]))

    def nv12(self):
        return np.vstack([self.yuv[..., 0], self.yuv[::2, ::2, 1:].reshape(-1, self.size.width)])

    def shift(self, rect, right, down):
        part = self.yuv[rect.slices]
        part[:] = np.roll(part, (down, right), (0, 1))
        return rect

    def edit(self):
        below, (width, height) = lambda n: int(self.chance.integers(n)), self.size
        x, y = below(width) * below(2), below(height) * below(2)
        rect = Rect(x, y, 1 + below(width - x), 1 + below(height - y))
        part = self.yuv[rect.slices]
        match below(11):
            case 0:
                part[:] = self.chance.integers(0, 256, part.shape, np.uint8)
            case 1:
                part[:] = 255 * self.chance.integers(0, 2, part.shape, np.uint8)
            case 2:
                part[:] = self.chance.choice([0, 255, below(256)], 3)
            case 3:
                part[:] = np.add.outer(range(rect.height), range(rect.width))[..., None] // 5 % 256
            case 4:
                part[:] = self.text(*rect.size)
            case 5:
                self.yuv, rect = self._earlier[below(len(self._earlier))].copy(), self.size.rect
            case 6:
                part[..., below(3)] ^= 1
            case _:
                self.shift(rect, below(2) * (below(41) - 20), below(3) * (below(41) - 20))
        self._earlier = [*self._earlier[-2:], self.yuv.copy()]
        return rect


class Run:
    """Encodes a desktop, and keeps each packet and each reconstruction."""

    def __init__(self, size, qp=18, seed=0):
        self.desktop, self.encoder = Desktop(size, seed), open_screen(size, qp)
        self.packets, self.shown, self._tick = [], [], 0
        self.frame(self.desktop.size.rect)

    def frame(self, *damage, keyframe=False, ticks=1):
        nv12, self._tick = self.desktop.nv12(), self._tick + ticks
        (packet,) = self.encoder.encode(Picture(nv12, self._tick, Damage(damage)), keyframe)
        self.encoder.reconstruct(shown := np.empty_like(nv12))
        self.packets.append(packet.data)
        self.shown.append(shown)
        return len(packet.data)

    def edits(self, count):
        for _ in range(count):
            chance = self.desktop.chance
            damage = [self.desktop.edit() for _ in range(chance.integers(3))]
            self.frame(*damage, keyframe=chance.random() < 0.03, ticks=int(chance.choice([1, 30])))
        return self

    def check(self, also_openh264=True):
        header = self.encoder.track.header
        decoded = [(one.to_ndarray(format="nv12") for one in with_ffmpeg(header, self.packets))]
        decoded += [openh264.decode(header, self.packets)] if also_openh264 else []
        for pictures in decoded:
            same = [np.array_equal(*pair) for pair in zip(pictures, self.shown, strict=True)]
            assert all(same), f"frame {same.index(False)} differs"


@pytest.mark.parametrize("qp", range(1, 52))
def test_both_decoders_give_the_reconstruction_at_each_quantiser(qp):
    Run((2 * (60 + qp), 2 * (100 - qp)), qp, seed=qp).edits(50).check()


@pytest.mark.parametrize("size", [(2, 2), (2, 90), (90, 2), (16, 16), (18, 34), (1024, 600)])
def test_each_size(size):
    Run(size).edits(40).check()


@pytest.mark.slow
def test_4k_and_8k():
    Run((3840, 2160), qp=40).edits(3).check()
    Run((7680, 4320)).edits(2).check(also_openh264=False)  # It stops at level 5.2.


@pytest.mark.parametrize("shift", [(0, 6), (0, -57), (0, 200), (33, 0), (-14, 9), (60, -80)])
def test_a_shift_is_found_and_keeps_the_luma_as_it_was(shift):
    run = Run((1280, 720))
    size = run.frame(run.desktop.shift(Rect(0, 0, 1280, 720), *shift))
    changed, unexplained = run.encoder.activity
    assert unexplained < 0.3 * changed and size < 0.4 * len(run.packets[0])
    moved = np.roll(run.shown[0][:720], shift[::-1], (0, 1))
    assert (moved == run.shown[1][:720])[224:-112, 80:-80].mean() > 0.99
    run.check()


def test_a_return_to_the_picture_before_is_nearly_free():
    run = Run((640, 360))
    pages = [run.desktop.text(640, 360) for _ in range(2)]
    sizes = []
    for page in pages * 3:
        run.desktop.yuv = page.copy()
        sizes.append(run.frame(Rect(0, 0, 640, 360), ticks=30))
        run.desktop.yuv[20:40, 20:22] = 0  # A caret must not take the other page's place.
        run.frame(Rect(20, 20, 2, 20), ticks=30)
    assert max(sizes[2:]) < sizes[0] / 50 and run.frame() < 16
    run.check()


@pytest.mark.parametrize("size", [(64, 400), (320, 600), (1280, 1200)])
def test_vectors_keep_to_the_level(size):
    run, height = Run(size), size[1]
    for down in (50, -100, 200, -300, 500, 550):
        run.frame(run.desktop.shift(Rect(0, 0, *size), 0, down % height))
    header = run.encoder.track.header
    level = header[header.index(b"\0\0\1") + 6]
    allowed = 64 if level < 11 else 128 if level < 21 else 256 if level < 31 else 512
    frames = list(with_ffmpeg(header, run.packets, flags2="+export_mvs"))[1:]
    vectors = [one.side_data.get("MOTION_VECTORS") for one in frames]
    longest = max(np.abs(one.to_ndarray()["motion_y"]).max() / 4 for one in vectors if one)
    assert allowed / 3 < longest < allowed


@pytest.mark.parametrize("qp", [1, 6, 12])
def test_no_macroblock_has_more_than_3200_bits(qp):
    run, chance = Run((16, 16), qp), np.random.default_rng(qp)
    for _ in range(200):
        run.desktop.yuv = chance.integers(0, chance.integers(2, 257), (16, 16, 3), np.uint8)
        run.frame(Rect(0, 0, 16, 16))
    sizes = [len(data.replace(b"\0\0\3", b"\0\0")) for data in run.packets]
    assert 384 < max(sizes) <= 400 + 10  # The rest is the start code and the slice's header.
    run.check()


@pytest.mark.slow
def test_an_hour_of_changes_does_not_drift():
    """That is 216,000 frames with no keyframe: odd and even scrolls, and new text."""
    desktop, encoder = Desktop((96, 64)), open_screen((96, 64))
    shown, found = desktop.nv12(), []
    for tick, step in zip(range(216_000), itertools.cycle([1, 2, -5, 7, 4, -3])):
        desktop.shift(Rect(0, 0, 96, 64), 0, step)
        if tick % 500 == 0:
            desktop.yuv[:20, :40] = desktop.text(40, 20)
        encoder.encode(Picture(nv12 := desktop.nv12(), tick), False)
        if tick % 1000 == 999:
            encoder.reconstruct(shown)
            found.append(psnr(shown, nv12))
    assert min(found) > 40 and np.mean(found[-20:]) > np.mean(found[:20]) - 1


def test_a_header_that_it_cannot_write_under_is_refused():
    other = ENCODERS["libx264"].open("libx264", settings((64, 64))._replace(effort="high"))
    with pytest.raises(OutputError, match="cannot write under"):
        read_header(other.track.header)


def film(desktop, tick):
    rows, columns = np.mgrid[: desktop.size.height, : desktop.size.width]
    desktop.yuv[..., 0] = 128 + 90 * np.sin(rows / (9 + tick / 50)) * np.cos(columns / 7 + tick / 9)


def test_x264_takes_the_film_and_hands_back():
    desktop, encoder = (
        Desktop((640, 360)),
        open_encoder("h264", None, settings((640, 360)), Warnings()),
    )
    names, packets, sources = [], [], []
    for tick in range(420):
        if 60 <= tick < 180:
            film(desktop, tick)
        else:
            desktop.shift(Rect(0, 0, 640, 360), 0, 4)
        sources.append(desktop.nv12())
        packets += encoder.encode(Picture(sources[-1], tick), False)
        names.append(encoder.name)
    turns = [tick for tick in range(1, 420) if names[tick] != names[tick - 1]]
    assert names[0] == names[-1] == "screen" and turns == [
        one.pts for one in packets[1:] if one.keyframe
    ]
    assert 60 < turns[0] < 70 and 180 < turns[1] < 330 and len(turns) == 2
    data, header = [one.data for one in packets], encoder.track.header
    for frame, other, source in zip(
        with_ffmpeg(header, data), openh264.decode(header, data), sources, strict=True
    ):
        assert np.array_equal(frame.to_ndarray(format="nv12"), other) and psnr(other, source) > 38


def turns_in(seconds, is_film_at, rate=30):
    referee, turns = Referee(1920 * 1080), 0
    for time in np.arange(0, seconds, 1 / rate):
        was_film = referee.is_film
        referee.end_film_if_over(time)
        referee.note(time, Activity(8000, 8000 if is_film_at(time) else 100))
        turns += referee.is_film != was_film
    return turns


def test_turning_pages_is_no_film_and_a_film_that_keeps_stopping_does_not_flap():
    assert turns_in(60, lambda time: time % 0.4 < 0.03) == 0
    assert turns_in(600, lambda time: time % 4 < 1) <= 3
    assert turns_in(600, lambda time: time % 12 < 1) <= 7
