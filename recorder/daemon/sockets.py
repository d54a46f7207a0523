"""The daemon's sockets, and the lock that makes them its own."""

import fcntl
import os
from pathlib import Path

import zmq
from zmq.utils import z85

from recorder.config import paths
from recorder.config.options import DaemonOptions
from recorder.errors import RecorderError, StateError
from recorder.rpc.keys import load_keys
from recorder.rpc.protocol import MAX_REQUEST_BYTES, events_address

_LINGER_MS = 1000
WATCHER, CONTROLLER = "watcher", "controller"  # Each message of a client has one as its User-Id.


def _is_at(path: Path, file: os.stat_result) -> bool:
    try:
        return os.path.samestat(path.stat(), file)
    except OSError:
        return False


def _take_lock(folder: Path) -> int:
    lock = os.open(folder / "lock", os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(lock)
        raise StateError(
            f"a daemon is running already in {folder}; `recorder quit` ends it"
        ) from None
    return lock


def _listen(socket: zmq.Socket[bytes], address: str) -> None:
    try:
        socket.bind(address)
    except zmq.ZMQError as error:
        raise RecorderError(f"cannot listen at {address}: {error.strerror}") from None


class Sockets:
    """Binds the sockets for requests and events: local ones, and TCP ones if asked to."""

    def __init__(self, options: DaemonOptions) -> None:
        keys = load_keys(options.key_file) if options.listen else None
        self._lock: int | None = None
        self._own_files: dict[Path, os.stat_result] = {}
        self._context = zmq.Context()
        self.control, self.events = [self._socket(zmq.ROUTER)], [self._socket(zmq.PUB)]
        self._settle_in(paths.runtime_folder())
        self.remote = self.zap_handler = None
        self._roles = {z85.decode(key): WATCHER for key in options.allow_watch}
        self._roles |= {z85.decode(key): CONTROLLER for key in options.allow}
        if options.listen:
            # Without this, CURVE would admit everybody who knows our public key.
            self.zap_handler = self._bind(zmq.REP, "inproc://zeromq.zap.01")
            self.remote = self._bind(zmq.ROUTER, options.listen, keys)
            self.control.append(self.remote)
            self.events.append(self._bind(zmq.PUB, events_address(options.listen), keys))

    def admit_or_refuse(self) -> None:
        """Answers libzmq's question about one client, as ZeroMQ's RFC 27 lays down."""
        assert self.zap_handler
        version, number, _, _, _, mechanism, *credentials = self.zap_handler.recv_multipart()
        role = self._roles.get(credentials[0], "") if mechanism == b"CURVE" else ""
        self.zap_handler.send_multipart(
            [version, number, b"200" if role else b"400", b"", role.encode(), b""]
        )

    def _settle_in(self, folder: Path) -> None:
        # The lock comes first, because binding would delete even a live daemon's socket.
        if self._lock is None or not _is_at(folder / "lock", os.fstat(self._lock)):
            lock = _take_lock(folder)
            self.vacate()
            self._lock = lock
        for name, socket in (("control", self.control[0]), ("events", self.events[0])):
            _listen(socket, f"ipc://{folder / name}")
            self._own_files[folder / name] = os.stat(folder / name)
        self.folder = folder

    def stay_reachable(self) -> bool:
        """Listens anew if clients would look elsewhere, as after a logout. Returns whether so.

        Raises if it cannot, as when another daemon has come meanwhile.
        """
        folder = paths.runtime_folder()
        if folder == self.folder and all(_is_at(*one) for one in self._own_files.items()):
            return False
        self._settle_in(folder)
        return True

    def _socket(self, kind: int) -> zmq.Socket[bytes]:
        socket: zmq.Socket[bytes] = self._context.socket(kind)
        socket.linger = _LINGER_MS
        socket.maxmsgsize = MAX_REQUEST_BYTES
        socket.rcvhwm = 64
        # Over TCP, this finds within a minute that a client's machine has gone.
        socket.tcp_keepalive, socket.tcp_keepalive_cnt = 1, 5
        socket.tcp_keepalive_idle = socket.tcp_keepalive_intvl = 10
        return socket

    def _bind(
        self, kind: int, address: str, keys: tuple[bytes, bytes] | None = None
    ) -> zmq.Socket[bytes]:
        socket = self._socket(kind)
        if keys:
            socket.curve_publickey, socket.curve_secretkey = keys
            socket.curve_server, socket.zap_domain = True, b"recorder"
            socket.ipv6 = "[" in address
            # Binding does not look names up.
            address = address.replace("//localhost:", "//127.0.0.1:")
        _listen(socket, address)
        return socket

    def vacate(self) -> None:
        """Gives up the socket files and the lock, so a new daemon can start while we reply."""
        for path, ours in self._own_files.items():
            if _is_at(path, ours):
                path.unlink(missing_ok=True)
        self._own_files.clear()
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None

    def close(self) -> None:
        self.vacate()
        self._context.destroy()
