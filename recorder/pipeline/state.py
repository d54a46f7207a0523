"""A recording's state, and why it ended."""

import errno
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from recorder import events
from recorder.errors import CancelledError, RecorderError, explain
from recorder.media.packet import Tracks
from recorder.outputs.base import OutputContext, SizeLimitReached
from recorder.results import Reason, RecordingStatus, State
from recorder.sources.base import NoDisplay, SourceEnded
from recorder.system.liveness import Hung, Watchdog
from recorder.system.logs import WarningKind, Warnings

_NEXT_STATES = {
    State.STARTING: {State.RECORDING, State.STOPPING},
    State.RECORDING: {State.PAUSED, State.STOPPING},
    State.PAUSED: {State.RECORDING, State.STOPPING},
    State.STOPPING: {State.STOPPING},
}


class Phase(NamedTuple):
    """How far a recording has come."""

    state: State = State.STARTING
    waiting_for: str | None = None
    reason: Reason | None = None  # set once the recording has to end
    error: RecorderError | None = None
    discard: bool = False


def _reason(error: Exception) -> Reason:
    if isinstance(error, SourceEnded):
        return error.reason
    if isinstance(error, CancelledError):
        return Reason.REFUSED
    if isinstance(error, NoDisplay):
        return Reason.NO_DISPLAY
    if isinstance(error, Hung):
        return Reason.HUNG
    if getattr(error.__cause__, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return Reason.DISK_FULL
    return Reason.ERROR


class Lifecycle:
    """Keeps a recording's state. All its threads report here: events, warnings and failures."""

    def __init__(self, on_end: Callable[[], None], emit: events.Emit = lambda _: None) -> None:
        """`on_end` is called after each request to stop, and after each failure."""
        self.phase = Phase()  # It may be read without the lock.
        self.emit, self.warnings, self.watchdog = emit, Warnings(), Watchdog()
        self._on_end, self._lock = on_end, threading.Lock()

    def enter(self, state: State, event: events.Event | None = None) -> None:
        with self._lock:
            assert state in _NEXT_STATES[self.phase.state], (self.phase.state, state)
            self.phase = self.phase._replace(state=state, waiting_for=None)
        if event:
            self.emit(event)

    def wait_for(self, awaited: str | None) -> None:
        with self._lock:
            self.phase = self.phase._replace(waiting_for=awaited)
        if awaited:
            self.emit(events.Waiting(awaited))

    def stop(self, reason: Reason, discard: bool = False) -> None:
        """Asks the recording to end. The first reason stands."""
        with self._lock:
            if self.phase.reason is None:
                self.phase = self.phase._replace(reason=reason, discard=discard)
        self._on_end()

    def fail(self, cause: Exception) -> None:
        """Ends the recording. The first failure stands, and replaces the reason of a stop."""
        if isinstance(cause, SizeLimitReached):
            self.stop(Reason.MAX_SIZE)
        elif isinstance(cause, SourceEnded) and (self.phase.reason or not cause.fault):
            self.stop(cause.reason)
        elif self.phase.error is None:
            error = explain(cause)
            with self._lock:
                if self.phase.error is None:
                    self.phase = self.phase._replace(reason=_reason(cause), error=error)
            self._on_end()

    @contextmanager
    def ending_on_error(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.fail(error)

    def finish(self) -> None:
        with self._lock:
            state = State.FAILED if self.phase.error else State.STOPPED
            self.phase = self.phase._replace(state=state, waiting_for=None)

    def output_context(self, tracks: Tracks, replay_memory: int | None) -> OutputContext:
        return OutputContext(
            *(tracks, self.emit, self.warnings, self.watchdog, self.fail),
            has_failed=lambda: self.phase.error is not None,
            replay_memory=replay_memory,
        )

    def status(self, name: str) -> RecordingStatus:
        phase = self.phase
        return RecordingStatus(
            name=name,
            pid=os.getpid(),
            state=phase.state,
            waiting_for=phase.waiting_for,
            reason=phase.reason,
            error=str(phase.error) if phase.error else None,
            notes=self.warnings.current(),
            problems=self.warnings.current(WarningKind.PROBLEM),
        )
