"""Makes the grey pictures that the reader takes.

Brightness alone would lose red or blue text on a dark ground. So the more colour a pixel has, the
further it is moved towards a middle grey, which stands out from both dark and light.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from recorder import _native
from recorder.media.frame import Bytes, size_of
from recorder.media.geometry import Rect, Size, clipped, joined

_MIDDLE = 150
# For each value of a chroma plane, how far to move, out of 255.
_WEIGHTS = np.clip((np.abs(np.arange(256) - 128) - 6) * 4, 0, 150).astype(np.uint8)


def _blended(luma: Bytes, blue: Bytes, red: Bytes) -> Bytes:
    weights = cv2.max(cv2.LUT(blue, _WEIGHTS), cv2.LUT(red, _WEIGHTS))
    weights = cv2.resize(weights, size_of(luma))
    rest = cv2.multiply(luma, cv2.bitwise_not(weights), scale=1 / 255)
    return np.asarray(cv2.addWeighted(rest, 1, weights, _MIDDLE / 255, 0), np.uint8)


def grey_of(bgrx: Bytes) -> Bytes:
    planes = cv2.split(cv2.cvtColor(cv2.cvtColor(bgrx, cv2.COLOR_BGRA2BGR), cv2.COLOR_BGR2YCrCb))
    return _blended(*(np.asarray(plane, np.uint8) for plane in planes))


class GreyConverter:
    """Converts the pictures of a video. It works only on what differs from the picture before."""

    def __init__(self) -> None:
        self._before: Sequence[Bytes] = ()
        self._grey: Bytes = np.zeros((0, 0), np.uint8)

    def convert(self, planes: Sequence[Bytes]) -> Bytes:
        """Takes the planes of YUV 4:2:0. The result is valid until the next call."""
        (luma, *chroma), before, self._before = planes, self._before, planes
        if luma.shape != self._grey.shape:
            self._grey = _blended(*planes)
            return self._grey
        double = Size(1, 1), Size(2, 2)
        changes = [
            Rect(*box) if new is not luma else Rect(*box).scaled(*double[::-1])
            for old, new in zip(before, planes, strict=True)
            for box in _native.differences(old, new, (0, 0))
        ]
        whole = size_of(chroma[0]).rect
        for change in joined(changes, 0):
            # Chroma is smoothed, so a change reaches one sample further, and that needs one more.
            (inner,), (outer,) = (clipped([change.grown(by)], whole) for by in (1, 2))
            wanted, needed = (one.scaled(*double) for one in (inner, outer))
            part = _blended(luma[needed.slices], *(plane[outer.slices] for plane in chroma))
            self._grey[wanted.slices] = part[wanted.relative_to(needed).slices]
        return self._grey
