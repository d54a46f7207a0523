"""Every error that users see. Each is also the built-in exception that fits it."""

from typing import ClassVar

_BY_KIND: dict[str, type["RecorderError"]] = {}


class RecorderError(Exception):
    """The base of all our errors. The message names the cause and, where it can, the remedy."""

    kind: ClassVar[str] = "failed"
    code: ClassVar[int] = -32000
    exit_status: ClassVar[int] = 1

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):  # Any other subclass reaches another process as its parent.
            _BY_KIND[cls.kind] = cls


class UsageError(RecorderError, ValueError):
    """An option, a setting or a parameter is wrong."""

    kind, code, exit_status = "usage", -32602, 2


class StateError(RecorderError, RuntimeError):
    """The request does not fit what is running now."""

    kind, code = "state", -32001


class CaptureError(RecorderError, RuntimeError):
    """The display, the audio server or OpenGL cannot give what was asked for."""

    kind, code = "capture", -32002


class CancelledError(CaptureError):
    """The user was asked what to record, and cancelled. Nothing has gone wrong."""

    kind, code, exit_status = "cancelled", -32007, 130


class OutputError(RecorderError, OSError):
    """The recording cannot be encoded or written."""

    kind, code = "output", -32003


class OutputExistsError(OutputError, FileExistsError):
    """The file is there already, and replacing it was not asked for."""

    kind, code = "exists", -32004


class DeadlineError(RecorderError, TimeoutError):
    """The request's time ran out."""

    kind, code = "deadline", -32005


class NoDaemonError(RecorderError, ConnectionError):
    """No daemon answers."""

    kind, code, exit_status = "no_daemon", -32006, 3


def rebuild(kind: str, message: str) -> RecorderError:
    """Returns the error that another process has reported."""
    return _BY_KIND.get(kind, RecorderError)(message)


def explain(error: BaseException) -> RecorderError:
    """Returns `error` as users should see it. A foreign one is a bug, and logs its traceback."""
    if isinstance(error, RecorderError):
        return error
    import logging

    logging.getLogger("recorder").error("unexpected error", exc_info=error)
    return RecorderError(f"unexpected {type(error).__name__}: {error}")
