"""What the encoders share."""

import io
from abc import ABC, abstractmethod
from fractions import Fraction
from typing import NamedTuple

import av

from recorder.media.frame import Picture
from recorder.media.geometry import Size
from recorder.media.packet import Packet


def new_holder() -> av.container.OutputContainer:
    """A container that is never written. Muxers copy their parameters from its streams."""
    return av.open(io.BytesIO(), "w", format="nut")


class VideoSettings(NamedTuple):
    size: Size
    fps: Fraction
    time_base: Fraction
    quantiser: int
    effort: str
    frame_ticks: int = 1  # how long a frame lasts when none follows it


class Encoder(ABC):
    """Gives a picture's packet at once, and keeps no pixels."""

    name: str

    def __init__(self, settings: VideoSettings) -> None:
        self.settings = settings

    @abstractmethod
    def encode(self, picture: Picture, keyframe: bool) -> list[Packet]: ...

    def add_threads(self) -> None:  # noqa: B027
        """One core is not enough. Not every encoder can do something about that."""

    def close(self) -> list[Packet]:
        return []

    def _packet(self, data: bytes, tick: int, keyframe: bool) -> Packet:
        return Packet(0, data, tick, self.settings.frame_ticks, self.settings.time_base, keyframe)
