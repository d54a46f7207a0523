"""What flows through a recording."""

from fractions import Fraction
from typing import TYPE_CHECKING, NamedTuple, TypeGuard

import numpy as np
from numpy.typing import NDArray

from recorder.geometry import Rect

if TYPE_CHECKING:
    from av.stream import Stream

SAMPLE_RATE = 48000

Samples = NDArray[np.float32]  # (2, count): left and right
Pixels = NDArray[np.uint32]  # (height, width); in memory: blue, green, red, ignored
Bytes = NDArray[np.uint8]


class Picture(NamedTuple):
    """A picture on loan. Its slot is free again once nothing refers to `array`."""

    array: Bytes  # NV12 as (height * 3 / 2, width), or BGRX as (height, width, 4)
    tick: int
    changed: list[Rect] | None = None  # since the picture before; None is all of it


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


def channels(pixels: Pixels) -> Bytes:
    """The same memory as (height, width, 4) bytes."""
    return pixels[..., None].view(np.uint8)
