"""Scales a picture into a frame of fixed size on the CPU, redoing only what changed."""

import numpy as np

from recorder import _native
from recorder.filters.base import Filter
from recorder.media.frame import Damage, Frame, Pixels
from recorder.media.geometry import Rect, Size


class FitFilter(Filter):
    def __init__(self, size: Size, padded: bool = False) -> None:
        """With `padded`, a picture that is one pixel short of an even `size` passes as it is."""
        self._size, self._padded = size, padded
        self._source_size: Size | None = None
        self._fitted: Pixels = np.zeros((0, 0), np.uint32)

    def apply(self, frame: Frame) -> Frame:
        source, size = frame.size, self._size
        resized, self._source_size = source != self._source_size, source
        if resized:
            frame = frame._replace(damage=Damage([source.rect]))
        if size == (source.even if self._padded else source):
            return frame
        if resized:
            self._fitted = np.zeros((size.height, size.width), np.uint32)
        place = source.fitted_in(size)
        damage = Damage(rect.fitted(source, size) for rect in frame.damage)
        for rect in damage:
            _native.scale(self._fitted[place.slices], frame.pixels, rect.within(place))
        pointer = None
        # Scaling rounds, and could move a pointer from under a mask to just beside it.
        if frame.pointer and frame.shows(*frame.pointer.position):
            pointer = frame.pointer
            tip = Rect(*pointer.position, 1, 1).fitted(source, size)
            pointer = pointer._replace(position=(tip.x, tip.y))
        masks = tuple(mask.fitted(source, size) for mask in frame.masks)
        damage = Damage([size.rect]) if resized else damage
        return Frame(self._fitted, size, damage, frame.clock, pointer, masks)
