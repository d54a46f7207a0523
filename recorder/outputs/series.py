"""The files that one recording has written to a folder, over all its runs, and their retention."""

import calendar
import contextlib
import math
import os
import re
import time
from collections import deque
from pathlib import Path

import msgspec

from recorder.config.paths import index_path
from recorder.errors import OutputError
from recorder.outputs.index import remove_index
from recorder.outputs.storage import Lock, make_folders, replace_whole, writing

# The names are in UTC, so that they still sort when summer time ends.
_STAMP = "%Y-%m-%d_%H-%M-%SZ"


class _Ledger(msgspec.Struct):
    version: int
    files: list[str]  # oldest first


def _size(path: str) -> int:
    try:
        return os.path.getsize(path)
    except OSError:
        return 0


class Series:
    """Only a file that the ledger lists is ever deleted, whatever else has a name like ours."""

    def __init__(
        self, folder: str, name: str, keep_size: int | None, keep_for: float | None
    ) -> None:
        self._folder = folder
        # What means the same in a path and in a URL, since a playlist may be read as either.
        self._prefix = re.sub(r"[^\w-]", lambda odd: f"~{ord(odd[0]):02x}", name)
        self._keep_size, self._keep_for = keep_size or math.inf, keep_for or math.inf
        self._ledger = os.path.join(folder, f".{self._prefix}.series")
        with writing(folder):
            make_folders(folder)
            busy = f"another recording writes the series {name!r} in {folder}: give this a --name"
            self._claim = Lock(self._ledger + ".lock", busy)
        try:
            self._measure(self._read_ledger())
        except BaseException:
            self._claim.release()
            raise
        self._open: list[str] = []
        self._last_stamp = 0
        with contextlib.suppress(IndexError, ValueError):
            stamp = self._closed[-1][0].removeprefix(f"{self._prefix}-").partition("Z")[0] + "Z"
            self._last_stamp = calendar.timegm(time.strptime(stamp, _STAMP))

    def _measure(self, names: list[str]) -> None:
        self._closed = deque((name, self._bytes_of(name)) for name in names)
        self._closed_bytes = sum(size for _, size in self._closed)

    def _read_ledger(self) -> list[str]:
        try:
            ledger = msgspec.json.decode(Path(self._ledger).read_bytes(), type=_Ledger)
        except FileNotFoundError:
            return []
        except (OSError, msgspec.DecodeError) as error:
            raise OutputError(
                f"cannot read {self._ledger} ({error}); without it, older files are never deleted"
            ) from None
        return [name for name in ledger.files if "/" not in name and os.path.exists(self._at(name))]

    def _at(self, name: str) -> str:
        return os.path.join(self._folder, name)

    def _bytes_of(self, name: str) -> int:
        return _size(self._at(name)) + _size(index_path(self._at(name)))

    def next_path(self, extension: str) -> str:
        """Returns a name that sorts after all earlier ones, even if the clock has gone back."""
        self._last_stamp = max(int(time.time()), self._last_stamp + 1)
        stamp = time.strftime(_STAMP, time.gmtime(self._last_stamp))
        return self._at(f"{self._prefix}-{stamp}.{extension}")

    def opened(self, path: str) -> None:
        self._open.append(os.path.basename(path))
        names = [name for name, _ in self._closed] + self._open
        replace_whole(self._ledger, msgspec.json.encode(_Ledger(1, names)), 0o600)

    def closed(self, path: str) -> None:
        self._open.remove(name := os.path.basename(path))
        self._closed.append((name, size := self._bytes_of(name)))
        self._closed_bytes += size

    def over_size(self, open_bytes: int) -> bool:
        return bool(self._closed) and self._closed_bytes + open_bytes > self._keep_size

    def _too_old(self) -> bool:
        try:
            return time.time() - os.path.getmtime(self._at(self._closed[0][0])) > self._keep_for
        except FileNotFoundError:
            return True

    def prune(self, open_bytes: int) -> list[str]:
        """Delete the oldest until the rest fits. The newest file always stays."""
        if self.over_size(open_bytes):  # The user may have moved some files away.
            self._measure([name for name, _ in self._closed])
        gone = []
        with writing(self._folder):
            must_stay = 0 if self._open else 1
            while len(self._closed) > must_stay and (self.over_size(open_bytes) or self._too_old()):
                name, size = self._closed.popleft()
                self._closed_bytes -= size
                gone.append(self._delete(name))
        return gone

    def discard(self, paths: list[str]) -> None:
        for path in paths:
            self._delete(os.path.basename(path))

    def _delete(self, name: str) -> str:
        Path(path := self._at(name)).unlink(missing_ok=True)
        remove_index(path)
        return path

    def close(self) -> None:
        self._claim.release()
