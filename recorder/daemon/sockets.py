"""The daemon's sockets, and the lock that makes them its own."""

import fcntl
import os

import zmq
from zmq.utils import z85

from recorder.config import paths
from recorder.config.options import DaemonOptions
from recorder.errors import RecorderError, StateError
from recorder.rpc.keys import load_keys
from recorder.rpc.protocol import MAX_REQUEST_BYTES, events_address

_LINGER_MS = 1000


class Sockets:
    def __init__(self, options: DaemonOptions) -> None:
        keys = load_keys(options.key_file) if options.listen else None
        self._folder = paths.runtime_folder()
        # The lock comes first, because binding would delete even a live daemon's socket.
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
        self.remote = self.zap_handler = None
        self._allowed = {z85.decode(key) for key in options.allow}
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
        known = mechanism == b"CURVE" and credentials[0] in self._allowed
        self.zap_handler.send_multipart(
            [version, number, b"200" if known else b"400", b"", b"", b""]
        )

    def _bind(
        self, kind: int, address: str, keys: tuple[bytes, bytes] | None = None
    ) -> zmq.Socket[bytes]:
        socket: zmq.Socket[bytes] = self._context.socket(kind)
        socket.linger = _LINGER_MS
        socket.maxmsgsize = MAX_REQUEST_BYTES
        socket.rcvhwm = 64
        if keys:
            socket.curve_publickey, socket.curve_secretkey = keys
            socket.curve_server, socket.zap_domain = True, b"recorder"
            socket.ipv6 = "[" in address
            # Binding does not look names up.
            address = address.replace("//localhost:", "//127.0.0.1:")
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
