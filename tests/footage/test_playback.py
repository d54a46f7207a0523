"""Other programs' videos are read as a player shows them."""

import io
import json
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import recorder
from rig import card
from rig.sound import Sound
from rig.video import Video, every_number

RATE = 10
BT709 = "-vf scale=out_color_matrix=bt709 -colorspace bt709"


def ffmpeg(arguments, given=b""):
    command = ["ffmpeg", "-v", "error", *arguments.split()]
    return subprocess.run(command, input=given, check=True, stdout=subprocess.PIPE).stdout


def encode(arguments, count=1, size=(320, 180), inputs=""):
    """Each frame shows its own number."""
    pictures = b"".join(card.picture(*size, number).tobytes() for number in range(count))
    source = "-f rawvideo -pix_fmt rgb24 -s {}x{} -r {} -i -".format(*size, RATE)
    ffmpeg(f"{source} {inputs} -pix_fmt yuv420p {arguments}", pictures)


def number_at(path, time):
    return card.read_counter(recorder.frame_at(path, time)[..., 1])


@pytest.mark.parametrize("container", ["mp4", "mkv"])
@pytest.mark.parametrize("b_frames", [0, 2])
def test_a_segment_counts_from_its_own_start(user, container, b_frames):
    tone = "-f lavfi -i sine=1000:r=48000:d=6,volume=enable='not(between(t,3,3.5))':volume=0"
    encode(
        f"-bf {b_frames} -g 20 -sc_threshold 0 -f segment -segment_time 1.9 s%d.{container}",
        60,
        inputs=tone,
    )
    made = recorder.clip(source := f"s1.{container}", "a.mp4")
    video = Video("a.mp4")
    assert video.numbers == list(range(20, 40)) and made.duration == pytest.approx(2, abs=0.25)
    loud = np.flatnonzero(np.abs(Sound("a.mp4").samples) > 0.03)
    assert loud[0] / 48000 == pytest.approx(video.time_of(30), abs=0.05)
    assert number_at(source, video.time_of(33) + 0.01) == 33


def test_a_slow_silent_piece_counts_from_its_own_start(user):
    encode("-bf 0 -vf setpts=10*PTS -r 1 -output_ts_offset 500 a.mkv", 30)
    assert recorder.clip("a.mkv", "b.mp4").duration == pytest.approx(30, abs=1)
    assert number_at("a.mkv", 12.5) == 12


@pytest.mark.parametrize(
    "codec",
    [
        "-c:v libx265 -preset ultrafast -x265-params log-level=none:keyint=10:min-keyint=10",
        "-c:v libx264 -x264-params open-gop=1:keyint=10:scenecut=0:b-adapt=0",
    ],
    ids=["x265", "x264"],
)
def test_a_cut_in_an_open_gop_loses_no_frame(user, codec):
    encode(f"{codec} a.mp4", 30)
    assert [number_at("a.mp4", n / RATE) for n in range(29, -1, -1)] == list(range(29, -1, -1))
    for first in (8, 9, 18, 19):
        recorder.clip("a.mp4", "b.mp4", start=first / RATE, overwrite=True)
        assert Video("b.mp4").numbers == list(range(first, 30))


def turn(path, matrix):
    """Gives an MP4 that display matrix, as a phone does."""
    data = bytearray(Path(path).read_bytes())
    for offset, value in zip((0, 4, 12, 16), matrix, strict=True):
        at = data.index(b"tkhd") + 44 + offset
        data[at : at + 4] = (value << 16).to_bytes(4, signed=True)
    Path(path).write_bytes(data)


@pytest.mark.parametrize(
    "matrix", [(0, 1, -1, 0), (0, -1, 1, 0), (-1, 0, 0, -1), (-1, 0, 0, 1), (0, 1, 1, 0)]
)
def test_a_phones_video_is_upright_and_a_mask_hits(user, matrix):
    encode(f"{BT709} a.mp4")
    turn("a.mp4", matrix)
    shown = np.array(Image.open(io.BytesIO(ffmpeg("-i a.mp4 -c:v png -f image2pipe -"))), int)
    assert np.abs(recorder.frame_at("a.mp4", 0) - shown).mean() < 3
    recorder.clip("a.mp4", "b.mp4", mask="60x100+20+40")
    shown[40:140, 20:80] = 0
    assert np.abs(Video("b.mp4").last.rgb - shown).mean() < 4
    page = Path(recorder.review("a.mp4")).read_text()
    assert json.loads(re.search(r'"size":(\[.*?])', page)[1]) == list(shown.shape[1::-1])


@pytest.mark.parametrize(("aspect", "size"), [("2", (640, 180)), ("1/2", (320, 360))])
def test_pixels_that_are_not_square_are_stretched(user, aspect, size):
    encode(f"-vf setsar={aspect} a.mp4")
    recorder.clip("a.mp4", "b.mp4")
    assert Video("b.mp4").size == size == recorder.frame_at("a.mp4", 0).shape[1::-1]


@pytest.mark.parametrize(
    ("arguments", "size"),
    [
        ("a.mp4", (320, 180)),  # Untagged, a small one is BT.601, and a large one BT.709.
        ("-vf scale=out_color_matrix=bt709 a.mp4", (1280, 720)),
        ("-colorspace smpte170m a.mp4", (1280, 720)),
        ("-pix_fmt yuvj420p a.mp4", (320, 180)),
        (
            "-vf scale=out_range=pc -color_range pc -colorspace bt470bg -c:v libvpx-vp9 a.mp4",
            (320, 180),
        ),
        (f"{BT709} -pix_fmt yuv444p10le a.mp4", (320, 180)),
    ],
)
def test_colours(user, arguments, size):
    encode(arguments, size=size)
    recorder.clip("a.mp4", "b.mp4")
    for rgb in (recorder.frame_at("a.mp4", 0), Video("b.mp4").last.rgb):
        assert np.abs(card.read_patches(rgb) - card.PATCHES).max() <= 6


def test_hdr_is_mapped_and_all_that_is_lost_is_named(user):
    Path("a.srt").write_text("1\n00:00:00,000 --> 00:00:01,000\nHello\n")
    to_pq = "format=gbrp,zscale=tin=bt709:pin=bt709:t=smpte2084:p=bt2020:m=bt2020nc:npl=203:r=tv"
    tags = "-colorspace bt2020nc -color_trc smpte2084 -color_primaries bt2020"
    inputs = "-i a.srt -f lavfi -i anullsrc=5.1:d=0.2"
    encode(f"-vf {to_pq} -pix_fmt yuv420p10le {tags} -c:a aac a.mkv", 2, inputs=inputs)
    notes = " ".join(recorder.clip("a.mkv", "b.mp4").notes)
    assert all(word in notes for word in ("subtitles", "10 bits", "HDR", "surround"))
    # As they are stored, white is a grey of 148, and red is brownish.
    red, *_, white, _, _ = card.read_patches(Video("b.mp4").last.rgb)
    assert white.min() > 190 and red[0] > 190 and red[1:].max() < 60


def test_audio_that_outlasts_the_picture_is_kept(user):
    encode("a.mp4", 5, inputs="-f lavfi -i sine=r=48000:d=2")
    assert recorder.clip("a.mp4", "b.mp4").duration == pytest.approx(2, abs=0.03)
    assert Sound("b.mp4").duration == pytest.approx(2, abs=0.05)


@pytest.mark.parametrize("arguments", ["-crf 30 a.mp4", "-pix_fmt pal8 a.gif"])
def test_a_file_that_fits_stays_as_it_is(user, arguments):
    encode(arguments, 30)
    source = Path(arguments.split()[-1])
    made = recorder.clip(source, source.with_stem("b"), fit="10M")
    assert Path(made.output).read_bytes() == source.read_bytes()
    assert (made.frames, made.width, made.duration) == (30, 320, 3) and "tags" in made.notes[0]
    assert recorder.clip(source, source.with_stem("c"), fit="10M", end=1).duration == 1


def test_the_audio_track_that_players_choose_stays_the_one(user):
    inputs = "-f lavfi -i anullsrc=r=48000:d=0.5 -f lavfi -i sine=r=48000:d=0.5"
    tracks = "-map 0 -map 1 -map 2 -disposition:a:0 0 -disposition:a:1 default"
    encode(f"{tracks} -metadata:s:a:1 language=eng -c:a aac a.mkv", 5, inputs=inputs)
    recorder.clip("a.mkv", "b.mp4")
    assert Sound("b.mp4").title == "eng" and np.abs(Sound("b.mp4").samples).max() > 0.05


def test_a_folder_of_pieces_is_joined_by_their_numbers(user):
    Path("pieces").mkdir()
    encode("-g 1 -f segment -segment_time 0.1 pieces/%d.mp4", 12)
    recorder.clip("pieces", "a.mp4")
    assert Video("a.mp4").numbers == list(range(12))


def test_fit_passes_on_no_frame_that_a_cut_has_hidden(user):
    encode("a.mp4", 20)
    ffmpeg("-ss 1 -i a.mp4 -c copy cut.mp4")
    recorder.clip("cut.mp4", "b.mp4", fit="10M")
    assert min(every_number("cut.mp4")) == 0 and min(every_number("b.mp4")) == 10


def test_a_picture_that_changes_its_size_is_fitted(user):
    for name, size in ("wide", (640, 180)), ("narrow", (320, 180)):
        encode(f"-c:v libvpx-vp9 {name}.webm", 2, size)
    Path("list").write_text("file wide.webm\nfile narrow.webm\n")
    ffmpeg("-f concat -i list -c copy a.webm")
    shown = recorder.frame_at("a.webm", 0.3)
    assert shown[:, :158].max() == 0 and card.read_counter(shown[:, 160:, 1]) == 1
