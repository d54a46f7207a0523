"""Finds the lines of text in a picture. A screen's text is level and sharp, so edges are enough."""

from typing import Any

import cv2
import numpy as np

from recorder.media.frame import Bytes
from recorder.media.geometry import Rect, bounds

_FAINT, _EDGE = 14, 32  # steps in brightness
_NOISE_REACH = 17
_LOWEST, TALLEST = 4, 160
_SHORTEST_RULE, _THINNEST_STEM, _THICKEST_STEM = 26, 5, 15
_LETTER_GAP = 9
_LOWEST_PAIR = 14  # Two lines on top of each other are at least this high.
_LOWEST_FIELD = 18
_VALLEY = 0.25


def _filtered(image: Any, operation: int, width: int, height: int) -> Any:
    kernel = np.ones((height | 1, width | 1), np.uint8)
    return cv2.morphologyEx(image, operation, kernel, borderType=cv2.BORDER_CONSTANT, borderValue=0)


def _edges(picture: Bytes) -> Any:
    """Marks the upright edges, except those of borders. An underline has none."""
    padded = cv2.copyMakeBorder(picture, 0, 0, 1, 1, cv2.BORDER_REPLICATE)
    steps = cv2.absdiff(padded[:, 2:], padded[:, :-2])
    # A faint step counts only where no strong one is near, since coding noise surrounds those.
    least = np.clip(
        _filtered(steps, cv2.MORPH_DILATE, _NOISE_REACH, _NOISE_REACH) >> 2, _FAINT, _EDGE
    )
    edges = (steps > least).view(np.uint8)
    long = _filtered(edges, cv2.MORPH_OPEN, 1, _SHORTEST_RULE)
    if not cv2.countNonZero(long):
        return edges
    # A large letter has long edges too, but its stems are thicker than a border.
    stems = _filtered(long, cv2.MORPH_CLOSE, _THICKEST_STEM, 1)
    stems = _filtered(stems, cv2.MORPH_OPEN, _THINNEST_STEM, 1)
    too_tall = _filtered(long[::4], cv2.MORPH_OPEN, 1, TALLEST // 4).repeat(4, axis=0)
    return cv2.subtract(edges, cv2.subtract(long, stems) | too_tall[: len(edges)])


def _continues(line: Rect, word: Rect) -> bool:
    low, high = sorted((line.height, word.height))
    shared = min(line.bottom, word.bottom) - max(line.y, word.y)
    is_punctuation = word.width <= line.height / 2 and word.height < line.height
    is_near = word.x - line.right <= min(high, 2 * low + _LETTER_GAP)
    return is_near and shared >= 0.6 * low and (high <= 2 * low or is_punctuation)


def _joined(words: list[Rect], height: int) -> list[Rect]:
    """Joins words that stand side by side."""
    lines: list[Rect] = []
    latest = [-1] * height  # for each row, the line that reaches furthest to the right
    for word in sorted(words):
        number = latest[word.y + word.height // 2]
        if number >= 0 and _continues(lines[number], word):
            word = lines[number] = bounds([lines[number], word])
        else:
            number = len(lines)
            lines.append(word)
        latest[word.y : word.bottom] = [number] * word.height
    return lines


def _valley(edges: Any) -> int | None:
    """Returns a nearly empty row between two lines that a pointer or an icon has joined."""
    counts = edges.sum(axis=1, dtype=np.int32)
    above, below = np.maximum.accumulate(counts), np.maximum.accumulate(counts[::-1])[::-1]
    depths = (counts / np.maximum(1, np.minimum(above, below)))[_LOWEST + 1 : -_LOWEST - 1]
    return int(depths.argmin()) + _LOWEST + 1 if depths.min() <= _VALLEY else None


def _foot(edges: Any) -> int | None:
    """If something narrow hangs from the line, as a cursor may, returns the row below the line."""
    counts = edges.sum(axis=1, dtype=np.int32)
    first, *_, last = np.flatnonzero(counts >= _VALLEY * counts.max()).repeat(2)
    body = int(last + 1 - first)
    # Descenders reach down by about half of the body.
    return int(last) + 1 + body // 2 if _LOWEST <= body < len(edges) - last else None


def _inside_border(edges: Any) -> tuple[int, Any] | None:
    """If the line has a field's or a button's sides, returns its first row and edges without."""
    height, width = edges.shape
    rows = np.flatnonzero(edges[:, height // 3 : width - height // 3].any(axis=1))
    if height < _LOWEST_FIELD or not len(rows) or not 1 < rows[0] <= rows[-1] < height - 2:
        return None
    is_side = edges[rows[0] - 1 : rows[-1] + 2].all(axis=0)
    return int(rows[0]), edges[rows[0] : rows[-1] + 1] * ~is_side


def _lines_in(edges: Any) -> list[Rect]:
    spread = _filtered(edges, cv2.MORPH_CLOSE, _LETTER_GAP, 1) | edges
    outlines, hierarchy = cv2.findContours(spread, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    is_hole = hierarchy[0, :, 3] >= 0 if outlines else []
    words = [
        Rect(*cv2.boundingRect(one))
        for one, hole in zip(outlines, is_hole, strict=True)
        if not hole
    ]
    lines = []
    for line in _joined(words, len(edges)):
        part = edges[line.slices]
        may_be_joined = line.height >= _LOWEST_PAIR and line.width > _LETTER_GAP
        if may_be_joined and (row := _valley(part) or _foot(part)):
            lines += [one.moved(line.x, line.y) for one in _lines_in(part[:row])]
            lines += [one.moved(line.x, line.y + row) for one in _lines_in(part[row:])]
        elif inside := _inside_border(part):
            lines += [one.moved(line.x, line.y + inside[0]) for one in _lines_in(inside[1])]
        elif _LOWEST <= line.height <= TALLEST and line.width >= line.height / 4:
            lines.append(line)
    return lines


def find_lines(picture: Bytes) -> list[Rect]:
    """Returns a box around each thing in a grey picture that may be a line of text."""
    return list(dict.fromkeys(_lines_in(_edges(picture))))
