"""Keeps one of the config file's recordings going for as long as the daemon runs."""

import logging
import threading
import time
from collections.abc import Callable

from msgspec.structs import replace

from recorder.errors import RecorderError
from recorder.process.recording import RecordingProcess
from recorder.results import RecordingStatus

_FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 60.0
_HEALTHY_SECONDS = 60.0
log = logging.getLogger("recorder")


class Keeper:
    def __init__(self, name: str, launch: Callable[[], RecordingProcess]) -> None:
        self.status = RecordingStatus(name=name, state="waiting")  # between two tries
        self.over = threading.Event()
        self._launch = launch
        self._thread = threading.Thread(target=self._run, name="keeper", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def _run(self) -> None:
        pause = _FIRST_PAUSE
        while not self.over.is_set():
            began = time.monotonic()
            try:
                recording = self._launch()
            except RecorderError as refusal:
                reason, error = "error", str(refusal)
            else:
                recording.ended.wait()
                reason, error = recording.last.reason or "error", recording.last.error or ""
                # Whoever stopped it, or said no to the desktop's dialog, is not asked again.
                if not error or recording.stopping or reason == "refused":
                    break
            if error != self.status.error:
                log.info("%s: will start again: %s", self.status.name, error)
            self.status = replace(self.status, reason=reason, error=error)
            if reason == "no_display" or time.monotonic() - began > _HEALTHY_SECONDS:
                pause = _FIRST_PAUSE
            self.over.wait(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)
        self.over.set()
