"""Finds the best clip that is no larger than a size, by trying."""

from collections.abc import Callable
from fractions import Fraction

from recorder.errors import UsageError
from recorder.footage.render import Budget, Rendered, Renderer
from recorder.outputs.base import SizeLimitReached

# Text survives a coarse quantiser better than scaling, so the size is the last thing to go.
_COARSE, _COARSEST = 40, 51
_STEPS = [(1, 30), (1, 20), (1, 15), (0.85, 15), (0.7, 15), (0.6, 12), (0.5, 10), (0.42, 10)]
_STEPS += [(0.35, 8), (0.28, 6), (0.2, 5), (0.14, 3), (0.1, 2)]
_AUDIO_SHARE, _LEAST_AUDIO, _USUAL_AUDIO = 0.3, 16_000, 160_000
_LOSSLESS = ("gif", "ffv1")

Progress = Callable[[str, float], None]


def _ladder(renderer: Renderer, size: int) -> list[Budget]:
    """From the best to the smallest."""
    allowed = _AUDIO_SHARE * 8 * size / renderer.duration / max(1, len(renderer.audio_titles))
    audio = max(_LEAST_AUDIO, round(allowed)) if allowed < _USUAL_AUDIO else None
    first = renderer.quantiser
    coarse = max(first, _COARSE)
    finer = [] if renderer.codec in _LOSSLESS else range(first, coarse + 1)
    ladder = [Budget(quantiser, audio_bit_rate=audio) for quantiser in finer]
    ladder += [Budget(coarse, scale, Fraction(fps), audio) for scale, fps in _STEPS]
    return [*ladder, ladder[-1]._replace(quantiser=_COARSEST)]


def fitted(renderer: Renderer, size: int, progress: Progress) -> Rendered:
    tries = 0

    def attempt(budget: Budget | None) -> Rendered | None:
        nonlocal tries
        tries += 1
        try:
            return renderer.render(budget, lambda done: progress(f"fitting, try {tries}", done))
        except SizeLimitReached:
            return None

    if best := attempt(None):
        return best
    ladder = _ladder(renderer, size)
    low, high = 0, len(ladder)  # The best that fits is in this range, or there is none.
    try:
        while low < high:
            if found := attempt(ladder[middle := (low + high) // 2]):
                if best:
                    best.file.close()
                best, high = found, middle
            else:
                low = middle + 1
    except BaseException:
        if best:
            best.file.close()
        raise
    if not best:
        raise UsageError(
            f"{renderer.duration:.1f} s do not fit in {size} bytes, even at the lowest quality: "
            "take a shorter stretch, or add --skip-idle"
        )
    return best
