"""Tells a caret's blink from other changes as it happens, by its shape."""

import math
from collections.abc import Iterable

import numpy as np

from recorder.media.frame import Pixels
from recorder.media.geometry import Rect

_COLOUR = np.uint32(0xFFFFFF)
_WIDEST, _TALLEST, _THIN, _SHORTEST = 32, 96, 4, 6
_SOLID = 0.85  # A caret may lie on a letter of its own colour.
LONGEST_BLINK = 1.3
_FADE_STEPS = 4  # A caret that fades may never look just as it did when we began to watch.


def has_caret_shape(rect: Rect) -> bool:
    is_underline = rect.height <= _THIN and rect.width >= _SHORTEST - 1
    is_upright = _SHORTEST <= rect.height <= _TALLEST and rect.height >= 1.3 * rect.width
    return rect.width <= _WIDEST and (is_underline or is_upright)


def _extends_a_bar(old: Pixels, new: Pixels, rect: Rect) -> bool:
    """Recognises a progress bar, which grows by a caret's shape but differs on its two sides."""
    if rect.x < 1 or rect.right >= new.shape[1]:
        return False
    rows = rect.slices[0]
    left, right = new[rows, rect.x - 1] & _COLOUR, new[rows, rect.right] & _COLOUR
    was, now = old[rows, rect.x] & _COLOUR, new[rows, rect.x] & _COLOUR
    return bool(((left == now) & (right == was)).all() or ((left == was) & (right == now)).all())


def _appearance(pixels: Pixels, rect: Rect) -> bytes:
    return (pixels[rect.slices] & _COLOUR).tobytes()


class CaretDetector:
    """Keeps the last picture, and remembers where a caret has blinked."""

    def __init__(self, pixels: Pixels) -> None:
        self._before = pixels.copy()
        self._blinking: set[Rect] = set()
        self._suspect: Rect | None = None  # It looks like a caret, and has not blinked yet.
        self._appearances: list[bytes] = []  # that the suspect has had
        self.suspect_until = math.inf  # If it has not blinked by then, it was a change.

    def _looks_like_a_caret(self, pixels: Pixels, rect: Rect) -> bool:
        if not has_caret_shape(rect) or _extends_a_bar(self._before, pixels, rect):
            return False
        differing = (self._before[rect.slices] ^ pixels[rect.slices]) & _COLOUR
        return bool(np.count_nonzero(differing) >= _SOLID * rect.area)

    def is_change(self, pixels: Pixels, places: Iterable[Rect], now: float) -> bool:
        """Returns whether more than a caret has changed in `places` since the last picture."""
        if pixels.shape != self._before.shape:
            self._before = pixels.copy()
            return True
        changed = False
        for rect in places:
            if rect == self._suspect:
                self._appearances.append(_appearance(pixels, rect))
                has_returned = self._appearances[-1] == self._appearances[0]
                if has_returned or len(self._appearances) > _FADE_STEPS:
                    self._blinking.add(rect)
                    self._suspect, self.suspect_until = None, math.inf
            elif not self._looks_like_a_caret(pixels, rect):
                changed = True
            elif rect not in self._blinking:
                changed |= self._suspect is not None
                self._suspect, self.suspect_until = rect, now + LONGEST_BLINK
                self._appearances = [_appearance(self._before, rect), _appearance(pixels, rect)]
            self._before[rect.slices] = pixels[rect.slices]
        if changed:
            self._suspect, self.suspect_until = None, math.inf
        return changed
