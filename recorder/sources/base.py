"""What every source offers, and the choices that they all make the same way."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from enum import Enum, auto
from typing import ClassVar, NamedTuple

from recorder import results
from recorder.config.spec import Route
from recorder.errors import CaptureError, UsageError
from recorder.media.frame import Frame, PixelsNeeded
from recorder.media.geometry import Rect, bounds
from recorder.results import Reason, Sources
from recorder.sources.canvas import Canvas
from recorder.system.logs import WarningKind, Warnings
from recorder.system.wakeup import Wakeup


class SourceEnded(CaptureError):
    """What was being recorded is gone."""

    def __init__(self, reason: Reason, message: str, *, fault: bool = True) -> None:
        super().__init__(message)
        self.reason = reason
        self.fault = fault


def display_lost(display: str) -> SourceEnded:
    return SourceEnded(Reason.DISPLAY_LOST, f"display {display} went away")


def window_closed() -> SourceEnded:
    return SourceEnded(Reason.WINDOW_CLOSED, "the window was closed", fault=False)


def window_place_unknown(who: str) -> UsageError:
    return UsageError(
        f"masks cannot be applied to this window, because {who} does not say where a window is. "
        "Record a region instead. Or turn the desktop's masks off with --no-mask, and give "
        "--mask in the window's own coordinates"
    )


class Condition(Enum):
    """Says whether a source's picture is what its display shows now."""

    LIVE = auto()
    FROZEN = auto()  # The display does not answer.
    CLOSED = auto()  # A screen share has just closed. It may be suspended, or it may be over.
    SUSPENDED = auto()  # The desktop has closed a screen share for a while, as at a lock.


WARNINGS = {
    Condition.FROZEN: "the display does not answer, so its last picture is held",
    Condition.SUSPENDED: "the desktop has suspended the screen sharing, so nothing is recorded "
    "until it is back",
}


class NoDisplay(CaptureError):
    """The display does not exist. It may appear later, so callers can retry."""


class NoWindow(UsageError):
    """The window does not exist, or is hidden. It may appear later, so callers can retry."""


class CancelToken:
    """Lets a source that is slow to open say what it waits for, and be cancelled."""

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
        """Returns the descriptors that are readable, or raises once it is cancelled."""
        readable = self._wakeup.wait(timeout, descriptors)
        self.check()
        return readable

    def check(self) -> None:
        if self._cancelled:
            raise SourceEnded(Reason.STOP, "it was stopped before it could begin", fault=False)

    def cancel(self) -> None:
        """Makes `wait` and `check` raise from now on. Any thread may call this."""
        self._cancelled = True
        self._wakeup.set()

    def close(self) -> None:
        self._wakeup.close()


class Source(ABC):
    """Gives frames. One thread owns it, and none of its calls waits long for a display."""

    def fileno(self) -> int:
        """Returns a descriptor that becomes readable when `poll` has news, or -1 for none."""
        return -1

    def poll(self, now: float) -> float:
        """Returns when to poll again at the latest. A time up to `now` asks for a capture."""
        return math.inf

    def refresh(self, now: float, timeout: float) -> None:  # noqa: B027
        """Asks the display for its picture as it is now, which the next capture then has.

        If the display does not answer in time, the picture stays as it was.
        """

    @abstractmethod
    def capture(self, now: float) -> Frame:
        """Returns the picture, with the news that `poll` or `refresh` has brought."""

    def move_to_memory(self, cause: PixelsNeeded) -> None:  # noqa: B027
        """Gives pixels from now on, if it gave textures."""


class ScreenSource(Source):
    """Gives a desktop, a part of one, or a window. It has its first picture once it is open."""

    GPU_ROUTE: ClassVar[Route]  # how its frames can stay on the GPU
    route = Route.MEMORY
    description: str
    protocol = "X11"
    x_display: str | None = None  # where GLFW may make its contexts
    condition = Condition.LIVE
    layout_changes = 0  # how often the resolution or the monitors have changed

    def __init__(self, warnings: Warnings) -> None:
        self._warnings = warnings
        self.picked_region: Rect | None = None  # on the desktop, if the user has just dragged one

    @property
    @abstractmethod
    def canvas(self) -> Canvas: ...

    @abstractmethod
    def move_to_gpu(self) -> None:
        """Gives textures of the current context from now on, if they pass a check.

        Otherwise it raises PixelsNeeded, and goes on as it was.
        """

    def move_to_memory(self, cause: PixelsNeeded) -> None:
        self._warnings.add(f"capturing through memory: {cause}")
        self.route = Route.MEMORY
        self._use_memory()

    @abstractmethod
    def _use_memory(self) -> None:
        """Makes a canvas in memory. It waits for a whole picture, since the last one is lost."""

    def _enter(self, condition: Condition) -> None:
        self._warnings.remove(WARNINGS.get(self.condition, ""))
        self.condition = condition
        if warning := WARNINGS.get(condition):
            # A frozen display fails `check` by its own field of the status.
            is_problem = condition is Condition.SUSPENDED
            self._warnings.add(warning, WarningKind.PROBLEM if is_problem else WarningKind.NOTE)

    def _set_frozen(self, is_frozen: bool) -> None:
        if self.condition is (Condition.LIVE if is_frozen else Condition.FROZEN):
            self._enter(Condition.FROZEN if is_frozen else Condition.LIVE)

    def still_matches_spec(self) -> bool:
        """Returns False if opening it again would choose another window or monitor."""
        return True

    def interrupt(self) -> None:
        """Makes a call that is blocked on a frozen display raise SourceEnded. For any thread."""

    @abstractmethod
    def close(self) -> None: ...


class Monitor(NamedTuple):
    """One monitor, and its place on the desktop."""

    name: str
    rect: Rect
    primary: bool = False


def pick_monitor(monitors: Sequence[Monitor], wanted: str) -> Monitor:
    numbered = {str(number): monitor for number, monitor in enumerate(monitors, 1)}
    for found in (
        [monitor for monitor in monitors if monitor.name == wanted],
        [monitor for monitor in monitors if monitor.name.lower() == wanted.lower()],
        [numbered[wanted]] if wanted in numbered else [],
        [monitor for monitor in monitors if monitor.primary and wanted.lower() == "primary"],
    ):
        if len(found) == 1:
            return found[0]
    choices = ", ".join(f"{number} ({monitor.name})" for number, monitor in numbered.items())
    raise UsageError(f"there is no monitor {wanted!r}; there are: {choices}")


def check_region(region: Rect, desktop: Rect) -> None:
    if not desktop.contains(region):
        raise UsageError(f"region {region} is not inside the desktop, which is {desktop}")


def listing(display: str, monitors: Sequence[Monitor]) -> Sources:
    return Sources(
        display=display,
        size=str(bounds(monitor.rect for monitor in monitors).size),
        monitors=[
            results.Monitor(number, monitor.name, str(monitor.rect), monitor.primary)
            for number, monitor in enumerate(monitors, 1)
        ],
    )
