"""Record the screen from Python. Names load on first use, so that a hotkey answers at once."""

import importlib
from typing import TYPE_CHECKING

from recorder.errors import (
    CaptureError,
    DeadlineError,
    NoDaemonError,
    OutputError,
    OutputExistsError,
    RecorderError,
    StateError,
    UsageError,
)
from recorder.version import __version__

if TYPE_CHECKING:
    from recorder.api.foreground import Recording, record
    from recorder.control.client import Client
    from recorder.results import RecordingStatus, Status

__all__ = [
    "CaptureError",
    "Client",
    "DeadlineError",
    "NoDaemonError",
    "OutputError",
    "OutputExistsError",
    "RecorderError",
    "Recording",
    "RecordingStatus",
    "StateError",
    "Status",
    "UsageError",
    "__version__",
    "record",
]
_HOMES = {
    "Client": "control.client",
    "Recording": "api.foreground",
    "RecordingStatus": "results",
    "Status": "results",
    "record": "api.foreground",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'recorder' has no attribute {name!r}")
        return getattr(importlib.import_module(f"recorder.{_HOMES[name]}"), name)
