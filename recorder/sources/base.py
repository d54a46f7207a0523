"""What every source offers, and the choices that they all make the same way."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from recorder.config.spec import SourceSpec
from recorder.errors import CaptureError, UsageError
from recorder.media.geometry import Rect, bounds
from recorder.results import Monitor, Reason, Sources
from recorder.sources.canvas import Canvas
from recorder.system.wakeup import Wakeup


class SourceEnded(CaptureError):
    """What was being recorded is gone."""

    def __init__(self, reason: Reason, message: str, *, fault: bool = True) -> None:
        super().__init__(message)
        self.reason = reason
        self.fault = fault


def display_lost(display: str) -> SourceEnded:
    return SourceEnded(Reason.DISPLAY_LOST, f"display {display} went away")


class NoDisplay(CaptureError):
    """Not yet, perhaps."""


class NoWindow(UsageError):
    """Not yet, perhaps."""


class Opening:
    """Lets a source that is slow to open say what it waits for, and be called off."""

    def __init__(self, on_wait: Callable[[str], None] = lambda _: None) -> None:
        self._on_wait = on_wait
        self._awaited: str | None = None
        self._wakeup = Wakeup()
        self._cancelled = False

    def announce(self, awaited: str) -> None:
        if awaited != self._awaited:
            self._awaited = awaited
            self._on_wait(awaited)

    def wait(self, timeout: float, descriptors: Sequence[int] = ()) -> list[int]:
        readable = self._wakeup.wait(timeout, descriptors)
        if self._cancelled:
            raise SourceEnded(Reason.STOP, "it was stopped before it could begin", fault=False)
        return readable

    def cancel(self) -> None:
        """From any thread."""
        self._cancelled = True
        self._wakeup.set()

    def close(self) -> None:
        self._wakeup.close()


class Source(Protocol):
    """One thread owns a source. Only `interrupt` may be called from another."""

    canvas: Canvas
    description: str
    x_display: str | None  # where GLFW may make its contexts
    notes: list[str]  # each slower route that it takes

    @property
    def layouts(self) -> int:
        """Counts the changes of resolution or of monitors."""

    def fileno(self) -> int:
        """Readable when `poll` has news."""

    def poll(self, now: float) -> float:
        """When to poll again at the latest. A time up to `now` says that a capture is due."""

    def capture(self, now: float, at_once: bool = False) -> None:
        """Bring the canvas up to date. `at_once`: also with what `poll` has not heard of yet."""

    def while_stalled(self, callback: Callable[[], None]) -> None:
        """Call that now and then during a long wait for the server, with the canvas whole."""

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


def listing(display: str, monitors: Sequence[Screen]) -> Sources:
    return Sources(
        display=display,
        size=str(bounds(monitor.rect for monitor in monitors).size),
        monitors=[
            Monitor(number, monitor.name, str(monitor.rect), monitor.primary)
            for number, monitor in enumerate(monitors, 1)
        ],
    )


def mask_notes(source: Source, spec: SourceSpec) -> list[str]:
    missed = len(source.canvas.masks) < len(spec.masks)
    return ["a mask lies outside the picture; masks have --region's coordinates"] * missed
