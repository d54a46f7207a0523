"""Finds what may be a secret, or a part of one. Unlike a search, it errs towards a match."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from rapidfuzz import fuzz
from rapidfuzz.distance import Levenshtein

from recorder.text.matching import LIGHT_PUNCTUATION, LOOK_ALIKES, Query, unaccented

_ONE_ERROR_IN = 5
LEAST_CUT_OFF = 6  # This much of it counts at an end of a line, where the rest may be out of view.
_LEAST_INSIDE = 10  # This much of it counts anywhere, as when the rest is replaced by dots.
_LONG, _ALIKE = 16, 0.7  # A secret this long counts if this share of it is there, in order.
_FOLD = str.maketrans({one: group[0] for group in LOOK_ALIKES for one in group.lower()})


class Part(NamedTuple):
    """text[first:last] may be the secret, or a part of it."""

    first: int
    last: int
    share: float  # of the secret
    missing: tuple[int, int] = 0, 0  # the secret's characters before it, and after it


def _folded(text: str) -> tuple[str, list[int]]:
    """Returns the characters that count, with look-alikes made equal, and the position of each."""
    plain = unaccented(text)
    kept = [n for n, one in enumerate(plain) if not (one.isspace() or one in LIGHT_PUNCTUATION)]
    return "".join(plain[n].lower()[0] for n in kept).translate(_FOLD), kept


class _Window(NamedTuple):
    first: int
    last: int
    errors: int
    offset: int  # where the secret would begin in the text


def _windows(secret: str, text: str, least: int) -> Iterator[_Window]:
    """Slides the secret along the text and past its ends, and yields where it fits."""
    for offset in range(least - len(secret), len(text) - least + 1):
        first, last = max(0, offset), min(len(text), offset + len(secret))
        allowed, wanted = (last - first) // _ONE_ERROR_IN, secret[first - offset : last - offset]
        is_from_the_middle = offset < 0 and offset + len(secret) > len(text)
        if last - first >= (LEAST_CUT_OFF if is_from_the_middle else least):
            errors = Levenshtein.distance(text[first:last], wanted, score_cutoff=allowed)
            if errors <= allowed:
                yield _Window(first, last, errors, offset)
    for first in range(len(text) - _LEAST_INSIDE + 1):
        if (at := secret.find(text[first : first + _LEAST_INSIDE])) >= 0:
            yield _Window(first, first + _LEAST_INSIDE, 0, first - at)
    # The model drops letters of faint text, and the rest then fits at no single offset.
    if len(secret) >= _LONG and len(text) >= _ALIKE * len(secret):
        padded = text.ljust(len(secret))
        if fit := fuzz.partial_ratio_alignment(secret, padded, score_cutoff=100 * _ALIKE):
            first, last = fit.dest_start, min(fit.dest_end, len(text))
            yield _Window(first, last, Levenshtein.distance(secret, text[first:last]), first)


class Secret:
    """One text to redact. A pattern stands for each text that it has been seen to match."""

    def __init__(self, text: str) -> None:
        self.query = Query(text)
        self._spellings = [] if self.query.pattern else [_folded(self.query.phrase)[0]]

    def _matches(self, text: str) -> list[Part]:
        if not (pattern := self.query.pattern):
            return []
        doubtful = re.compile(pattern.pattern, pattern.flags | re.IGNORECASE)
        # Readers take an underscore for a space.
        for reading in (text, text.replace(" ", "_", 1), text.replace(" ", "_")):
            if found := [Part(*one.span(), 1) for one in doubtful.finditer(reading) if one[0]]:
                return found
        return []

    def learn(self, text: str) -> None:
        """Notes what the pattern matches here, so that its parts are recognised elsewhere."""
        for first, last, *_ in self._matches(text):
            new = _folded(text[first:last])[0]
            if new and not any(new in known for known in self._spellings):
                self._spellings = [*(one for one in self._spellings if one not in new), new]

    def reach_into(self, match: str, next_line: str) -> int:
        """Returns how many characters of the next line a match of the pattern would take in."""
        found = self._matches(match + next_line)
        return max(0, found[0].last - len(match)) if found and not found[0].first else 0

    def parts(self, text: str, least: int = LEAST_CUT_OFF) -> list[Part]:
        """Returns what to cover. At an end of the text, `least` characters of it are enough."""
        parts, (folded, positions) = self._matches(text), _folded(text)
        for secret in self._spellings:
            windows = list(_windows(secret, folded, min(least, len(secret))))
            if least < _ONE_ERROR_IN:  # A caret may have been read as one more character.
                windows += _windows(secret, folded[:-1], least)
            best: list[_Window] = []
            for one in sorted(windows, key=lambda one: one.first - one.last + 2 * one.errors):
                # A window beside a better one is the same place again, with an error at each end.
                if not one.errors or all(one.last <= b.first or b.last <= one.first for b in best):
                    best.append(one)
            for first, last, errors, offset in best:
                start, end = positions[first], positions[last - 1] + 1
                if errors:  # The reader may have added characters, so the word's rest goes too.
                    start -= len(re.split(r"\s", text[max(0, start - errors) : start])[-1])
                    end += len(re.split(r"\s", text[end : end + errors])[0])
                missing = first - offset, offset + len(secret) - last
                parts.append(Part(start, end, (last - first) / len(secret), missing))
        return _merged(parts)


def _merged(parts: list[Part]) -> list[Part]:
    merged: list[Part] = []
    for part in sorted(parts):
        if merged and part.first <= merged[-1].last:
            both = merged.pop(), part
            first, last = (min(one.first for one in both), max(one.last for one in both))
            before = min(one.missing[0] for one in both if one.first == first)
            after = min(one.missing[1] for one in both if one.last == last)
            part = Part(first, last, max(one.share for one in both), (before, after))
        merged.append(part)
    return merged
