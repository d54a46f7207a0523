"""Judges a recording by decoding it."""

import contextlib
import io
import itertools
import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np

from rig import card
from rig.h264 import check_syntax


def to_rgb(yuv420p):
    """BT.709, limited range, in floating point: swscale's own rounding would hide ours."""
    height = yuv420p.shape[0] * 2 // 3
    y = (yuv420p[:height] - 16.0) * (255 / 219)
    u, v = (yuv420p[height:].reshape(2, height // 2, -1) - 128.0) * (255 / 224)
    u, v = (plane.repeat(2, 0).repeat(2, 1) for plane in (u, v))
    rgb = np.dstack([y + 1.5748 * v, y - 0.18732 * u - 0.46812 * v, y + 1.8556 * u])
    return rgb.clip(0, 255)


def luma_of(rgb):
    return rgb @ np.array([0.2126, 0.7152, 0.0722], np.float32) * (219 / 255) + 16


def psnr(a, b):
    return 10 * np.log10(255**2 / max(np.mean((np.asarray(a, np.float32) - b) ** 2), 1e-6))


@dataclass
class Shot:
    time: float
    keyframe: bool
    yuv: np.ndarray

    @property
    def luma(self):
        return self.yuv[: self.yuv.shape[0] * 2 // 3]

    @property
    def rgb(self):
        return to_rgb(self.yuv)

    @property
    def number(self):
        return card.read_counter(self.luma)


def shots(path):
    with open(path, "rb") as file, av.open(file) as container:
        for frame in container.decode(video=0):
            yield Shot(frame.time, frame.key_frame, frame.to_ndarray(format="yuv420p"))


class Video:
    def __init__(self, path):
        check_syntax(path)
        self.shots = list(shots(path))
        self.times = [shot.time for shot in self.shots]
        self.last = self.shots[-1]
        self.size = self.last.luma.shape[::-1]
        with open(path, "rb") as file, av.open(file) as container:
            context = container.streams.video[0].codec_context
            self.codec = context.codec.canonical_name
            self.colour_tags = (context.colorspace, context.color_primaries, context.color_range)
            self.transfer = context.color_trc
            self.duration = container.duration and container.duration / 1e6
        assert all(a < b for a, b in itertools.pairwise(self.times)), "timestamps must rise"

    @property
    def numbers(self):
        """The card's counter, each value once for each run of frames that shows it."""
        return [number for number, _ in itertools.groupby(shot.number for shot in self.shots)]

    def time_of(self, number):
        return next(shot.time for shot in self.shots if shot.number == number)


def probe(path):
    """What the distribution's own ffmpeg makes of the file. Any complaint fails."""
    command = ["ffprobe", "-v", "error", "-of", "json", "-count_frames"]
    command += ["-show_streams", "-show_format", "-show_chapters", f"file:{path}"]
    done = subprocess.run(command, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    return json.loads(done.stdout.decode(errors="replace"))


def mp4_boxes(path):
    """Without our own trailer, which ties the file to the clock."""
    names = []
    with open(path, "rb") as file:
        while header := file.read(8):
            names.append(header[4:].decode())
            file.seek(int.from_bytes(header[:4], "big") - 8, 1)
    return names[:-1] if names[-1:] == ["uuid"] else names


def assert_ordinary(path):
    """An MP4 that was closed properly has its index at the end, and no fragments."""
    assert mp4_boxes(path)[-1] == "moov" and "moof" not in mp4_boxes(path)
    probe(path)


def chapters(path):
    return [(one["tags"]["title"], float(one["start_time"])) for one in probe(path)["chapters"]]


def index_rows(video, *types):
    """The rows of these types in a video's index. With no type, all of them and the header."""
    rows = map(json.loads, Path(f"{video}.jsonl").read_text().splitlines())
    return [row for row in rows if not types or row.get("type") in types]


def every_number(path):
    """The card's numbers, also in the frames that an edit list would hide."""
    check_syntax(path)
    with av.open(str(path), container_options={"ignore_editlist": "1"}) as container:
        frames = container.decode(video=0)
        return {card.read_counter(frame.to_ndarray(format="gray")) for frame in frames}


def has_begun(path):
    return Path(path).exists() and Path(path).stat().st_size > 0


def numbers_so_far(path):
    """The card's numbers in a file that is still being written, for a test to wait on."""
    numbers = set()
    with contextlib.suppress(av.FFmpegError), av.open(io.BytesIO(Path(path).read_bytes())) as file:
        for frame in file.decode(video=0):
            numbers.add(card.read_counter(frame.to_ndarray(format="gray")))
    return numbers


def assert_kill_cost_at_most_a_second(path, is_still=False):
    """Judges a killed recording by how far it had come, and so not by the machine's speed.

    Its index lists each frame that the writer was given.
    """
    video, given = Video(path), [row["time"] for row in index_rows(path, "frame")]
    # MP4 stores how long its last frame lasts. Matroska ends where that frame begins.
    end = video.duration if str(path).endswith(".mp4") else video.last.time
    lacking = [time for time in given if time > end + 0.002]
    assert not lacking or lacking[-1] - lacking[0] < 0.75
    if is_still:  # The kill could have come just before the next heartbeat.
        # A busy machine can delay a heartbeat but not hasten one, so the shortest gap counts.
        assert (len(lacking) + 1) * np.diff(given[-4:]).min() <= 1
    assert int(probe(path)["streams"][0]["nb_read_frames"]) == len(video.shots)


def packets(path):
    with av.open(str(path)) as container:
        return [bytes(packet) for packet in container.demux(video=0) if packet.size]


def videos_in(folder):
    return sorted(
        path for path in Path(folder).glob("[!.]*") if path.suffix not in (".jsonl", ".ocr")
    )
