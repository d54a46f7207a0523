"""The daemon's sockets, and the lock that makes them its own."""

import fcntl
import os

import zmq

from recorder import paths
from recorder.control.protocol import MAX_REQUEST_BYTES
from recorder.errors import RecorderError, StateError

_LINGER_MS = 1000


class Sockets:
    def __init__(self) -> None:
        self._folder = paths.runtime_folder()
        # First the lock: binding deletes whatever is at the path, even a live daemon's socket.
        self._lock: int | None = os.open(self._folder / "lock", os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(self._lock)
            raise StateError(
                f"a daemon is running already in {self._folder}; `recorder quit` ends it"
            ) from None
        self._context = zmq.Context()
        self.control = [self._bind(zmq.ROUTER, f"ipc://{self._folder}/control")]
        self.events = [self._bind(zmq.PUB, f"ipc://{self._folder}/events")]

    def _bind(self, kind: int, address: str) -> zmq.Socket[bytes]:
        socket: zmq.Socket[bytes] = self._context.socket(kind)
        socket.linger = _LINGER_MS
        socket.maxmsgsize = MAX_REQUEST_BYTES
        socket.rcvhwm = 64
        try:
            socket.bind(address)
        except zmq.ZMQError as error:
            raise RecorderError(f"cannot listen at {address}: {error.strerror}") from None
        return socket

    def vacate(self) -> None:
        """Let a new daemon start, while our last replies still go out."""
        if self._lock is not None:
            for name in ("control", "events"):
                (self._folder / name).unlink(missing_ok=True)
            os.close(self._lock)
            self._lock = None

    def close(self) -> None:
        self.vacate()
        self._context.destroy()
