"""Logs, and the warnings that a status shows."""

import logging
import threading

log = logging.getLogger("recorder")


class Warnings:
    """What users should know about a recording, such as a fallback. Any thread may use it.

    Each is logged when it is added, and stays in the status until it is removed.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._current: list[str] = []

    def add(self, warning: str) -> None:
        with self._lock:
            if warning in self._current:
                return
            self._current.append(warning)
        log.warning("%s", warning)

    def remove(self, warning: str) -> None:
        with self._lock:
            self._current = [other for other in self._current if other != warning]

    def current(self) -> list[str]:
        with self._lock:
            return list(self._current)
