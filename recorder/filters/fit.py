"""Scales a source into a frame of fixed size on the CPU, redoing only what changed."""

import numpy as np

from recorder import _native
from recorder.media.frame import Pixels
from recorder.media.geometry import Rect, Size


class Fitter:
    def __init__(self, frame: Size, pads: bool = False) -> None:
        """With `pads`, the caller pads a source that is one pixel short of an even frame."""
        self._frame = frame
        self._pads = pads
        self._source: Size | None = None
        self._fitted: Pixels = np.zeros((0, 0), np.uint32)

    def fit(self, pixels: Pixels, changed: list[Rect]) -> tuple[Pixels, list[Rect]]:
        source, frame = Size(*pixels.shape[::-1]), self._frame
        resized, self._source = source != self._source, source
        if resized:
            changed = [source.rect]
        if frame == (source.even if self._pads else source):
            return pixels, changed
        if resized:
            self._fitted = np.zeros(frame[::-1], np.uint32)
        place = source.fitted_in(frame)
        changed = [rect.scaled(source, place.size) for rect in changed]
        for rect in changed:
            _native.scale(self._fitted[place.slices], pixels, rect)
        moved = [rect.moved(place.x, place.y) for rect in changed]
        return self._fitted, [frame.rect] if resized else moved
