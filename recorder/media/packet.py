"""What goes from the encoders to the outputs."""

from fractions import Fraction
from typing import TYPE_CHECKING, NamedTuple, TypeGuard

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from av.stream import Stream

SAMPLE_RATE = 48000

Samples = NDArray[np.float32]  # (2, count): left and right


class Packet(NamedTuple):
    track: int  # 0 is the video
    data: bytes
    pts: int
    duration: int
    time_base: Fraction
    keyframe: bool

    @property
    def time(self) -> float:
        return self.pts * self.time_base.numerator / self.time_base.denominator

    @property
    def end(self) -> float:
        return (self.pts + self.duration) * self.time_base.numerator / self.time_base.denominator


class Note(NamedTuple):
    """What happened at a time in the file: a frame, a mark, a pause or a resume."""

    kind: str
    time: float
    details: dict[str, object]


Item = Packet | Note


class Track(NamedTuple):
    template: "Stream"  # muxers copy the codec's parameters from it
    time_base: Fraction
    priming: int = 0  # samples at the start that players skip
    title: str | None = None


def is_frame(item: Item) -> TypeGuard[Packet]:
    return isinstance(item, Packet) and item.track == 0
