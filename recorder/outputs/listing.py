"""Lists the segments of a folder that are safe to upload. It needs no daemon."""

import contextlib
import os
import time

from recorder.errors import OutputError, UsageError
from recorder.outputs.series import LEDGER_SUFFIX, ledger_path, parse_name, prefix_of
from recorder.outputs.storage import is_being_written

_FRESH = 1.0  # A file that is being written changes more often than this, except in a pause.


def _is_closed(path: str) -> bool:
    with contextlib.suppress(FileNotFoundError):
        if os.path.exists(path) and not os.access(path, os.R_OK):
            raise OutputError(f"cannot tell whether {path} is closed: you may not read it")
        written = os.stat(path).st_mtime
        if is_being_written(path):
            return False
        # A new file is locked a moment after it appears, and some file systems have no locks.
        if abs(age := time.time() - written) < _FRESH:
            time.sleep(_FRESH - age)
        return os.stat(path).st_mtime == written and not is_being_written(path)
    return False


def closed_segments(folder: str, series: str | None = None) -> list[str]:
    """Returns the paths of the segments that are no longer written, oldest first."""
    try:
        names = os.listdir(folder)
    except OSError as error:
        raise OutputError(f"cannot read {folder}: {error.strerror}") from None
    segments = sorted(
        (parsed.stamp, os.path.join(folder, name))
        for name in names
        if not name.startswith(".")
        and (parsed := parse_name(name))
        and (not series or parsed.prefix == prefix_of(series))
    )
    # A series whose segments have all been moved away still has its ledger.
    ledgers = [name for name in names if name.endswith(LEDGER_SUFFIX)]
    if not (segments or (os.path.exists(ledger_path(folder, series)) if series else ledgers)):
        raise UsageError(
            f"{folder} holds no series of segments" + f" named {series!r}" * bool(series)
        )
    return [path for _, path in segments if _is_closed(path)]
