"""What every source offers, and the choices that they all make the same way."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from recorder import results
from recorder.errors import CaptureError, UsageError
from recorder.media.frame import Frame
from recorder.media.geometry import Rect, Size, bounds
from recorder.results import Reason, Sources
from recorder.system.wakeup import Wakeup


class SourceEnded(CaptureError):
    """What was being recorded is gone."""

    def __init__(self, reason: Reason, message: str, *, fault: bool = True) -> None:
        super().__init__(message)
        self.reason = reason
        self.fault = fault


def display_lost(display: str) -> SourceEnded:
    return SourceEnded(Reason.DISPLAY_LOST, f"display {display} went away")


def window_place_unknown(who: str) -> UsageError:
    return UsageError(
        f"a mask hides a part of the desktop, and {who} does not say where a window is: "
        "record a region, or lift the masks of the config and the environment with --no-mask"
    )


NOT_ANSWERING = "the display does not answer, so its last picture is held"


SUSPENDED = "the desktop has suspended the screen sharing, so nothing is recorded until it is back"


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
        """Any thread may call this."""
        self._cancelled = True
        self._wakeup.set()

    def close(self) -> None:
        self._wakeup.close()


class Source(Protocol):
    """Lends frames. One thread owns it, and none of its calls waits long for a display."""

    def fileno(self) -> int:
        """A descriptor that is readable when `poll` has news."""

    def poll(self, now: float) -> float:
        """Returns when to poll again at the latest. A time up to `now` asks for a capture."""

    def capture(self, now: float, timeout: float | None = None) -> Frame:
        """Returns the picture with the news that `poll` has heard of.

        With a `timeout`, it asks the display for the picture as it is now. A display that does not
        answer in time leaves the picture as it was.
        """


class ScreenSource(Source, Protocol):
    """A desktop, a part of one, or a window. It has its first picture once it is open."""

    description: str
    x_display: str | None  # where GLFW may make its contexts

    @property
    def size(self) -> Size: ...

    @property
    def masks(self) -> tuple[Rect, ...]:
        """The masks that lie in the picture, in its coordinates."""

    @property
    def layouts(self) -> int:
        """Counts the changes of resolution or of monitors."""

    def interrupt(self) -> None:
        """From any thread: makes a call that is blocked on a frozen display raise SourceEnded."""

    def close(self) -> None: ...


class Monitor(NamedTuple):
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
