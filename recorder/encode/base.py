"""What the video encoders share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from recorder.media.clock import Pacer
from recorder.media.frame import Picture
from recorder.media.geometry import Rect, Size
from recorder.media.packet import SRGB, Packet, VideoTrack


class EncoderSettings(NamedTuple):
    size: Size
    fps: Fraction
    time_base: Fraction
    quantiser: int
    effort: str
    frame_ticks: int = 1  # how long a frame lasts when none follows it
    constant_rate: bool = False
    max_bitrate: int | None = None  # bits a second
    # These two are set for a clip, whose new frames must fit among those of its source.
    transfer: int = SRGB
    h264_level: int | None = None

    @property
    def peak_rate(self) -> Fraction:
        """At a variable rate, `fps` limits the mean. Two frames may be one tick apart."""
        return self.fps if self.constant_rate else 1 / Pacer(self.fps, False).time_base


class Encoder(ABC):
    """It keeps no reference to a picture's pixels. Only a GIF's may hold a packet back."""

    repeats_alone = False  # whether it has `repeat`, which needs no picture and is nearly free

    def __init__(self, name: str, track: VideoTrack, settings: EncoderSettings) -> None:
        self.name = name
        self.track = track
        self.settings = settings

    @abstractmethod
    def encode(self, picture: Picture, keyframe: bool) -> list[Packet]: ...

    def encode_lanes(self, picture: Picture, keyframes: Sequence[bool]) -> list[list[Packet]]:
        """A lane is a stream with keyframes of its own. Most encoders give them all the same."""
        return [self.encode(picture, any(keyframes))] * len(keyframes)

    def repeat(self, tick: int, keyframes: Sequence[bool]) -> list[list[Packet]]:
        """Encodes the last picture again."""
        raise NotImplementedError

    def add_threads(self) -> None:  # noqa: B027
        """Called when the encoder fills one core. Most encoders cannot act on that."""

    def close(self) -> list[Packet]:
        return []

    def _damage_of(self, picture: Picture) -> tuple[Rect, ...]:
        return (self.settings.size.rect,) if picture.damage is None else picture.damage

    def _packet(self, data: bytes, tick: int, keyframe: bool) -> Packet:
        return Packet(0, data, tick, self.settings.frame_ticks, self.settings.time_base, keyframe)


def image_track(codec: str, settings: EncoderSettings) -> VideoTrack:
    """The track of a codec whose packets are RGB images with no header."""
    return VideoTrack(codec, b"", settings.size, settings.time_base, settings.fps, "rgb24")
