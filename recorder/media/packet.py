"""What goes from the encoders to the outputs."""

from collections.abc import Callable, Mapping
from enum import StrEnum, auto
from fractions import Fraction
from typing import Any, NamedTuple, TypeGuard

import numpy as np
from numpy.typing import NDArray

from recorder.media.frame import FrameInfo
from recorder.media.geometry import Size
from recorder.media.levels import InputLevel

BT709, LIMITED_RANGE = 1, 1  # FFmpeg's numbers for the colours of all our YUV
SRGB = 13  # A screen's transfer function. Tagged as BT.709, its pixels look too light in Safari.
RGB_FORMAT = "bgr0"  # of lossless video
_RGB, _FULL_RANGE = 0, 2
SAMPLE_RATE = 48000
AUDIO_TIME_BASE = Fraction(1, SAMPLE_RATE)

Samples = NDArray[np.float32]  # (2, count): left and right


class Packet(NamedTuple):
    """One encoded frame of video, or one encoded block of audio."""

    track: int  # 0 is the video
    data: bytes
    pts: int
    duration: int
    time_base: Fraction
    keyframe: bool
    info: FrameInfo | None = None  # only for video
    header: bytes | None = None  # replaces the track's, once another encoder has taken over

    @property
    def time(self) -> float:
        numerator, denominator = self.time_base.as_integer_ratio()
        return self.pts * numerator / denominator

    @property
    def end(self) -> float:
        numerator, denominator = self.time_base.as_integer_ratio()
        return (self.pts + self.duration) * numerator / denominator


class AnnotationType(StrEnum):
    """The kinds of annotation, named as in the `type` field of an index."""

    MARK = auto()
    PAUSE = auto()
    RESUME = auto()
    BUTTON = auto()
    SCROLL = auto()
    KEY = auto()
    TYPING = auto()  # It stands for keys whose text was left out.
    RESIZE = auto()


KEY_TYPES = (AnnotationType.KEY, AnnotationType.TYPING)
INPUT_TYPES = (AnnotationType.BUTTON, AnnotationType.SCROLL, *KEY_TYPES)


class Annotation(NamedTuple):
    """Something other than a frame that happened at a time in the file."""

    type: AnnotationType
    time: float
    wall: float
    monotonic: float | None
    label: str | None = None
    on_disk: Callable[[], object] | None = None  # The writer calls this once it has written it.
    fields: Mapping[str, Any] = {}  # the rest of its row in the index


Item = Packet | Annotation


class VideoTrack(NamedTuple):
    """What a muxer or a decoder must know about the video's packets."""

    codec: str
    header: bytes  # FFmpeg's extradata, such as H.264's SPS and PPS
    size: Size
    time_base: Fraction
    fps: Fraction
    pixel_format: str = "yuv420p"
    header_may_change: bool = False
    transfer: int = SRGB

    @property
    def coding(self) -> tuple[str, bytes, Size]:
        """What two tracks must have in common for their packets to mix."""
        return self.codec, self.header, self.size


class AudioTrack(NamedTuple):
    """What a muxer must know about an audio track, which is always at SAMPLE_RATE."""

    encoder: str
    packet_samples: int
    priming: int  # samples at the start that players skip
    title: str
    layout: str = "stereo"  # or mono


class Tracks(NamedTuple):
    """The tracks of a recording. In a packet, the video is track 0 and the audio begins at 1."""

    video: VideoTrack
    audio: tuple[AudioTrack, ...] = ()
    drawn_input: InputLevel | None = None  # the most that the picture may show
    keeps_time: bool = True  # False if it plays faster or slower than it was recorded

    @property
    def total(self) -> int:
        return 1 + len(self.audio)

    def priming(self, track: int) -> int:
        return self.audio[track - 1].priming if track else 0


def matrix_and_range(pixel_format: str) -> tuple[int, int]:
    return (_RGB, _FULL_RANGE) if pixel_format == RGB_FORMAT else (BT709, LIMITED_RANGE)


def is_frame(item: Item) -> TypeGuard[Packet]:
    return isinstance(item, Packet) and item.track == 0
