"""Reads a clock or a counter without the model, from the shapes that it has shown before."""

import bisect
import re
from collections import defaultdict

import numpy as np

from recorder.media.frame import Bytes
from recorder.text.catalogue import are_alike, noise_limit
from recorder.text.model import Reading, ink_of

_MOST_SHAPES = 600
_FAINTEST_INK = 32


def _shapes(pixels: Bytes) -> list[tuple[int, int]]:
    """Returns the columns from and to which each letter reaches, or each group that touches."""
    ink = ink_of(pixels).max(axis=0)
    is_strong = ink > ink.max() // 2
    # Dim letters beside bright ones, or beside a block cursor, need a threshold of their own.
    dim = np.where(np.convolve(is_strong, np.ones(5))[2:-2], 0, ink)
    is_dim = dim > max(dim.max() // 2, _FAINTEST_INK)
    has_ink = np.concatenate([[False], is_strong | is_dim, [False]])
    steps = np.flatnonzero(has_ink[1:] != has_ink[:-1]).tolist()
    return list(zip(steps[::2], steps[1::2], strict=True))


def _without_digits(text: str) -> str:
    return re.sub(r"\d", "0", text.replace(" ", ""))


class Counter:
    """Learns the shapes of one line that changes in place."""

    def __init__(self) -> None:
        self._known: dict[int, list[tuple[Bytes, str]]] = defaultdict(list)  # by width
        self._example = ""  # the text that the model has read last

    def _text_of(self, shape: Bytes) -> str | None:
        known, limit = self._known[shape.shape[1]], noise_limit(shape)
        return next((text for pixels, text in known if are_alike(pixels, shape, limit)), None)

    def learn(self, pixels: Bytes, reading: Reading) -> None:
        """Keeps the shapes of a line that the model has read."""
        shapes, (self._example, edges) = _shapes(pixels), reading
        if not (shapes and re.search(r"\d", reading.text)):
            return
        texts = list(reading.text.replace(" ", ""))
        if len(texts) != len(shapes):
            texts = [""] * len(shapes)
            ends = [right for _, right in shapes[:-1]]
            for character, left, right in zip(reading.text, edges, edges[1:], strict=False):
                texts[bisect.bisect_left(ends, (left + right) / 2)] += character.strip()
        for (left, right), text in zip(shapes, texts, strict=True):
            known = self._text_of(shape := pixels[:, left:right])
            if known not in (None, text) or sum(map(len, self._known.values())) > _MOST_SHAPES:
                self._known.clear()  # One of the two readings is wrong.
            elif known is None:
                self._known[right - left].append((shape.copy(), text))

    def read(self, pixels: Bytes) -> Reading | None:
        """Reads the line if all its shapes are known, and only its digits have changed."""
        if not self._known:
            return None
        text, starts = "", []
        for left, right in _shapes(pixels):
            if (part := self._text_of(pixels[:, left:right])) is None:
                return None
            text += part
            starts += [left + (right - left) * n // len(part) for n in range(len(part))]
        if _without_digits(text) != _without_digits(self._example):
            return None
        for space in re.finditer(" ", self._example):
            text = f"{text[: space.start()]} {text[space.start() :]}"
            starts.insert(space.start(), starts[space.start()])
        return Reading(text, [0, *starts[1:], pixels.shape[1]])
