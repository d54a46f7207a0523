"""Pictures that a program gives as arrays."""

import math
from typing import Any

import numpy as np

from recorder import _native
from recorder.errors import UsageError
from recorder.media.frame import Bytes, Frame
from recorder.media.geometry import MAX_SIDE, Rect, Size
from recorder.sources.base import Source
from recorder.sources.canvas import MemoryCanvas

_BAND_ROWS = 64  # A band stays in the cache between its unpacking and its comparison.


def checked_picture(picture: Any) -> Bytes:
    # Pillow would clip the deeper pixels of its bands I and F to white.
    if hasattr(picture, "getbands") and picture.getbands() not in (("I",), ("F",)):
        picture = picture.convert("RGB")
    array = np.asarray(picture)
    if array.dtype != np.uint8:
        raise UsageError(
            f"a picture is an array of uint8, not of {array.dtype}: "
            "scale it to between 0 and 255, and use .astype('uint8')"
        )
    if array.ndim < 2 or array.shape[2:] not in ((), (1,), (3,), (4,)) or not array.size:
        raise UsageError(
            "a picture's shape must be (height, width), (height, width, 3) or (height, width, "
            f"4), not {array.shape}"
        )
    if max(array.shape) > MAX_SIDE:
        raise UsageError(f"a picture has at most {MAX_SIDE} pixels a side, not {max(array.shape)}")
    return array


class ArraySource(Source):
    """Gives the latest picture that was shown to it."""

    def __init__(self) -> None:
        self._canvas = MemoryCanvas()
        self._has_news = False

    def show(self, picture: Bytes) -> None:
        """Copies what has changed in the picture, and keeps no reference to it."""
        height, width = picture.shape[:2]
        if self._canvas.size != (width, height):
            self._canvas.reset(Size(width, height))
            self._has_news = True
        band = np.empty((_BAND_ROWS, width), np.uint32)
        for top in range(0, height, _BAND_ROWS):
            rows = np.ascontiguousarray(picture[top : top + _BAND_ROWS])
            _native.from_rgb(unpacked := band[: len(rows)], rows.reshape(len(rows), -1))
            self._has_news |= self._canvas.update(unpacked, Rect(0, top, width, len(rows)))

    def poll(self, now: float) -> float:
        return now if self._has_news else math.inf

    def capture(self, now: float) -> Frame:
        self._has_news = False
        return self._canvas.frame(now)
