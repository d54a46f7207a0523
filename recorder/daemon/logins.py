"""Keeps a recording that the config file names going, for as long as the daemon runs."""

import contextlib
import logging
import threading
import time
import zlib
from collections.abc import Callable

from msgspec.structs import replace

from recorder.config import paths
from recorder.errors import RecorderError, explain
from recorder.process.recording import RecordingProcess
from recorder.results import Reason, RecordingStatus, State

_FIRST_DELAY, _LONGEST_DELAY = 1.0, 60.0
_HEALTHY_SECONDS = 60.0
log = logging.getLogger(__name__)


def should_restart(recording: RecordingProcess) -> bool:
    """Returns True only after a fault. A user who stopped it or refused to share is left alone."""
    status = recording.status
    has_failed = bool(status.error) or status.reason == Reason.ERROR
    return has_failed and not recording.stopping and status.reason != Reason.REFUSED


def restart_delay(last_delay: float, reason: Reason | None, ran_for: float) -> float:
    """Returns a delay that doubles while tries fail, except for the cheap wait for a display."""
    if not last_delay or reason == Reason.NO_DISPLAY or ran_for > _HEALTHY_SECONDS:
        return _FIRST_DELAY
    return min(2 * last_delay, _LONGEST_DELAY)


class LoginRecording:
    """Launches one login recording on its own thread, and again after each failure."""

    def __init__(self, name: str, launch: Callable[[], RecordingProcess]) -> None:
        self.is_cancelled = False
        self._status = RecordingStatus(name=name, state=State.WAITING)
        self._launch = launch
        # A file, so that the pause outlasts the daemon too. Logging out removes it.
        self._pause_file = paths.runtime_folder() / f"paused-{zlib.crc32(name.encode()):08x}"
        self._paused = self._pause_file.exists()
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._run, name="login", daemon=True)

    def start(self) -> None:
        self._thread.start()

    @property
    def status(self) -> RecordingStatus:
        """The status to show between two tries."""
        return replace(self._status, state=State.PAUSED) if self._paused else self._status

    @property
    def is_wanted(self) -> bool:
        return not (self.is_cancelled or self._paused)

    @property
    def paused(self) -> bool:
        return self._paused

    @paused.setter
    def paused(self, paused: bool) -> None:
        with self._changed:
            self._paused = paused
            self._changed.notify()
            with contextlib.suppress(OSError):  # This daemon knows, and the pause must go ahead.
                if paused:
                    self._pause_file.touch()
                else:
                    self._pause_file.unlink(missing_ok=True)

    def cancel(self) -> RecordingStatus:
        with self._changed:
            self.is_cancelled = True
            self._changed.notify()
        return replace(self._status, state=State.STOPPED, reason=Reason.STOP, error=None)

    def _wait(self, seconds: float) -> bool:
        """Waits that long, and for the end of a pause. Returns whether to try again."""
        with self._changed:
            self._changed.wait_for(lambda: not self.is_wanted, seconds)
            self._changed.wait_for(lambda: self.is_cancelled or not self._paused)
            return not self.is_cancelled

    def _run(self) -> None:
        delay = idle = 0.0
        while self._wait(idle):
            began = time.monotonic()
            try:
                recording = self._launch()
            except (RecorderError, OSError) as refusal:
                if self.is_wanted:
                    self._note_failure(Reason.ERROR, str(explain(refusal)))
                    idle = delay = restart_delay(delay, Reason.ERROR, 0)
                continue
            recording.failed_or_ended.wait()
            idle = delay = restart_delay(delay, recording.status.reason, time.monotonic() - began)
            # If only its file has failed, its buffer or its stream runs on until the next try.
            if not recording.ended.wait(delay):
                recording.send_stop(Reason.ERROR)
                recording.ended.wait()
                idle = 0.0
            if not should_restart(recording):
                break
            self._note_failure(recording.status.reason, recording.status.error)
        self.cancel()

    def _note_failure(self, reason: Reason | None, error: str | None) -> None:
        if error != self._status.error:
            log.warning("%s will start again: %s", self._status.name, error)
        self._status = replace(self._status, reason=reason, error=error)
