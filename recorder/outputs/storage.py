"""Files on disk: they get their name only with content, and are followed while they are open."""

import contextlib
import errno
import fcntl
import itertools
import logging
import os
import stat
import threading
import time
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple, TypeVar

from recorder.config.destinations import Destination, IfExists
from recorder.config.formats import INDEX_FORMAT
from recorder.config.paths import index_path, text_path
from recorder.errors import OutputError, OutputExistsError
from recorder.system.channel import to_json

T = TypeVar("T")
SYNC_INTERVAL = 2.0
_FOLLOW_INTERVAL = 0.5
_COPY_BYTES = 1 << 20
log = logging.getLogger(__name__)


class Hooks(NamedTuple):
    """The callbacks that a file uses when its disk is full, or when it has been deleted."""

    make_room: Callable[[], bool] = lambda: False  # returns whether it has deleted something
    restored: Callable[[str], None] = lambda path: None  # A deleted file was written anew there.

    def with_room(self, action: Callable[[], T]) -> T:
        """Runs `action`, and tries again on a full disk for as long as room can be made."""
        while True:
            try:
                return action()
            except OSError as error:
                if error.errno not in (errno.ENOSPC, errno.EDQUOT) or not self.make_room():
                    raise


NO_HOOKS = Hooks()


@contextlib.contextmanager
def writing(path: str) -> Iterator[None]:
    """Turns the system's errors into ours."""
    try:
        yield
    except OutputError:
        raise
    except OSError as error:
        raise OutputError(f"cannot write {path}: {error.strerror or error}") from error


def make_folders(folder: str) -> None:
    with contextlib.suppress(FileExistsError):  # If a file is in the way, the next open reports it.
        os.makedirs(folder, exist_ok=True)


def read_start(path: str, length: int) -> bytes:
    """Reads the start of an ordinary file. Anything else raises OSError, and never blocks."""
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
        if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            raise OSError(errno.EINVAL, "it is not an ordinary file")
        return file.read(length)


def remove_index(video: str) -> None:
    """Deletes a video's index. A file of that name that is not an index is left alone."""
    header = to_json({"format": INDEX_FORMAT})[:-1]
    with contextlib.suppress(OSError):
        if read_start(index_path(video), len(header)) == header:
            os.unlink(index_path(video))


def remove_text(video: str) -> None:
    """Deletes what has been read of a video's text, which must not outlive the video."""
    with contextlib.suppress(OSError):
        os.unlink(text_path(video))


def locate(descriptor: int, path: str) -> str | None:
    """Returns the present path of an open file or folder, or None if it has been deleted."""
    found = os.fstat(descriptor)
    with contextlib.suppress(OSError):
        if os.path.samestat(found, os.stat(path)):
            return path
    with contextlib.suppress(OSError):
        path = os.readlink(f"/proc/self/fd/{descriptor}")
    # NFS hides a deleted file that is still open under such a name.
    hidden = os.path.basename(path).startswith(".nfs")
    deleted = path.endswith(" (deleted)") and not os.path.lexists(path)
    return None if hidden or deleted or not found.st_nlink else path


def _sync_folder(folder: str) -> None:
    # Some file systems cannot sync a folder, and some folders cannot be opened.
    with contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _exists_error(path: str) -> OutputExistsError:
    return OutputExistsError(f"{path} exists: choose another name, or add --overwrite")


def is_being_written(path: str) -> bool:
    """Returns whether a recording holds the file's lock."""
    with contextlib.suppress(OSError), open(path, "rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def _refuse_unless_replaceable(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise OutputError(f"{path} is not an ordinary file")
        open(path, "rb").close()  # If it cannot be read, its lock cannot be seen either.
        if is_being_written(path):
            raise OutputExistsError(f"{path} is being recorded to right now")


def _write_all(descriptor: int, offset: int, data: bytes | bytearray) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.pwrite(descriptor, rest, offset + len(data) - len(rest)) :]


class _Draft:
    """A file with no name yet, so that a kill leaves nothing of it."""

    def __init__(self, folder: str) -> None:
        make_folders(folder)
        self._hidden: str | None = None
        try:
            os.stat("/proc/self/fd")  # The name is given through this.
            self.descriptor = os.open(folder, os.O_TMPFILE | os.O_RDWR, 0o600)
        except OSError as error:
            log.debug("%s takes no nameless file, so it gets a hidden one: %s", folder, error)
            self._hidden = os.path.join(folder, f".recorder-{os.urandom(6).hex()}")
            self.descriptor = os.open(self._hidden, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)

    @property
    def path(self) -> str:
        return self._hidden or f"/proc/self/fd/{self.descriptor}"

    def link(self, path: str) -> None:
        """Gives it a name that is free, or raises FileExistsError."""
        if self._hidden:
            # This claims the name, on file systems that have no hard links too.
            os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
            self.replace(path)
            return
        # Python follows the link in /proc only if it gets a `src_dir_fd`, whose value is unused.
        os.link(f"/proc/self/fd/{self.descriptor}", path, src_dir_fd=self.descriptor)

    def replace(self, path: str) -> None:
        if not self._hidden:
            # Only a rename replaces. The next try takes over what a kill in between has left.
            folder, name = os.path.split(path)
            hidden = os.path.join(folder, f".recorder-{zlib.crc32(os.fsencode(name)):08x}")
            with contextlib.suppress(FileNotFoundError):
                os.unlink(hidden)
            self.link(hidden)
            self._hidden = hidden
        os.replace(self._hidden, path)
        self._hidden = None

    def close(self) -> None:
        os.close(self.descriptor)
        if self._hidden:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(self._hidden)


def _set_mode(descriptor: int, mode: int) -> None:
    with contextlib.suppress(OSError):  # A foreign file system may have no modes.
        os.fchmod(descriptor, mode)


class NewFile:
    """A file that has no name until `publish`. A file that it replaces stays whole until then."""

    def __init__(self, destination: Destination, hooks: Hooks = NO_HOOKS) -> None:
        self.path = destination.path
        self._destination, self._hooks = destination, hooks
        with writing(self.path):
            if destination.if_exists == IfExists.REFUSE and os.path.lexists(self.path):
                raise _exists_error(self.path)
            folder = os.path.dirname(self.path)
            if destination.if_exists == IfExists.REPLACE:
                _refuse_unless_replaceable(self.path)
                folder = os.path.dirname(os.path.realpath(self.path))
            self._draft: _Draft | None = hooks.with_room(lambda: _Draft(folder))
        self._descriptor = os.dup(self._draft.descriptor)
        self._followed_at = 0.0
        self._closing = threading.Event()
        self._syncer: threading.Thread | None = None
        self._sync_error: OSError | None = None

    @property
    def draft_path(self) -> str:
        """A path to the file before `publish`, for a library that opens files itself."""
        assert self._draft
        return self._draft.path

    def publish(self, path: str | None = None) -> None:
        """Gives the file its name, or else `path`, which must be in the same folder."""
        if not (draft := self._draft):
            return
        self.path = path or self.path
        with writing(self.path):
            self._hooks.with_room(lambda: self._name(draft, self._destination.if_exists))
            self._adopt(draft)
        self._draft = None
        draft.close()

    def _name(self, draft: _Draft, if_exists: IfExists) -> None:
        stem, extension = os.path.splitext(self.path)
        for number in itertools.count(2):
            # An index that is left over under a name would seem to belong to the new file.
            if if_exists != IfExists.NUMBER or not os.path.lexists(index_path(self.path)):
                with contextlib.suppress(FileExistsError):
                    return draft.link(self.path)
            if if_exists == IfExists.REFUSE:
                raise _exists_error(self.path)
            if if_exists == IfExists.REPLACE:
                _refuse_unless_replaceable(self.path)
                remove_text(self.path)
                return draft.replace(os.path.realpath(self.path))
            self.path = f"{stem}_{number}{extension}"
        raise AssertionError

    def _adopt(self, draft: _Draft) -> None:
        """Reopens the file by its name, since only then does the kernel tell of renames."""
        os.dup2(draft.descriptor, self._descriptor, inheritable=False)
        with contextlib.suppress(OSError), open(self.path, "r+b", buffering=0) as named:
            if os.path.sameopenfile(named.fileno(), draft.descriptor):
                os.dup2(named.fileno(), self._descriptor, inheritable=False)
        _set_mode(self._descriptor, self._destination.mode)
        with contextlib.suppress(OSError):  # A foreign file system may have no locks.
            fcntl.flock(self._descriptor, fcntl.LOCK_EX)

    def follow(self) -> None:
        """Brings `path` up to date. A file that was deleted is written anew."""
        if self._draft:
            return
        self._followed_at = time.monotonic()
        if not (path := locate(self._descriptor, self.path)):
            self._restore()
        elif path != self.path:
            log.info("%s was renamed to %s", self.path, path)
            self.path = path

    def _restore(self) -> None:
        folder = os.path.dirname(self.path)
        with writing(self.path):
            draft = self._hooks.with_room(lambda: _Draft(folder))
            with contextlib.closing(draft):
                offset = 0
                while chunk := os.pread(self._descriptor, _COPY_BYTES, offset):
                    self._hooks.with_room(partial(_write_all, draft.descriptor, offset, chunk))
                    offset += len(chunk)
                if_exists = IfExists.NUMBER if os.path.lexists(self.path) else IfExists.REFUSE
                self._hooks.with_room(lambda: self._name(draft, if_exists))
                self._adopt(draft)
        self._hooks.restored(self.path)

    def follow_now_and_then(self) -> None:
        if time.monotonic() - self._followed_at >= _FOLLOW_INTERVAL:
            self.follow()

    def move(self, path: str) -> None:
        """Renames it, unless that name is taken or on another file system."""
        if not self._draft and not os.path.lexists(path):
            self.follow()
            with contextlib.suppress(OSError):
                os.rename(self.path, path)
                self.path = path

    def write_at(self, offset: int, data: bytes | bytearray) -> None:
        with writing(self.path):
            if self._sync_error:
                raise self._sync_error
            self._hooks.with_room(lambda: _write_all(self._descriptor, offset, data))

    def read_start(self, length: int) -> bytes:
        with writing(self.path):
            return os.pread(self._descriptor, length, 0)

    def size(self) -> int:
        return os.fstat(self._descriptor).st_size

    def truncate(self, length: int) -> None:
        with writing(self.path):
            os.ftruncate(self._descriptor, length)

    def sync(self) -> None:
        with writing(self.path):
            os.fdatasync(self._descriptor)

    def keep_synced(self) -> None:
        """Syncs the file regularly, on a thread of its own, since a sync can take seconds."""
        self._syncer = threading.Thread(target=self._sync_until_closed, name="sync", daemon=True)
        self._syncer.start()

    def _sync_until_closed(self) -> None:
        _sync_folder(os.path.dirname(self.path))
        while not self._closing.wait(SYNC_INTERVAL):
            try:
                os.fdatasync(self._descriptor)
            except OSError as error:
                self._sync_error = error

    def close(self, discard: bool = False) -> None:
        """Closes the file. Nothing is left of it if it is discarded, or was never published."""
        self._closing.set()
        if self._syncer:
            self._syncer.join()
        with writing(self.path):
            try:
                if self._draft:
                    self._draft.close()
                elif not discard:
                    self.follow()
                elif path := locate(self._descriptor, self.path):
                    os.unlink(os.path.realpath(path))
                    remove_text(path)
            finally:
                os.close(self._descriptor)


def write_whole(destination: Destination, content: bytes) -> str:
    with contextlib.closing(NewFile(destination)) as file:
        file.write_at(0, content)
        file.publish()
    return file.path


def replace_whole(path: str, content: bytes, mode: int, hooks: Hooks = NO_HOOKS) -> None:
    """Replaces a file that we named, and follows no link. Readers see all of it or none."""

    def write() -> None:
        with contextlib.closing(_Draft(os.path.dirname(path))) as draft:
            _set_mode(draft.descriptor, mode)
            _write_all(draft.descriptor, 0, content)
            os.fdatasync(draft.descriptor)
            try:
                draft.link(path)
            except FileExistsError:
                draft.replace(path)

    with writing(path):
        hooks.with_room(write)


class Lock:
    """Keeps other recordings away from a folder, or from what a lock file stands for."""

    def __init__(self, path: str, if_taken: str) -> None:
        flags = os.O_RDONLY if os.path.isdir(path) else os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW
        self.descriptor = os.open(path, flags, 0o600)
        try:
            fcntl.flock(self.descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self.release()
            raise OutputExistsError(if_taken) from None
        except OSError:
            pass  # This file system has no locks.

    def release(self) -> None:
        os.close(self.descriptor)
