"""Scales a picture into a frame of fixed size on the CPU, redoing only what changed."""

import numpy as np
from msgspec.structs import replace

from recorder import _native
from recorder.media.frame import Damage, Frame, Pixels
from recorder.media.geometry import Size


class Scaler:
    """Fits each frame into one size, with black bars if its shape differs."""

    def __init__(self, size: Size, padded: bool = False) -> None:
        """With `padded`, a picture that is one pixel short of an even `size` passes as it is."""
        self.size, self._padded = size, padded
        self._source_size: Size | None = None
        self._fitted: Pixels = np.zeros((0, 0), np.uint32)

    def fit(self, frame: Frame) -> Frame:
        """Returns the fitted frame. The frame's sprites must have been drawn, or are left out."""
        source, size = frame.size, self.size
        is_resized, self._source_size = source != self._source_size, source
        if is_resized:
            frame = replace(frame, damage=Damage([source.rect]))
        if size == (source.even if self._padded else source):
            return frame
        if is_resized:
            self._fitted = np.zeros((size.height, size.width), np.uint32)
        place = source.fitted_in(size)
        damage = Damage(rect.fitted(source, size) for rect in frame.damage)
        for rect in damage:
            _native.scale(self._fitted[place.slices], frame.pixels, rect.relative_to(place))
        masks = tuple(mask.fitted(source, size) for mask in frame.masks)
        damage = Damage([size.rect]) if is_resized else damage
        return Frame(self._fitted, size, damage, frame.clock, masks=masks)
