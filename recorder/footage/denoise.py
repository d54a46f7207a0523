"""Takes a video's coding noise out of its pictures, where it would take half of a GIF's bytes.

The noise lies around sharp edges, where the eye misses small errors. So there, a pixel takes the
colour of its ground if it is near that, and is otherwise rounded. Smooth areas stay as they are.
"""

from typing import Any

import numpy as np

from recorder import _native
from recorder.media.frame import Pixels, channels
from recorder.media.geometry import Rect

_BLOCK = 8
_SHARP = 48  # the range of brightness in a block that has an edge
_SMOOTH_NOISE, _EDGE_NOISE = 2, 14
_MOST_GROUNDS, _LEAST_SHARE = 6, 0.005
_ROUNDED = (np.round(np.arange(256) / 15) * 15).astype(np.uint8)


def _per_block(values: Any, reduce: np.ufunc) -> Any:
    for axis in (0, 1):
        values = reduce.reduceat(values, range(0, values.shape[axis], _BLOCK), axis)
    return values


def _distance(one: Pixels, other: Pixels) -> Any:
    first, second = channels(np.ascontiguousarray(one)), channels(np.ascontiguousarray(other))
    apart = np.maximum(first, second) - np.minimum(first, second)
    return np.maximum(np.maximum(apart[..., 0], apart[..., 1]), apart[..., 2])


def _grounds(pixels: Pixels) -> list[np.uint32]:
    """Returns the few flat colours that fill the most of the picture."""
    sample = pixels[::2, ::3]
    is_flat = (sample[:, :-2] == sample[:, 1:-1]) & (sample[:, :-2] == sample[:, 2:])
    colours, counts = np.unique(sample[:, :-2][is_flat], return_counts=True)
    commonest = np.argsort(-counts)[:_MOST_GROUNDS]
    return [colours[n] for n in commonest if counts[n] > _LEAST_SHARE * sample.size]


class Denoiser:
    """Give it each picture of a clip in turn."""

    def __init__(self) -> None:
        self._decoded = self._clean = np.zeros((0, 0), np.uint32)

    def clean(self, pixels: Pixels) -> Pixels:
        """Returns the picture without its noise. That is valid until the next call."""
        if pixels.shape != self._decoded.shape:
            self._decoded, self._clean = np.zeros_like(pixels), np.zeros_like(pixels)
        for change in _native.update(self._decoded, pixels):
            area = Rect(*change).slices
            self._clean[area] = _cleaned(np.ascontiguousarray(pixels[area]), self._clean[area])
        return self._clean


def _cleaned(pixels: Pixels, before: Pixels) -> Pixels:
    green = channels(pixels)[..., 1]
    is_sharp = _per_block(green, np.maximum) - _per_block(green, np.minimum) > _SHARP
    is_sharp = is_sharp.repeat(_BLOCK, 0).repeat(_BLOCK, 1)[: len(pixels), : pixels.shape[1]]
    noise = np.where(is_sharp, np.uint8(_EDGE_NOISE), np.uint8(_SMOOTH_NOISE))
    rounded = _ROUNDED[channels(pixels)].view(np.uint32)[..., 0]
    result: Pixels = np.where(is_sharp, rounded, pixels)
    nearest = noise + 1
    for ground in _grounds(pixels):
        distance = _distance(pixels, np.full_like(pixels, ground))
        result[distance < nearest] = ground
        nearest = np.minimum(nearest, distance)
    return before if (_distance(pixels, before) <= noise).all() else result
