"""Packed RGB in any layout, as the one layout that the pipeline uses."""

from typing import Any, NamedTuple

import numpy as np

from recorder.media.frame import Pixels, channels
from recorder.media.geometry import Size


class PixelFormat(NamedTuple):
    """How red, green and blue are packed into a pixel."""

    dtype: str  # of one pixel, as numpy writes it
    red: int  # bit masks
    green: int
    blue: int

    @property
    def bytes(self) -> int:
        return int(self.dtype[-1])

    def view(self, buffer: Any, size: Size, stride: int, offset: int = 0) -> Pixels:
        return np.ndarray(size[::-1], self.dtype, buffer, offset, (stride, self.bytes))

    def unpack(self, packed: Pixels) -> Pixels:
        """Returns the pixels as BGRX: `packed` itself if it has that layout, or else a copy."""
        if self == BGRX and packed.strides[1] == 4:
            return packed
        if self.bytes == 3:
            three = np.ascontiguousarray(packed)[..., None].view(np.uint8)
            packed = np.zeros(packed.shape, np.uint32)
            channels(packed)[..., :3] = three
        else:
            packed = np.array(packed, np.uint32, order="C")
        if self[1:] == RGBX[1:]:  # GPUs mostly give this layout, so it has a quick way.
            packed.byteswap(inplace=True)
            packed >>= 8
        if self[1:] in (BGRX[1:], RGBX[1:]):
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
RGBX = PixelFormat("<u4", 0xFF, 0xFF00, 0xFF0000)
BGR, RGB = BGRX._replace(dtype="V3"), RGBX._replace(dtype="V3")
XRGB10 = PixelFormat("<u4", 0x3FF00000, 0xFFC00, 0x3FF)
XBGR10 = PixelFormat("<u4", 0x3FF, 0xFFC00, 0x3FF00000)
