"""Our own H.264 encoder, against two decoders, and its turns with x264."""

import itertools
import re
import subprocess
from fractions import Fraction

import av
import numpy as np
import pytest

from recorder import _native
from recorder.encode.base import EncoderSettings
from recorder.encode.h264_header import read_header
from recorder.encode.table import ENCODERS, open_encoder
from recorder.errors import OutputError
from recorder.media.frame import Damage, Picture
from recorder.media.geometry import Rect, Size
from recorder.system.logs import Warnings
from rig import openh264
from rig.footage import film, photograph
from rig.video import psnr


def settings(size, qp=18, level=None):
    return EncoderSettings(Size(*size), Fraction(60), Fraction(1, 60), qp, "low", h264_level=level)


def open_screen(size, qp=18, level=None):
    return ENCODERS["screen"].open("screen", settings(size, qp, level))


def level_in(header):
    return header[header.index(b"\0\0\1") + 6]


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

    def __init__(self, size, qp=18, seed=0, level=None):
        self.desktop, self.encoder = Desktop(size, seed), open_screen(size, qp, level)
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
    changed, unexplained = run.encoder.changed, run.encoder.unexplained
    assert unexplained < 0.3 * changed and size < 0.4 * len(run.packets[0])
    moved = np.roll(run.shown[0][:720], shift[::-1], (0, 1))
    assert (moved == run.shown[1][:720])[224:-112, 80:-80].mean() > 0.99
    run.check()


def test_a_pan_by_odd_steps_costs_little_more_than_one_by_even_steps():
    """An odd step moves chroma by half a sample. Its error must stay small, and cheap to mend."""
    pixels = (photograph(1000, 800) @ [1 << 16, 1 << 8, 1]).astype(np.uint32)

    def pan(steps):
        encoder, nv12, sizes = open_screen((640, 480), 18, None), np.empty((720, 640), np.uint8), []
        for tick, corner in enumerate(np.cumsum(steps)):
            _native.to_nv12(nv12, pixels[corner:, corner:][:480, :640], (0, 0, 640, 480))
            sizes += [len(packet.data) for packet in encoder.encode(Picture(nv12, tick), False)]
        encoder.reconstruct(shown := np.empty_like(nv12))
        return sum(sizes[1:]), np.abs(shown[480:].astype(int) - nv12[480:]).mean()

    (odd, chroma_error), (even, _) = pan([3, 5] * 30), pan([4] * 60)
    assert odd < 1.7 * even and chroma_error < 0.75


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


@pytest.mark.parametrize(("size", "level"), [((64, 400), 13), ((320, 600), 30), ((1280, 1200), 50)])
def test_vectors_keep_to_the_level(size, level):
    """A clip of an older recording is written under that one's level."""
    run, height = Run(size, level=level), size[1]
    for down in (50, -100, 200, -300, 500, 550):
        run.frame(run.desktop.shift(Rect(0, 0, *size), 0, down % height))
    header = run.encoder.track.header
    assert level == level_in(header)
    allowed = 64 if level < 11 else 128 if level < 21 else 256 if level < 31 else 512
    frames = list(with_ffmpeg(header, run.packets, flags2="+export_mvs"))[1:]
    vectors = [one.side_data.get("MOTION_VECTORS") for one in frames]
    longest = max(np.abs(one.to_ndarray()["motion_y"]).max() / 4 for one in vectors if one)
    assert allowed / 3 < longest < allowed


@pytest.mark.parametrize("qp", [1, 6, 12])
def test_no_macroblock_has_more_than_3200_bits(qp):
    """Only one of the two changes, so the level's limit for the frame is not in the way."""
    run, chance = Run((32, 16), qp), np.random.default_rng(qp)
    for _ in range(200):
        run.desktop.yuv[:, :16] = chance.integers(0, chance.integers(2, 257), (16, 16, 3), np.uint8)
        run.frame(Rect(0, 0, 16, 16))
    sizes = [len(data.replace(b"\0\0\3", b"\0\0")) for data in run.packets[1:]]
    assert 384 < max(sizes) <= 400 + 10  # The rest is the start code and the slice's header.
    run.check()


@pytest.mark.parametrize(
    ("size", "fps", "constant", "level"),
    [
        ((640, 360), 60, False, 41),
        ((1920, 1080), 30, True, 41),
        ((1920, 1080), 30, False, 42),  # Two of its frames may be a sixtieth apart.
        ((2560, 1440), 5, False, 51),
        ((3840, 2160), 30, False, 52),
    ],
)
def test_the_level_allows_the_shortest_step_between_frames(size, fps, constant, level):
    chosen = settings(size)._replace(fps=Fraction(fps), constant_rate=constant)
    assert level_in(open_encoder("h264", None, chosen, Warnings()).track.header) == level


def test_no_frame_is_larger_than_the_level_allows():
    """At level 4.2, a frame of 1080p may take half of its raw size."""
    encoder = open_encoder("h264", None, settings((1920, 1080), qp=4), Warnings())
    chance = np.random.default_rng(0)
    pictures = [chance.integers(0, 256, (1620, 1920), np.uint8) for _ in range(3)]
    packets = [
        encoder.encode(Picture(one, tick), False)[0].data for tick, one in enumerate(pictures)
    ]
    assert 1_000_000 < min(map(len, packets)) <= max(map(len, packets)) <= 8160 * 384 / 2
    *_, last = with_ffmpeg(encoder.track.header, packets)
    assert psnr(last.to_ndarray(format="nv12"), pictures[-1]) > 25


@pytest.mark.parametrize(("size", "is_told"), [((4096, 2160), False), ((5120, 1440), True)])
def test_a_size_that_common_players_refuse_is_told_at_the_start(size, is_told):
    open_encoder("h264", None, settings(size), warnings := Warnings()).close()
    assert any("players" in warning for warning in warnings.current()) == is_told


def test_the_old_long_term_reference_is_freed_explicitly(tmp_path):
    run = Run((64, 64))
    for _ in range(4):
        run.desktop.yuv = run.desktop.text(64, 64)
        run.frame(Rect(0, 0, 64, 64), ticks=30)
    (path := tmp_path / "a.h264").write_bytes(run.encoder.track.header + b"".join(run.packets))
    command = ["ffmpeg", "-i", path, "-c", "copy", "-bsf", "trace_headers", "-f", "null", "-"]
    trace = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    operations = "".join(re.findall(r"memory_management_control_operation .* = (\d)", trace))
    assert re.fullmatch("(230)+", operations)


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


def test_x264_takes_the_film_and_hands_back():
    desktop = Desktop((640, 360))
    encoder = open_encoder("h264", None, settings((640, 360)), Warnings())
    names, packets, sources, frames = [], [], [], film(640, 360)
    for tick in range(420):
        if tick == 180:
            desktop.yuv = desktop.text(640, 360)
        if 60 <= tick < 180:
            desktop.yuv = next(frames) // 2 + 64
        else:
            desktop.shift(Rect(0, 0, 640, 360), 0, 4)
        sources.append(desktop.nv12())
        packets += encoder.encode(Picture(sources[-1], tick), False)
        names.append(encoder.name)
    turns = [tick for tick in range(1, 420) if names[tick] != names[tick - 1]]
    assert names[0] == names[-1] == "screen"
    assert turns == [one.pts for one in packets[1:] if one.keyframe]
    assert 60 < turns[0] < 120 and 180 < turns[1] < 330 and len(turns) == 2
    data, header = [one.data for one in packets], encoder.track.header
    decoded = with_ffmpeg(header, data), openh264.decode(header, data)
    for frame, other, source in zip(*decoded, sources, strict=True):
        assert np.array_equal(frame.to_ndarray(format="nv12"), other) and psnr(other, source) > 38
