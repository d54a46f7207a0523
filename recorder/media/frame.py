"""What goes from a source to an encoder."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from recorder.media.geometry import Rect

Pixels = NDArray[np.uint32]  # (height, width); in memory: blue, green, red, ignored
Bytes = NDArray[np.uint8]


class Picture(NamedTuple):
    """A picture on loan. Its slot is free again once nothing refers to `array`."""

    array: Bytes  # NV12 as (height * 3 / 2, width), or BGRX as (height, width, 4)
    tick: int
    changed: list[Rect] | None = None  # since the picture before; None is all of it


def channels(pixels: Pixels) -> Bytes:
    """The same memory as (height, width, 4) bytes."""
    return pixels[..., None].view(np.uint8)
