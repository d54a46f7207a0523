"""Shows how far long work has come, on standard error."""

import sys
import time

_QUIET_SECONDS = 0.7
_BAR_WIDTH = 24
_ON_TERMINAL, _IN_LOG = 0.1, 5.0  # seconds between two lines


class ProgressLine:
    """A progress callback that redraws one line on a terminal, and writes seldom to a log."""

    def __init__(self) -> None:
        self._is_terminal = sys.stderr.isatty()
        self._next_at = time.monotonic() + _QUIET_SECONDS
        self._is_shown = False

    def __call__(self, stage: str, share: float) -> None:
        if (now := time.monotonic()) < self._next_at:
            return
        share = min(max(share, 0), 1)
        line = f"{stage}: {share:.0%}"
        bar = f"[{'#' * round(share * _BAR_WIDTH):{_BAR_WIDTH}}]"
        sys.stderr.write(f"\r{bar} {line}\x1b[K" if self._is_terminal else f"recorder: {line}\n")
        sys.stderr.flush()
        self._next_at = now + (_ON_TERMINAL if self._is_terminal else _IN_LOG)
        self._is_shown = self._is_terminal

    def close(self) -> None:
        if self._is_shown:
            sys.stderr.write("\r\x1b[K")
