"""Packed RGB in any layout, as the one layout that the pipeline uses."""

from typing import Any, NamedTuple

import numpy as np

from recorder.geometry import Size
from recorder.media import Pixels


class PixelFormat(NamedTuple):
    dtype: str  # of one pixel, as numpy writes it
    red: int  # bit masks
    green: int
    blue: int

    @property
    def bytes(self) -> int:
        return int(self.dtype[-1])

    def read(self, buffer: Any, size: Size, stride: int, offset: int = 0) -> Pixels:
        """The image in `buffer`: a view of it where the layout is ours, else a copy."""
        packed: Pixels = np.ndarray(size[::-1], self.dtype, buffer, offset, (stride, self.bytes))
        if self == BGRX:
            return packed
        pixels = np.zeros(packed.shape, np.uint32)
        for place, mask in enumerate((self.blue, self.green, self.red)):
            bits = mask.bit_count()
            shift = mask.bit_length() - bits
            top = (1 << bits) - 1
            levels = (np.arange(top + 1, dtype=np.uint32) * 255 + top // 2) // top << 8 * place
            pixels |= levels.take(packed >> shift & top)
        return pixels


BGRX = PixelFormat("<u4", 0xFF0000, 0xFF00, 0xFF)
