"""Logs, and the warnings that a status shows."""

import contextlib
import logging
import sys
import threading
from collections.abc import Iterator
from contextvars import ContextVar
from enum import Enum, auto

log = logging.getLogger("recorder")
_DETAILED = logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s")
_MAX_CAPTURED = 1000
_captured: ContextVar["Captured | None"] = ContextVar("captured", default=None)


class _Stderr(logging.Handler):
    """Writes to whatever `sys.stderr` is now, and does not mind a terminal that has gone."""

    def emit(self, record: logging.LogRecord) -> None:
        with contextlib.suppress(OSError, ValueError):
            print(self.format(record), file=sys.stderr, flush=True)


_stderr = _Stderr()


def log_to_stderr(level: int) -> None:
    """Logs to stderr: in detail, or at WARNING in the form of a command's other messages."""
    brief = logging.Formatter("recorder: %(message)s")
    _stderr.setFormatter(brief if level >= logging.WARNING else _DETAILED)
    log.addHandler(_stderr)
    log.setLevel(level)


def be_verbose_if(is_wanted: bool) -> None:
    if is_wanted:
        log_to_stderr(logging.DEBUG)


def is_verbose() -> bool:
    return log.isEnabledFor(logging.DEBUG) or _captured.get() is not None


def log_uncaught_exceptions() -> None:
    """Logs what threads, finalizers and C callbacks raise. It is only for our own processes."""

    def report(where: object, error: BaseException | None) -> None:
        log.error("uncaught exception in %s", where, exc_info=error)

    threading.excepthook = lambda it: report(it.thread and it.thread.name, it.exc_value)
    sys.unraisablehook = lambda it: report(it.object, it.exc_value)


class Captured(logging.Handler):
    """Collects what is logged in one context, and in the copies that are made of it."""

    def __init__(self) -> None:
        super().__init__()
        self.lines: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        if _captured.get() is self and len(self.lines) < _MAX_CAPTURED:
            self.lines.append(_DETAILED.format(record))


@contextlib.contextmanager
def capturing() -> Iterator[list[str]]:
    token = _captured.set(handler := Captured())
    log.addHandler(handler)
    try:
        yield handler.lines
    finally:
        log.removeHandler(handler)
        _captured.reset(token)


class WarningKind(Enum):
    """How serious a warning is."""

    NOTE = auto()  # The recording works, though perhaps not as it was asked to.
    PROBLEM = auto()  # Footage is missing or at risk, so `recorder check` fails.


class Warnings:
    """Collects what users should know about a recording, such as a fallback.

    A warning is logged when it is first added, and stays in the status until it is removed. Any
    thread may use this.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._current: dict[str, WarningKind] = {}
        self._logged: set[str] = set()

    def add(self, warning: str, kind: WarningKind = WarningKind.NOTE) -> None:
        with self._lock:
            if warning in self._current:
                return
            self._current[warning] = kind
            level = logging.DEBUG if warning in self._logged else logging.WARNING
            self._logged.add(warning)
        log.log(level, "%s", warning)

    def remove(self, warning: str) -> None:
        with self._lock:
            self._current.pop(warning, None)

    def current(self, kind: WarningKind | None = None) -> list[str]:
        with self._lock:
            return [warning for warning, its in self._current.items() if kind in (None, its)]
