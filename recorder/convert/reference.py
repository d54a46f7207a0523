"""What the native path makes of a frame, or of a few of its rows, to compare a GPU's with."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from recorder import _native
from recorder.media.frame import Bytes, Frame, Pixels, size_of
from recorder.media.geometry import Rect, Size

_TOLERANCE = 3  # GPUs round a little differently.
_ROWS_AT_ONCE = 64


def _are_alike(a: Bytes, b: Bytes) -> bool:
    return all(
        (np.maximum(a[rows], b[rows]) - np.minimum(a[rows], b[rows])).max() <= _TOLERANCE
        for rows in (slice(top, top + _ROWS_AT_ONCE) for top in range(0, len(a), _ROWS_AT_ONCE))
    )


class Reference(NamedTuple):
    """The CPU's result for a whole picture, or for some of its rows."""

    nv12: Bytes
    rows: list[int] | None  # which of a picture's rows it holds; None is all

    def matches(self, picture: Bytes) -> bool:
        return _are_alike(self.nv12, picture if self.rows is None else picture[self.rows])


def _fitted(frame: Frame, size: Size, strips: list[Rect]) -> Pixels:
    """Returns the picture scaled to `size`. Only the `strips` are sure to be filled in."""
    if frame.size.even == size:
        return frame.pixels
    fitted, place = np.zeros(size[::-1], np.uint32), frame.size.fitted_in(size)
    for strip in strips:
        if part := strip.overlap(place):
            _native.scale(fitted[place.slices], frame.pixels, part.relative_to(place))
    return fitted


def _convert(nv12: Bytes, pixels: Pixels) -> None:
    _native.to_nv12(nv12, pixels, size_of(pixels).rect)


def reference_of(frame: Frame, size: Size) -> Reference:
    nv12 = np.empty((size.height * 3 // 2, size.width), np.uint8)
    _convert(nv12, _fitted(frame, size, [size.rect]))
    return Reference(nv12, None)


def sample_of(frame: Frame, size: Size, pairs: Iterable[int]) -> Reference:
    """Converts some pairs of rows. Pair N is the rows 2N and 2N + 1, which share their chroma."""
    strips = [Rect(0, 2 * pair, size.width, 2) for pair in pairs]
    pixels = _fitted(frame, size, strips)
    nv12, rows = np.empty((len(strips), 3, size.width), np.uint8), []
    for target, (_, top, _, _) in zip(nv12, strips, strict=True):
        _convert(target, pixels[top : top + 2])
        rows += [top, top + 1, size.height + top // 2]
    return Reference(nv12.reshape(-1, size.width), rows)
