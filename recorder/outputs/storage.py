"""A new file on disk: claimed without a race, never left half-made, synced in the background."""

import contextlib
import fcntl
import itertools
import os
import stat
import tempfile
import threading
from collections.abc import Iterator

from recorder.config.paths import index_path
from recorder.config.spec import Destination, IfExists
from recorder.errors import OutputError, OutputExistsError

SYNC_INTERVAL = 2.0


@contextlib.contextmanager
def writing(path: str) -> Iterator[None]:
    """Turn the system's errors into ours."""
    try:
        yield
    except OutputError:
        raise
    except OSError as error:
        raise OutputError(f"cannot write {path}: {error.strerror or error}") from error


def make_folders(folder: str) -> None:
    with contextlib.suppress(FileExistsError):  # If a file is in the way, the next open reports it.
        os.makedirs(folder, exist_ok=True)


def sync_folder(folder: str) -> None:
    # Some file systems cannot sync a folder, and some folders cannot be opened.
    with contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _refuse_unless_replaceable(path: str) -> None:
    if not stat.S_ISREG(os.stat(path).st_mode):
        raise OutputError(f"{path} is not an ordinary file")
    with open(path, "rb") as existing:
        try:
            fcntl.flock(existing, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            raise OutputExistsError(f"{path} is being recorded to right now") from None


class NewFile:
    """A file that is to be replaced stays whole until `publish` puts this one in its place."""

    def __init__(self, destination: Destination) -> None:
        self.path = destination.path
        self._replaces: str | None = None
        with writing(self.path):
            make_folders(os.path.dirname(self.path))
            self._descriptor = self._create(destination)
        # Either can fail on a foreign file system, which has no use for it.
        with contextlib.suppress(OSError):
            fcntl.flock(self._descriptor, fcntl.LOCK_EX)
        with contextlib.suppress(OSError):
            os.fchmod(self._descriptor, destination.mode)
        self._closing = threading.Event()
        self._syncer: threading.Thread | None = None
        self._sync_error: OSError | None = None

    def _create(self, destination: Destination) -> int:
        stem, extension = os.path.splitext(destination.path)
        for number in itertools.count(2):
            self._on_disk = self.path
            with contextlib.suppress(FileExistsError):
                if destination.if_exists == IfExists.NUMBER and os.path.lexists(
                    index_path(self.path)
                ):
                    raise FileExistsError
                return os.open(self.path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
            if destination.if_exists == IfExists.REFUSE:
                raise OutputExistsError(f"{self.path} exists: choose another name, or --overwrite")
            if destination.if_exists == IfExists.REPLACE:
                break
            self.path = f"{stem}_{number}{extension}"
        self._replaces = os.path.realpath(self.path)
        _refuse_unless_replaceable(self._replaces)
        descriptor, self._on_disk = tempfile.mkstemp(
            prefix=".recorder-", dir=os.path.dirname(self._replaces)
        )
        return descriptor

    def publish(self) -> None:
        if not self._replaces:
            return
        with writing(self.path):
            with contextlib.suppress(FileNotFoundError):
                _refuse_unless_replaceable(self._replaces)
            os.replace(self._on_disk, self._replaces)
        self._on_disk, self._replaces = self._replaces, None

    def write_at(self, offset: int, data: bytes | bytearray) -> None:
        with writing(self.path):
            if self._sync_error:
                raise self._sync_error
            rest = memoryview(data)
            while rest:
                rest = rest[os.pwrite(self._descriptor, rest, offset + len(data) - len(rest)) :]

    def truncate(self, length: int) -> None:
        with writing(self.path):
            os.ftruncate(self._descriptor, length)

    def sync(self) -> None:
        with writing(self.path):
            os.fdatasync(self._descriptor)

    def keep_synced(self) -> None:
        """A sync can take seconds, so it has its own thread and writing goes on meanwhile."""
        self._syncer = threading.Thread(target=self._sync_until_closed, name="sync", daemon=True)
        self._syncer.start()

    def _sync_until_closed(self) -> None:
        sync_folder(os.path.dirname(self._on_disk))
        while not self._closing.wait(SYNC_INTERVAL):
            try:
                os.fdatasync(self._descriptor)
            except OSError as error:
                self._sync_error = error

    def close(self, discard: bool = False) -> None:
        self._closing.set()
        if self._syncer:
            self._syncer.join()
        with writing(self.path):
            try:
                if discard:
                    # The name may have been given to another file since.
                    with contextlib.suppress(FileNotFoundError):
                        if os.path.samestat(os.lstat(self._on_disk), os.fstat(self._descriptor)):
                            os.unlink(self._on_disk)
            finally:
                os.close(self._descriptor)


def write_whole(destination: Destination, content: bytes) -> str:
    file, done = NewFile(destination), False
    try:
        file.write_at(0, content)
        file.publish()
        done = True
    finally:
        file.close(discard=not done)
    return file.path


def replace_whole(path: str, content: bytes, mode: int) -> None:
    """For a name of our own making: readers see all of it or none, and no link is followed."""
    with writing(path):
        descriptor, unfinished = tempfile.mkstemp(prefix=".recorder-", dir=os.path.dirname(path))
        try:
            with open(descriptor, "wb") as file:
                with contextlib.suppress(OSError):
                    os.fchmod(descriptor, mode)
                file.write(content)
                file.flush()
                os.fdatasync(descriptor)
            os.replace(unfinished, path)
        except BaseException:
            os.unlink(unfinished)
            raise


class Lock:
    """Keeps other recordings away from a folder, or from what a lock file stands for."""

    def __init__(self, path: str, if_taken: str) -> None:
        flags = os.O_RDONLY if os.path.isdir(path) else os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW
        self._descriptor = os.open(path, flags, 0o600)
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self.release()
            raise OutputExistsError(if_taken) from None
        except OSError:
            pass  # This file system has no locks.

    def release(self) -> None:
        os.close(self._descriptor)
