"""What the video encoders share."""

from abc import ABC, abstractmethod
from fractions import Fraction
from typing import NamedTuple

from recorder.media.clock import Pacer
from recorder.media.frame import FrameInfo, Picture
from recorder.media.geometry import Rect, Size
from recorder.media.packet import SRGB, Packet, VideoTrack


class EncoderSettings(NamedTuple):
    """What a video encoder is opened with."""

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
        """How fast frames may come: one a tick at a variable rate, where `fps` is the mean."""
        return self.fps if self.constant_rate else 1 / Pacer(self.fps, False).time_base


class Encoder(ABC):
    """Turns pictures into packets.

    It keeps no reference to a picture's pixels. Only a GIF's encoder may hold a packet back.
    """

    is_cheap = False  # whether its cost follows the change. If so, it also takes SAME_PIXELS.

    def __init__(self, name: str, track: VideoTrack, settings: EncoderSettings) -> None:
        self.name = name
        self.track = track
        self.settings = settings

    @abstractmethod
    def encode(self, picture: Picture, keyframe: bool) -> list[Packet]: ...

    def twin(self) -> "Encoder | None":
        """Returns a cheap encoder whose packets have the same header, if there is one."""
        return None

    def add_threads(self) -> None:  # noqa: B027
        """Uses more cores, if the encoder can. It is called when the encoder fills one core."""

    def close(self) -> list[Packet]:
        return []

    def _damage_of(self, picture: Picture) -> tuple[Rect, ...]:
        return (self.settings.size.rect,) if picture.damage is None else picture.damage

    def _packet(
        self, data: bytes, tick: int, keyframe: bool, info: FrameInfo | None = None
    ) -> Packet:
        settings = self.settings
        return Packet(0, data, tick, settings.frame_ticks, settings.time_base, keyframe, info)


def image_track(codec: str, settings: EncoderSettings) -> VideoTrack:
    """Returns the track of a codec whose packets are RGB images with no header."""
    return VideoTrack(codec, b"", settings.size, settings.time_base, settings.fps, "rgb24")
