"""What every source offers, and the choices that they all make the same way."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from recorder.errors import CaptureError, UsageError
from recorder.geometry import Rect
from recorder.sources.canvas import Canvas


class SourceEnded(CaptureError):
    """What was being recorded is gone."""

    def __init__(self, reason: str, message: str, *, fault: bool = True) -> None:
        super().__init__(message)
        self.reason = reason
        self.fault = fault


class Source(Protocol):
    """One thread owns a source. Only `interrupt` may be called from another."""

    canvas: Canvas
    description: str
    x_display: str | None  # where GLFW may make its contexts
    notes: list[str]  # each slower route that it takes
    layouts: int  # counts the changes of resolution or of monitors

    def fileno(self) -> int:
        """Readable when `poll` has news."""

    def poll(self, now: float) -> float:
        """When to poll again at the latest. A time up to `now` says that a capture is due."""

    def capture(self, now: float) -> None:
        """Bring the canvas up to date."""

    def interrupt(self) -> None:
        """Make a call that waits for a frozen server raise SourceEnded."""

    def close(self) -> None: ...


class Screen(NamedTuple):
    name: str
    rect: Rect
    primary: bool = False


def pick_monitor(monitors: Sequence[Screen], wanted: str) -> Screen:
    numbered = {str(number): monitor for number, monitor in enumerate(monitors, 1)}
    for found in (
        [monitor for monitor in monitors if monitor.name == wanted],
        [monitor for monitor in monitors if monitor.name.lower() == wanted.lower()],
        [numbered[wanted]] if wanted in numbered else [],
    ):
        if len(found) == 1:
            return found[0]
    choices = ", ".join(f"{number} ({monitor.name})" for number, monitor in numbered.items())
    raise UsageError(f"there is no monitor {wanted!r}; there are: {choices}")


def check_region(region: Rect, desktop: Rect) -> None:
    if not desktop.contains(region):
        raise UsageError(f"region {region} is not inside the desktop, which is {desktop}")
