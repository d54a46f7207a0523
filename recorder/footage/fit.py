"""Finds the best clip that is no larger than a given size, by rendering it several times."""

import bisect
import math
from collections.abc import Callable
from fractions import Fraction
from functools import partial

from recorder.config.formats import LOSSLESS_CODECS
from recorder.errors import UsageError
from recorder.footage.render import Budget, Rendered, Renderer
from recorder.outputs.base import SizeLimitReached

# Text survives a coarse quantiser better than scaling, so the size is the last thing to go.
_COARSE, _COARSEST = 40, 51
# Each step has a scale and a rate, and takes about a quarter less than the one before.
_STEPS = [(1, 30), (1, 20), (1, 15), (0.85, 15), (0.7, 15), (0.6, 15), (0.6, 12), (0.5, 12)]
_STEPS += [(0.5, 10), (0.42, 10), (0.35, 10), (0.35, 8), (0.28, 8), (0.28, 6), (0.24, 6)]
_STEPS += [(0.2, 6), (0.2, 4), (0.17, 4), (0.14, 4), (0.14, 3), (0.1, 3), (0.1, 2)]
_AUDIO_SHARE, _LEAST_AUDIO, _USUAL_AUDIO = 0.3, 16_000, 160_000
_FULL_ENOUGH, _MOST_AUDIO_TRIES = 0.95, 3

Progress = Callable[[str, float], None]


def _ladder(renderer: Renderer, size: int) -> list[Budget]:
    """Returns the budgets to try, from the best quality to the smallest file."""
    allowed = _AUDIO_SHARE * 8 * size / renderer.duration / max(1, len(renderer.audio_mixes))
    audio = None
    if renderer.audio_mixes and allowed < _USUAL_AUDIO:
        audio = max(_LEAST_AUDIO, round(allowed))
    first = renderer.quantiser
    coarse = max(first, _COARSE)
    finer = [] if renderer.codec in LOSSLESS_CODECS else range(first, coarse + 1)
    ladder = [Budget(quantiser, audio_bit_rate=audio) for quantiser in finer]
    ladder += [Budget(coarse, scale, Fraction(fps), audio) for scale, fps in _STEPS]
    return [*ladder, ladder[-1]._replace(quantiser=_COARSEST)]


class _Search:
    """Renders a clip with one budget after another, and keeps the best result so far."""

    def __init__(self, renderer: Renderer, progress: Progress) -> None:
        self.best: Rendered | None = None
        self._renderer, self._progress, self._tries = renderer, progress, 0

    def fits(self, budget: Budget | None, size: int) -> bool:
        self._tries += 1
        progress = partial(self._progress, f"fitting, try {self._tries}")
        try:
            found = self._renderer.render(budget, size, progress)
        except SizeLimitReached:
            return False
        self.discard()
        self.best = found
        return True

    def discard(self) -> None:
        if self.best:
            self.best.file.close()

    def find_best(self, size: int) -> None:
        """Finds the best picture that fits, and then gives the audio the room that is left."""
        if self.fits(None, size):
            return
        ladder = _ladder(self._renderer, size)
        budget = Budget(None, audio_bit_rate=ladder[0].audio_bit_rate)
        if not (budget.audio_bit_rate and self.fits(budget, size)):
            first_fit = bisect.bisect_left(ladder, True, key=lambda one: self.fits(one, size))
            if first_fit == len(ladder):
                return
            budget = ladder[first_fit]
        self._raise_audio(budget, size)

    def _raise_audio(self, budget: Budget, size: int) -> None:
        seconds = self._renderer.duration * len(self._renderer.audio_mixes)
        rate, too_much = budget.audio_bit_rate, math.inf
        for _ in range(_MOST_AUDIO_TRIES):
            assert self.best
            used = self.best.file.bytes
            if not rate or rate >= _USUAL_AUDIO or used >= _FULL_ENOUGH * size:
                return
            room = (1 + _FULL_ENOUGH) / 2 * size - used
            wanted = round(min(rate + 8 * room / seconds, (rate + too_much) / 2, _USUAL_AUDIO))
            if self.fits(budget._replace(audio_bit_rate=wanted), size):
                rate = wanted
            else:
                too_much = wanted


def fitted(renderer: Renderer, size: int, progress: Progress) -> Rendered:
    search = _Search(renderer, progress)
    try:
        search.find_best(size)
    except BaseException:
        search.discard()
        raise
    if not search.best:
        raise UsageError(
            f"{renderer.duration:.1f} s do not fit in {size} bytes, even at the lowest quality: "
            "use `recorder clip` with a shorter stretch, or with --skip-idle"
        )
    return search.best
