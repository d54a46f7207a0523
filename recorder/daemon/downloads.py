"""Files that wait for a client to fetch them. They have no name, so nothing is left behind."""

import base64
import os
import secrets
import tempfile
import threading
from collections.abc import Callable
from typing import Any, BinaryIO

import msgspec

from recorder.config import paths
from recorder.errors import OutputError, StateError
from recorder.results import Download

CHUNK_BYTES = 1 << 20
_IDLE_SECONDS = 60.0
_MOST_WAITING = 64


def _scratch_folder() -> tempfile.TemporaryDirectory[str]:
    """Makes a folder inside the output folder, since other temporary folders may be in memory."""
    parent = paths.recordings_folder()
    try:
        parent.mkdir(parents=True, exist_ok=True)
        return tempfile.TemporaryDirectory(prefix=".download-", dir=parent)
    except OSError as error:
        raise OutputError(f"cannot write in {parent}: {error.strerror}") from None


class Downloads:
    """Keeps finished files open until their clients fetch them. Any thread may use it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._waiting: dict[str, tuple[BinaryIO, threading.Timer]] = {}

    def offer(self, name: str | None, make: Callable[[str], Any]) -> dict[str, Any]:
        """Has `make` write to an OUT of ours. Returns its result, with the files to fetch."""
        if len(self._waiting) >= _MOST_WAITING:
            raise StateError(
                f"{_MOST_WAITING} downloads are waiting already; try again in a minute"
            )
        with _scratch_folder() as folder:
            result = make(os.path.join(folder, os.path.basename(name or "")))
            files = filter(os.path.exists, (result.output, paths.index_path(result.output)))
            downloads = [self._keep(path) for path in files]
        notes = [note for note in result.notes if folder not in note]  # That folder has gone.
        fields = {"output": downloads[0].name, "files": downloads, "notes": notes}
        return msgspec.structs.asdict(result) | fields

    def _keep(self, path: str) -> Download:
        token = secrets.token_urlsafe()
        with self._lock:
            self._hold(token, open(path, "rb"))  # noqa: SIM115
        return Download(token, os.path.basename(path), os.path.getsize(path))

    def _hold(self, token: str, file: BinaryIO) -> None:
        timer = threading.Timer(_IDLE_SECONDS, self._drop, [token])
        timer.daemon = True
        timer.start()
        self._waiting[token] = file, timer

    def _drop(self, token: str) -> None:
        with self._lock:
            if waiting := self._waiting.pop(token, None):
                waiting[0].close()

    def fetch(self, token: str | None, offset: int) -> dict[str, str]:
        """Returns the chunk at `offset`. The last chunk ends the download."""
        with self._lock:
            if token is None or token not in self._waiting:
                raise StateError("there is no such download: it has finished or expired")
            file, timer = self._waiting.pop(token)
            timer.cancel()
            size = os.fstat(file.fileno()).st_size
            data = os.pread(file.fileno(), CHUNK_BYTES, min(offset, size))
            if offset + len(data) < size:
                self._hold(token, file)
            else:
                file.close()
        return {"data": base64.b64encode(data).decode()}
