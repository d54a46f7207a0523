"""Measures what a change would cost `screen` and x264, with two small encoders made for that."""

from collections.abc import Callable
from contextlib import closing

import numpy as np

from recorder.encode.base import Encoder, EncoderSettings
from recorder.encode.h264_levels import MACROBLOCK
from recorder.media.frame import Bytes, Damage, Picture
from recorder.media.geometry import Rect, Size, bounds, clipped

Opener = Callable[[EncoderSettings], Encoder]
# Right after a keyframe, one step of a slow film is too faint to cost either encoder anything.
_CHANGES = 4
_MARGIN = 64  # pixels around the change, in which an encoder may find what has moved
_LARGEST = Size(512, 384)  # A trial holds the next frames up, so it takes only a sample.


def _cropped(nv12: Bytes, rect: Rect) -> Bytes:
    chroma = Rect(rect.x, len(nv12) * 2 // 3 + rect.y // 2, rect.width, rect.height // 2)
    return np.vstack([nv12[rect.slices], nv12[chroma.slices]])


def _whole_macroblocks(rect: Rect, size: Size) -> Rect:
    one, block = Size(1, 1), Size(MACROBLOCK, MACROBLOCK)
    (inside,) = clipped([rect.scaled(block, one).scaled(one, block)], size.rect)
    return inside


def _sample_of(damage: Damage) -> Rect:
    """Returns the change with its margin. Of a large one, it takes the largest part's middle."""
    largest = max(damage, key=lambda rect: rect.area)
    x = largest.x + (largest.width - _LARGEST.width) // 2
    y = largest.y + (largest.height - _LARGEST.height) // 2
    (sample,) = clipped([bounds(damage).grown(_MARGIN)], _LARGEST.rect.moved(x, y))
    return sample


class Trial:
    """One comparison of the encoders. It keeps a picture, and joins the next few changes."""

    def __init__(self, picture: Picture, settings: EncoderSettings) -> None:
        self.spent = 0  # on those changes, by the encoder at work
        self._before, self._settings = picture.array.copy(), settings
        self._damage, self._changes = Damage(), 0

    def add(self, damage: tuple[Rect, ...], spent: int) -> None:
        self._damage = self._damage.plus(damage)
        self._changes += 1
        self.spent += spent

    def is_ready(self, picture: Picture) -> bool:
        """Returns whether enough has changed. A short loop may be back at the kept picture."""
        return self._changes >= _CHANGES and not np.array_equal(self._before, picture.array)

    def cost(self, open_encoder: Opener, picture: Picture) -> int:
        """Returns the bytes that an encoder spends on the step from the kept picture to this."""
        part = _whole_macroblocks(_sample_of(self._damage), self._settings.size)
        with closing(open_encoder(self._settings._replace(size=part.size))) as encoder:
            encoder.encode(Picture(_cropped(self._before, part), 0), keyframe=True)
            changed = Damage(rect.relative_to(part) for rect in clipped(self._damage, part))
            (packet,) = encoder.encode(Picture(_cropped(picture.array, part), 1, changed), False)
        return len(packet.data)
