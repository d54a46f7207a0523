"""What flows through a recording."""

from fractions import Fraction
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from recorder.geometry import Rect

Pixels = NDArray[np.uint32]  # (height, width); in memory: blue, green, red, ignored
Bytes = NDArray[np.uint8]


class Picture(NamedTuple):
    """An NV12 picture on loan. Its slot is free again once nothing refers to `nv12`."""

    nv12: Bytes  # (height * 3 / 2, width)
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


def channels(pixels: Pixels) -> Bytes:
    """The same memory as (height, width, 4) bytes."""
    return pixels[..., None].view(np.uint8)
