"""The files that one recording has written to a folder, over all its runs, and their retention."""

import contextlib
import itertools
import os
import re
import time
from collections.abc import Container
from datetime import datetime
from typing import NamedTuple

import msgspec

from recorder.config.outputs import Retention
from recorder.config.paths import index_path, text_path
from recorder.errors import OutputError, OutputExistsError
from recorder.outputs.storage import (
    Hooks,
    Lock,
    make_folders,
    read_start,
    remove_index,
    remove_text,
    replace_whole,
    writing,
)
from recorder.system.logs import Warnings

LEDGER_SUFFIX = ".series"
_STAMP = "%Y-%m-%d_%H-%M-%SZ"  # The names are in UTC, so that they sort when summer time ends.
_MAX_LEDGER_BYTES = 1 << 28
_LOOK_INTERVAL = 0.5
_SECONDS_BETWEEN_MEASURES = 0.02  # for each file, which takes a thousandth of that to measure


class _Ledger(msgspec.Struct):
    version: int
    files: list[str]  # oldest first
    open: list[str] = []  # those of them that were being written


class SegmentName(NamedTuple):
    """What a segment's file name says."""

    prefix: str
    stamp: int  # the Unix time at which it began, unless the clock had gone back


def parse_name(name: str) -> SegmentName | None:
    found = re.fullmatch(r"(.+)-(\d{4}-\d\d-\d\d)_(\d\d)-(\d\d)-(\d\d)Z\.\w+", name)
    with contextlib.suppress(ValueError):
        if found:
            began = datetime.fromisoformat("{1}T{2}:{3}:{4}Z".format(*found.groups()))
            return SegmentName(found[1], int(began.timestamp()))
    return None


def prefix_of(series: str) -> str:
    """Escapes a series' name so that it reads the same as a path and as a playlist's URL."""
    return re.sub(r"[^\w-]", lambda odd: f"~{ord(odd[0]):02x}", series)


def series_of(prefix: str) -> str:
    return re.sub(r"~([0-9a-f]{2})", lambda code: chr(int(code[1], 16)), prefix)


def ledger_path(folder: str, series: str) -> str:
    return os.path.join(folder, f".{prefix_of(series)}{LEDGER_SUFFIX}")


def _size(path: str) -> int:
    try:
        return os.lstat(path).st_size
    except OSError:
        return 0


class Series:
    """Names the files of a series, lists them in a ledger, and deletes the old ones.

    It deletes only files that the ledger lists, whatever else has a name like ours. If it cannot
    read, write or delete one file, it warns and goes on.
    """

    def __init__(self, folder: str, name: str, retention: Retention, warnings: Warnings) -> None:
        self.folder = folder
        self.oldest: int | None = None  # when its first file began. Any thread may read this.
        self.spared: Container[str] = ()  # the names that retention must leave for now
        self._retention, self._warnings = retention, warnings
        self._prefix = prefix_of(name)
        ledger = ledger_path(folder, name)
        self._ledgers = ledger, f"{ledger}.copy"
        self._open: list[str] = []
        self._closed: dict[str, int] = {}  # each one's bytes, oldest first
        self.closed_bytes = 0  # Any thread may read this.
        self._undeletable: list[str] = []  # These do not count, or they would push the rest out.
        self._lock = self._take_lock(f"{ledger}.lock", name)
        stored = self._read_ledger()
        self._measure(stored.files)
        self.left_open = [name for name in stored.open if name in self._closed]  # by the last run
        newest = parse_name(next(reversed(self._closed), ""))
        self._last_stamp = newest.stamp if newest else 0

    def _take_lock(self, path: str, name: str) -> Lock | None:
        with writing(self.folder):
            make_folders(self.folder)
        busy = f"another recording writes the series {name!r} in {self.folder}: give this a --name"
        try:
            return Lock(path, busy)
        except OutputExistsError:
            raise
        except OSError as error:
            self._warnings.add(f"cannot lock {path}: {error.strerror}")
            return None

    def _read_ledger(self) -> _Ledger:
        for path in self._ledgers:
            try:
                found = msgspec.json.decode(read_start(path, _MAX_LEDGER_BYTES), type=_Ledger)
            except (OSError, ValueError, RecursionError) as error:
                if not os.path.lexists(path):  # A user who deletes the ledger keeps the files.
                    break
                self._warnings.add(f"{path} is damaged: {error}")
            else:
                found.files = [one for one in found.files if re.fullmatch(r"[^/\0.][^/\0]*", one)]
                return found
        return _Ledger(1, [])

    def write_ledger(self) -> None:
        files = [*self._undeletable, *self._closed, *self._open]
        content = msgspec.json.encode(_Ledger(1, files, self._open))
        failures = []
        for path in self._ledgers:
            try:
                replace_whole(path, content, 0o600, Hooks(self.make_room))
            except OutputError as error:
                failures.append(error)
        if len(failures) == len(self._ledgers):
            raise failures[0]
        for failure in failures:
            self._warnings.add(str(failure))

    def path(self, name: str) -> str:
        return os.path.join(self.folder, name)

    def _bytes_of(self, name: str) -> int:
        path = self.path(name)
        return _size(path) + _size(index_path(path)) + _size(text_path(path))

    def _is_taken(self, name: str) -> bool:
        return os.path.lexists(self.path(name)) or os.path.lexists(index_path(self.path(name)))

    def _measure(self, names: list[str]) -> None:
        self._closed = {
            name: self._bytes_of(name) for name in names if os.path.lexists(self.path(name))
        }
        self.closed_bytes = sum(self._closed.values())
        self._measured_at = self._looked_at = time.monotonic()
        for moved_away in set(names) - self._closed.keys():
            remove_text(self.path(moved_away))

    def open_next(self, extension: str, wall: float) -> str:
        """Returns a free name that sorts after all earlier ones, even if the clock has gone back.

        It is in the ledger before its file exists, so that a kill leaves nothing outside it.
        """
        while True:
            self._last_stamp = max(int(wall), self._last_stamp + 1)
            stamp = time.strftime(_STAMP, time.gmtime(self._last_stamp))
            if not self._is_taken(name := f"{self._prefix}-{stamp}.{extension}"):
                break
        self._open.append(name)
        self.write_ledger()
        self._find_oldest()
        return name

    def _find_oldest(self) -> None:
        kept = (name for name in self._closed if os.path.lexists(self.path(name)))
        oldest = next(filter(None, map(parse_name, itertools.chain(kept, self._open))), None)
        self.oldest = oldest.stamp if oldest else None

    def notice_changes(self) -> None:
        """Notices files that were moved away, or whose text was read. It is cheap to call often."""
        if (now := time.monotonic()) < self._looked_at + _LOOK_INTERVAL:
            return
        self._looked_at, oldest = now, next(iter(self._closed), None)
        is_due = now >= self._measured_at + len(self._closed) * _SECONDS_BETWEEN_MEASURES
        if oldest and (is_due or not os.path.lexists(self.path(oldest))):
            self._measure(list(self._closed))
            self._find_oldest()

    def mark_closed(self, name: str) -> None:
        self._open.remove(name)
        self._closed[name] = self._bytes_of(name)
        self.closed_bytes += self._closed[name]

    def is_over_size(self, open_bytes: int) -> bool:
        limit = self._retention.keep_size
        return bool(limit and self._closed and self.closed_bytes + open_bytes > limit)

    def _is_too_old(self, name: str) -> bool:
        if not self._retention.keep_for:
            return False
        try:
            return time.time() - os.lstat(self.path(name)).st_mtime > self._retention.keep_for
        except OSError:
            return True

    def prune(self, open_bytes: int) -> None:
        """Deletes what is too old, and the oldest until the rest fits. The newest always stays."""
        if self.is_over_size(open_bytes):  # The user may have moved some files away.
            self._measure(list(self._closed))
        names = list(self._closed)
        for name in names if self._open else names[:-1]:
            due = self.is_over_size(open_bytes) or self._is_too_old(name)
            if due and name not in self.spared:
                self.delete(name)

    def make_room(self) -> bool:
        """Deletes a file on a full disk, which only `keep_size` allows. Returns whether it did."""
        if not self._retention.keep_size:
            return False
        for name in [name for name in self._closed if name not in self.spared]:
            if self.delete(name):
                self._warnings.add(
                    "the disk is full, so old segments are deleted before keep_size is reached"
                )
                return True
        return False

    def delete(self, name: str) -> bool:
        self.closed_bytes -= self._closed.pop(name, 0)
        try:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(self.path(name))
        except OSError as error:
            self._undeletable.append(name)
            self._warnings.add(f"cannot delete {self.path(name)}: {error.strerror}")
            return False
        remove_index(self.path(name))
        remove_text(self.path(name))
        self._find_oldest()
        return True

    def close(self) -> None:
        if self._lock:
            self._lock.release()
