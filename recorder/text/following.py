"""Follows a secret by its pixels where it cannot be read: half typed, or half out of view."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from recorder.media.frame import Bytes, size_of
from recorder.media.geometry import Rect, Size
from recorder.text.catalogue import are_alike, noise_limit
from recorder.text.model import ink_of

_ERRORS = 0.1  # for each pixel of ink that is in its place
_FADED = 0.8  # the correlation that is left of a line that fades or is dimmed
_STRIP = 0.4  # of a line's height
_THINNEST_STRIP = 4  # rows
_UNDERSCORE_ROWS, _UNDERSCORE_SHARE = 3, 0.3  # how far below a line, and how much of its width
_JUMP = 300  # A dragged window moves at most this far from one frame to the next.


def with_underscores(picture: Bytes, box: Rect) -> Rect:
    """Extends a line's box over underscores just below it, but not over a border or a next line."""
    pixels = picture[box.y : box.bottom + _UNDERSCORE_ROWS + 1, box.x : box.right]
    shares = (ink_of(pixels) > noise_limit(picture[box.slices]))[box.height :].mean(axis=1)
    if not shares.any() or shares[-1] or shares.max() > _UNDERSCORE_SHARE:
        return box
    return box._replace(height=box.height + int(np.flatnonzero(shares)[-1]) + 1)


class Template:
    """The pixels of a secret, as they were in a picture in which it could be read."""

    def __init__(self, pixels: Bytes) -> None:
        self.pixels, self.size = pixels.copy(), size_of(pixels)
        self._limit = noise_limit(pixels)
        self._is_ink = ink_of(pixels) > self._limit

    def is_like(self, other: "Template") -> bool:
        return are_alike(self.pixels, other.pixels, self._limit)

    def evidence(self, picture: Bytes, box: Rect) -> float:
        """Returns the share of its ink that shows in that box. It is 0 if no part is convincing."""
        if not (shown := box.overlap(size_of(picture).rect)):
            return 0.0
        part, pixels = shown.relative_to(box).slices, picture[shown.slices]
        is_wrong = cv2.absdiff(self.pixels[part], pixels) > self._limit
        is_right = self._is_ink[part] & ~is_wrong
        total = max(1, int(self._is_ink.sum()))
        if right := _in_place(is_right, is_wrong, self.size, total):
            return right / total
        is_enough = shown.height == box.height and shown.width >= min(box.width, 2 * box.height)
        return float(is_enough and _correlates(pixels, self.pixels[part]))

    def search(self, picture: Bytes, area: Rect, with_ends: bool = True) -> Iterator[Rect]:
        """Yields its box wherever its top, its bottom or one of its ends shows in the area."""
        (width, height), end = self.size, min(self.size.width, 2 * self.size.height)
        # A strip leaves the ends out, since they may be out of view too.
        pieces = [
            Rect(width // 4, top, width - width // 2, rows)
            for rows in (round(height * _STRIP), min(height, _THINNEST_STRIP))
            for top in (0, height - rows)
        ]
        ends = [Rect(0, 0, end, height), Rect(width - end, 0, end, height)]
        for piece in pieces + ends if with_ends else pieces:
            inside = area.overlap(size_of(picture).rect)
            if not inside or inside.width < piece.width or inside.height < piece.height:
                continue
            ink = self._is_ink[piece.slices].sum()
            if ink < (3 * height if piece in ends else height):  # It would match too much.
                continue
            wanted = self.pixels[piece.slices]
            errors = cv2.matchTemplate(picture[inside.slices], wanted, cv2.TM_SQDIFF)
            x, y = cv2.minMaxLoc(errors)[2]
            found = Rect(inside.x + x, inside.y + y, *piece.size)
            wrong = (cv2.absdiff(picture[found.slices], wanted) > self._limit).sum()
            if wrong <= _ERRORS * ink or _correlates(picture[found.slices], wanted):
                yield Rect(found.x - piece.x, found.y - piece.y, width, height)


def _correlates(one: Bytes, other: Bytes) -> bool:
    """Returns whether they show the same letters, even if one is faded or its colour is blurred."""
    has_contrast = np.ptp(one) > 4 and np.ptp(other) > 4
    return bool(has_contrast and cv2.matchTemplate(one, other, cv2.TM_CCOEFF_NORMED) > _FADED)


def _in_place(
    is_right: NDArray[np.bool], is_wrong: NDArray[np.bool], size: Size, total: int
) -> int:
    """Returns the ink that is in its place, if it is a part that typing or an edge would leave.

    Such a part is some rows from the top or the bottom, some columns from either end, or a few
    letters anywhere.
    """
    counts = np.stack([is_right, is_wrong]).astype(np.int32)
    letters = min(3 * size.height, counts.shape[2])
    best = 0
    for rows in (counts, counts[:, ::-1]):
        sums = np.pad(rows.cumsum(axis=1).cumsum(axis=2), ((0, 0), (0, 0), (1, 0)))
        shortest = max(2, size.height // 4)
        from_left, from_right = sums[:, -1, shortest:], sums[:, -1, -1:] - sums[:, -1, :-shortest]
        anywhere = sums[:, :, letters:] - sums[:, :, :-letters]
        for (right, wrong), least in (
            (sums[:, :, -1], 1),
            (from_left, 3),
            (from_right, 3),
            (anywhere, 0.5 * total * letters / size.width),
        ):
            best = max(best, right[(right >= least) & (wrong <= _ERRORS * right)].max(initial=0))
    return int(best)


class Follower(NamedTuple):
    """Keeps a box on a secret from one picture to the next, forwards or backwards in time."""

    template: Template
    box: Rect
    shift: tuple[int, int] = 0, 0  # its last move

    def step(self, picture: Bytes, shifts: Iterable[tuple[int, int]]) -> list["Follower"]:
        """Finds it in the next picture, in which other lines have moved by `shifts`.

        The list is empty once nothing of it is left. It has two entries if the secret has moved,
        but the program has not yet painted over its old place.
        """
        template, box, _ = self
        boxes = [box.moved(*shift) for shift in dict.fromkeys([(0, 0), *shifts, self.shift])]
        evidence = {one: template.evidence(picture, one) for one in boxes}
        if max(evidence.values()) < _STRIP:
            found = template.search(picture, box.grown(_JUMP))
            evidence |= {one: template.evidence(picture, one) for one in found}
        places = dict.fromkeys([max(evidence, key=evidence.__getitem__), box])
        return [
            Follower(template, one, one.relative_to(box)[:2]) for one in places if evidence[one]
        ]
