"""Finds a phrase or a pattern in lines that have been read, forgiving what readers get wrong."""

import bisect
import itertools
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from recorder.config.parsers import PATTERN_PREFIX, PHRASE_PREFIX
from recorder.media.geometry import Rect, bounds
from recorder.text.line import Line, follows

LOOK_ALIKES = (
    "1lI|",
    "0Oo",
    "5S",
    "8B",
    "2Z",
    "ßβ",
    "ー一-",
    "カ力",
    "ロ口",
    "エ工",
    "タ夕",
    "ト卜",
)
# Readers drop and confuse these, so they count only between two digits.
LIGHT_PUNCTUATION = ".,:;'\"`´‘’‚“”„«»-–—_·、。"  # noqa: RUF001
# In an ordinary word, only the case around it shows that I was read for l, or l for I.
_IN_WORDS = {"l": "[lL1|]|(?<![A-Z])I", "i": "[iI1|]|(?<![a-zA-Z])l|(?<=[A-Z]{2})l"}
_GAP = r"(?:[^\w\n]|_){0,5}?"
_MINUS = "[-\N{MINUS SIGN}\N{EN DASH}]"
_INSIDE_NUMBER = re.compile(r"(?<=\d)[.,]\d|(?<=\d[.,])\d")  # as in 12.50 or 1,412


class _Unaccented(dict[int, str]):
    """A table for `str.translate`. Each character stays one, so positions are kept."""

    def __missing__(self, code: int) -> str:
        base, *marks = list(unicodedata.normalize("NFKD", chr(code)))
        self[code] = base if all(map(unicodedata.combining, marks)) else chr(code)
        return self[code]


_UNACCENTED = _Unaccented()


def unaccented(text: str) -> str:
    return text if text.isascii() else text.translate(_UNACCENTED)


class Hit(NamedTuple):
    """One stay of the text on screen."""

    start: float
    end: float
    box: Rect
    last_box: Rect  # where it had moved to by its end
    text: str  # the whole line


class _Piece(NamedTuple):
    line: Line
    first: int
    last: int


def _character_pattern(character: str, word: str) -> str:
    is_ordinary = word.isalpha() and (word[1:].islower() or word.isupper())
    if is_ordinary and character.lower() in _IN_WORDS:
        return _IN_WORDS[character.lower()]
    cases = {case for case in (character, character.lower(), character.upper()) if len(case) == 1}
    alike = cases.union(*(group for group in LOOK_ALIKES if cases & set(group)))
    spelled = {"ß": "|ss|SS", "m": "|rn"}.get(character, "")
    return f"[{re.escape(''.join(sorted(alike)))}]{spelled}"


def _steps(phrase: str) -> list[tuple[str, str]]:
    """Returns a pattern for each character that counts, after one for what may come before it."""
    steps, before = [], ""
    for word in re.findall(r"[^\W_]+|.", phrase):
        for character in word:
            if character.isspace() or character in LIGHT_PUNCTUATION:
                before += character
                continue
            gap = _GAP
            if character.isdigit() and re.fullmatch(r"\d\S?", before):  # 1.5 is not 15.
                gap = r" ?[^\w\s] ?" if before[1:] else " ?"
            elif character.isdigit():  # -5 is not 5.
                gap += f"(?<={_MINUS})" if before.endswith(" -") else f"(?<! {_MINUS})"
            steps.append((gap, _character_pattern(character, word)))
            before = character
    return steps


def _is_inside_word(text: str, at: int) -> bool:
    before, after = text[max(0, at - 1) : at], text[at : at + 1]
    if _INSIDE_NUMBER.match(text, at):
        return True
    both = before + after
    return len(both) == 2 and (both.isdigit() or (both.isalpha() and _has_one_case(before, after)))


def _has_one_case(before: str, after: str) -> bool:
    """Scripts with no case, such as Japanese, have no spaces between their words either."""
    return (before.isupper() and after.isupper()) or (
        before != before.swapcase() and after.islower()
    )


class Query:
    """A phrase or a pattern, in the form that `parsers.sought_text` gives."""

    def __init__(self, text: str) -> None:
        self.pattern, self.phrase = None, ""
        if text.startswith(PATTERN_PREFIX):
            self.pattern = re.compile(text.removeprefix(PATTERN_PREFIX))
        else:
            self.phrase = unaccented(unicodedata.normalize("NFC", text.removeprefix(PHRASE_PREFIX)))
        self._steps = _steps(self.phrase)
        self._rest = cache(self._compile_rest)

    def _compile_rest(self, done: int) -> re.Pattern[str]:
        """Matches the phrase from step `done` on. It may break off at the end of a line."""
        (_, first), *rest = self._steps[done:]
        later = "".join(f"(?>{gap}({character})|{_GAP}$)" for gap, character in rest)
        return re.compile(f"({first}){later}", re.MULTILINE)

    def _ends_well(self, text: str, at: int) -> bool:
        """A number must end where the phrase does: Error 41 is not in Error 412."""
        if not self.phrase.rstrip()[-1].isdigit():
            return True
        if _INSIDE_NUMBER.match(text, at):
            return False
        following = text[at : at + 1]
        return not (following.isdigit() or (following.isalpha() and not text[at - 1].isdigit()))

    def hits(self, texts: Sequence[str], line_at: Callable[[int], Line]) -> Iterator[Hit]:
        """Searches the lines that have these texts. It asks only for the lines that it needs."""
        for pieces in self._pieces(texts, line_at):
            if hit := _hit(pieces):
                yield hit

    def _pieces(
        self, texts: Sequence[str], line_at: Callable[[int], Line]
    ) -> Iterator[list[_Piece]]:
        if self.pattern:
            for number, text in enumerate(texts):
                for found in self.pattern.finditer(text):
                    if found[0]:
                        yield [_Piece(line_at(number), *found.span())]
            return
        whole, line_at = unaccented("\n".join(texts)), cache(line_at)
        offsets = [0, *itertools.accumulate(len(text) + 1 for text in texts)]

        def piece(found: re.Match[str]) -> _Piece:
            number, end = bisect.bisect(offsets, found.start()) - 1, found.end(found.lastindex or 0)
            return _Piece(line_at(number), found.start() - offsets[number], end - offsets[number])

        @cache
        def sequels(done: int) -> list[re.Match[str]]:
            """Returns the lines that begin with the rest of the phrase."""
            return [*filter(None, (self._rest(done).match(whole, at) for at in offsets[:-1]))]

        def completed(
            before: list[_Piece], done: int, found: re.Match[str]
        ) -> Iterator[list[_Piece]]:
            done += found.lastindex or 0
            if done == len(self._steps):
                if self._ends_well(whole, found.end()):
                    yield [*before, piece(found)]
                return
            for sequel in sequels(done):
                if _goes_on(pieces := [*before, piece(found)], piece(sequel)):
                    yield from completed(pieces, done, sequel)

        position = 0
        while beginning := self._rest(0).search(whole, position):
            position = beginning.start() + 1
            if not _is_inside_word(whole, beginning.start()):
                yield from completed([], 0, beginning)


def _goes_on(pieces: list[_Piece], sequel: _Piece) -> bool:
    (start, end), (later_start, later_end) = (
        one.line.times(*one[1:]) for one in (pieces[-1], sequel)
    )
    time = max(start, later_start)
    boxes = (one.line.box_at(time) for one in (pieces[-1], sequel))
    return time < min(end, later_end) and follows(*boxes)


def _hit(pieces: list[_Piece]) -> Hit | None:
    starts, ends = zip(*(line.times(first, last) for line, first, last in pieces), strict=True)
    if (start := max(starts)) >= (end := min(ends)):
        return None
    first_box, last_box = (
        bounds(line.box_at(time, first, last) for line, first, last in pieces)
        for time in (start, end)
    )
    return Hit(start, end, first_box, last_box, " ".join(one.line.text for one in pieces))
