"""Shows a person what is being recorded, and when it begins. None of it gets into the video.

The outline lies outside the picture. The countdown lies inside, so it goes just before the start.
"""

import contextlib
import logging
from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

from recorder.errors import RecorderError
from recorder.media.geometry import Rect, without
from recorder.sources.base import Monitor

COLOURS = _RED, _YELLOW, _DARK = 0xE02020, 0xF0B000, 0x202020
_GAP, _THICKNESS = 3, 3  # A scaled output smears edges, so the outline keeps its distance.
_DIGIT_WIDTH, _DIGIT_HEIGHT, _MARGIN = 48, 88, 16
# A digit is drawn as on a calculator. The strokes run clockwise from the top, and then the middle.
_STROKES = [
    *(Rect(0, 0, 48, 12), Rect(36, 0, 12, 50), Rect(36, 38, 12, 50), Rect(0, 76, 48, 12)),
    *(Rect(0, 38, 12, 50), Rect(0, 0, 12, 50), Rect(0, 38, 48, 12)),
]
_DIGITS = ("012345", "12", "01346", "01236", "1256", "02356", "023456", "012", "0123456", "012356")
log = logging.getLogger(__name__)


class Panel(NamedTuple):
    """A rectangle on the desktop in one colour, with smaller ones on it in another."""

    place: Rect
    colour: int
    strokes: tuple[Rect, ...] = ()  # from the panel's corner
    stroke_colour: int = _YELLOW


class Board(Protocol):
    """Shows panels above all windows. Clicks go through them."""

    def monitors(self) -> list[Monitor]: ...

    def show(self, panels: list[Panel]) -> None:
        """Shows these, and takes away all others."""

    def close(self) -> None: ...


def _number(number: int, area: Rect) -> Panel:
    digits, step = str(number), _DIGIT_WIDTH + _MARGIN
    width, height = _MARGIN + step * len(digits), _DIGIT_HEIGHT + 2 * _MARGIN
    x, y = area.x + (area.width - width) // 2, area.y + (area.height - height) // 2
    strokes = (
        _STROKES[int(stroke)].moved(_MARGIN + step * place, _MARGIN)
        for place, digit in enumerate(digits)
        for stroke in _DIGITS[int(digit)]
    )
    return Panel(Rect(x, y, width, height), _DARK, tuple(strokes))


class Guides:
    """Draws the outline and the countdown. Where the desktop allows no drawing, it does nothing."""

    def __init__(self) -> None:
        self._board: Board | None = None
        self._region: Rect | None = None
        self._area = Rect(0, 0, 0, 0)  # The countdown is in its middle.

    @contextlib.contextmanager
    def _drawing(self) -> Iterator[None]:
        try:
            yield
        except RecorderError as error:
            log.info("no outline or countdown is drawn: %s", error)
            self.close()

    def open(
        self, open_board: Callable[[], Board], region: Rect | None, monitor: str | None
    ) -> None:
        with self._drawing():
            self._board, self._region = (board := open_board()), region
            monitors = sorted(
                board.monitors(), key=lambda one: (one.name != monitor, not one.primary)
            )
            self._area = region or monitors[0].rect

    def show(self, is_recording: bool = False, count: int | None = None) -> None:
        """The outline is red while it records, and yellow before that and in a pause."""
        panels = [] if count is None else [_number(count, self._area)]
        if region := self._region:
            sides = without(region.grown(_GAP + _THICKNESS), [region.grown(_GAP)])
            panels += (Panel(side, _RED if is_recording else _YELLOW) for side in sides)
        with self._drawing():
            if self._board:
                self._board.show(panels)

    def close(self) -> None:
        board, self._board = self._board, None
        if board:
            board.close()
