"""Picks out the lines that read like a secret, or like a part of one."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from recorder.media.geometry import Rect
from recorder.text.line import Line, follows
from recorder.text.secrets import LEAST_CUT_OFF, Part, Secret


class Seed(NamedTuple):
    """A part of a line that is to be covered, and the pictures that show it."""

    line: Line
    part: Part
    frames: range

    def box_at(self, time: float) -> Rect:
        return self.line.box_at(time, self.part.first, self.part.last)

    def full_box_at(self, time: float) -> Rect:
        """Also takes in where the rest of the secret would be, in case that was only misread."""
        box, count = self.box_at(time), self.part.last - self.part.first
        if count < LEAST_CUT_OFF:
            return box
        before, after = (round(1.1 * missing * box.width / count) for missing in self.part.missing)
        return Rect(box.x - before, box.y, before + box.width + after, box.height)

    def ink_box_at(self, time: float) -> Rect:
        """Returns as much of the full box as lies on the line."""
        return self.full_box_at(time).overlap(self.line.box_at(time)) or self.box_at(time)


def find_seeds(secret: Secret, lines: list[Line], times: Sequence[float]) -> list[Seed]:
    """Returns a secret's seeds. `times` are those of the pictures in which the lines were read."""

    def seeds_in(line: Line, parts: list[Part]) -> Iterator[Seed]:
        found = (Seed(line, part, line.frames(times, part.first, part.last)) for part in parts)
        return (seed for seed in found if seed.frames)

    for text in dict.fromkeys(line.text for line in lines):
        secret.learn(text)
    seeds: list[Seed] = []
    scraps: list[Seed] = []
    for line in lines:
        if found := list(seeds_in(line, secret.parts(line.text))):
            seeds += found
        else:
            scraps += seeds_in(line, secret.parts(line.text, least=1))
    # Even one character counts next to a seed: as it is typed, or on the line that it wraps onto.
    for seed in seeds:  # The list grows meanwhile.
        is_near = [_are_neighbours(seed, scrap, times) for scrap in scraps]
        seeds += itertools.compress(scraps, is_near)
        scraps = [scrap for scrap, is_taken in zip(scraps, is_near, strict=True) if not is_taken]
    if secret.query.pattern:
        seeds += [one for seed in seeds for one in _sequels(secret, seed, lines, times)]
    return seeds


def _line_follows(line: Line, other: Line, time: float) -> bool:
    return follows(line.box_at(time), other.box_at(time))


def _are_neighbours(seed: Seed, scrap: Seed, times: Sequence[float]) -> bool:
    start = max(seed.frames.start, scrap.frames.start)
    stop = min(seed.frames.stop, scrap.frames.stop)
    if start > stop:
        return False
    box, other = (one.box_at(times[min(start, one.frames[-1])]) for one in (seed, scrap))
    if shared := box.overlap(other):
        return 2 * shared.height > box.height
    if start == stop or seed.part.share >= 1:
        return False
    return any(
        first.part.last == len(first.line.text)
        and second.part.first == 0
        and _line_follows(first.line, second.line, times[start])
        for first, second in ((seed, scrap), (scrap, seed))
    )


def _sequels(
    secret: Secret, seed: Seed, lines: list[Line], times: Sequence[float]
) -> Iterator[Seed]:
    """Yields where a pattern's match may go on in the next line."""
    if seed.part.last < len(seed.line.text):
        return
    for line in lines:
        frames = line.frames(times)
        start = max(frames.start, seed.frames.start)
        is_shown_too = start < min(frames.stop, seed.frames.stop)
        if is_shown_too and _line_follows(seed.line, line, times[start]):
            length = secret.reach_into(seed.line.text[seed.part.first :], line.text)
            yield from [Seed(line, Part(0, length, 0), frames)] if length else []
