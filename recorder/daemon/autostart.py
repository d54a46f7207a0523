"""Keeps a recording that the config file names going, for as long as the daemon runs."""

import logging
import threading
import time
from collections.abc import Callable

from msgspec.structs import replace

from recorder.errors import RecorderError
from recorder.process.recording import RecordingProcess
from recorder.results import Reason, RecordingStatus, State

_FIRST_DELAY, _LONGEST_DELAY = 1.0, 60.0
_HEALTHY_SECONDS = 60.0
log = logging.getLogger(__name__)


def should_restart(recording: RecordingProcess) -> bool:
    """Only a fault is a cause. Whoever stopped it, or refused to share, is not asked again."""
    status = recording.status
    return bool(status.error) and not recording.stopping and status.reason != Reason.REFUSED


def restart_delay(last_delay: float, reason: Reason | None, ran_for: float) -> float:
    """It doubles while tries keep failing. Looking for a display is cheap, and needs no backoff."""
    if not last_delay or reason == Reason.NO_DISPLAY or ran_for > _HEALTHY_SECONDS:
        return _FIRST_DELAY
    return min(2 * last_delay, _LONGEST_DELAY)


class Autostart:
    def __init__(self, name: str, launch: Callable[[], RecordingProcess]) -> None:
        self.status = RecordingStatus(name=name, state=State.WAITING)  # between two tries
        self.cancelled = threading.Event()
        self._launch = launch
        self._thread = threading.Thread(target=self._run, name="autostart", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def _run(self) -> None:
        delay = 0.0
        while not self.cancelled.wait(delay):
            began = time.monotonic()
            try:
                recording = self._launch()
            except RecorderError as refusal:
                self._note_failure(Reason.ERROR, str(refusal))
            else:
                recording.ended.wait()
                if not should_restart(recording):
                    break
                self._note_failure(recording.status.reason, recording.status.error)
            delay = restart_delay(delay, self.status.reason, time.monotonic() - began)
        self.cancelled.set()

    def _note_failure(self, reason: Reason | None, error: str | None) -> None:
        if error != self.status.error:
            log.warning("%s will start again: %s", self.status.name, error)
        self.status = replace(self.status, reason=reason, error=error)
