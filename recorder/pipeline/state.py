"""A recording's state, and why it ended."""

import errno
import threading
from typing import NamedTuple

from recorder.errors import CancelledError, RecorderError, explain
from recorder.outputs.base import SizeLimitReached
from recorder.results import Reason, State
from recorder.sources.base import NoDisplay, SourceEnded
from recorder.system.liveness import Hung

_NEXT_STATES = {
    State.STARTING: {State.RECORDING, State.STOPPING},
    State.RECORDING: {State.PAUSED, State.STOPPING},
    State.PAUSED: {State.RECORDING, State.STOPPING},
    State.STOPPING: {State.STOPPING},
}


class Phase(NamedTuple):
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
    """The state machine. Any thread may change it, and may read `phase` without a lock."""

    def __init__(self) -> None:
        self.phase = Phase()
        self._lock = threading.Lock()

    def enter(self, state: State) -> None:
        with self._lock:
            assert state in _NEXT_STATES[self.phase.state], (self.phase.state, state)
            self.phase = self.phase._replace(state=state, waiting_for=None)

    def wait_for(self, awaited: str | None) -> None:
        with self._lock:
            self.phase = self.phase._replace(waiting_for=awaited)

    def request_stop(self, reason: Reason, discard: bool = False) -> None:
        """The first reason stands."""
        with self._lock:
            if self.phase.reason is None:
                self.phase = self.phase._replace(reason=reason, discard=discard)

    def end_with(self, cause: Exception) -> None:
        """The first failure stands, and overrides the reason of a stop that it spoils."""
        if isinstance(cause, SizeLimitReached):
            self.request_stop(Reason.MAX_SIZE)
        elif isinstance(cause, SourceEnded) and (self.phase.reason or not cause.fault):
            self.request_stop(cause.reason)
        elif self.phase.error is None:
            error = explain(cause)
            with self._lock:
                if self.phase.error is None:
                    self.phase = self.phase._replace(reason=_reason(cause), error=error)

    def finish(self) -> None:
        with self._lock:
            state = State.FAILED if self.phase.error else State.STOPPED
            self.phase = self.phase._replace(state=state, waiting_for=None)
