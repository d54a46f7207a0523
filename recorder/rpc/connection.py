"""A client's way to the daemon: one request, one reply, and a clear error for each silence."""

import contextlib
import json
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import zmq

from recorder.config import paths
from recorder.errors import DeadlineError, NoDaemonError, RecorderError
from recorder.rpc import protocol
from recorder.version import __version__

_REFUSED = zmq.EVENT_CONNECT_RETRIED
_KEY_REFUSED = zmq.EVENT_HANDSHAKE_FAILED_AUTH
_HANDSHAKE_DONE = zmq.EVENT_HANDSHAKE_SUCCEEDED
_LATE_REPLY_MS = 100


class DaemonLost(NoDaemonError):
    """The daemon went away after it took the request, which may have been carried out."""


class Remote(NamedTuple):
    """The address of a daemon over TCP, its public key, and our own key pair."""

    address: str
    server_key: bytes
    keys: tuple[bytes, bytes]


class MonitoredSocket:
    """A socket with its monitor, which alone tells that nobody listens: connecting succeeds."""

    def __init__(
        self, socket: zmq.Socket[bytes], monitor: zmq.Socket[bytes], remote: Remote | None
    ) -> None:
        self.socket, self._monitor, self._remote = socket, monitor, remote
        self._connected = False

    def receive(self, timeout: float) -> bytes | None:
        while readable := zmq.select([self.socket, self._monitor], [], [], timeout)[0]:
            if self.socket in readable:
                return self.socket.recv()
            event = int.from_bytes(self._monitor.recv_multipart()[0][:2], "little")
            if event == _HANDSHAKE_DONE:
                self._connected = True
            elif not self._connected:
                raise self._why_unreachable(event)
            elif not self.socket.poll(_LATE_REPLY_MS):
                raise DaemonLost("the daemon went away before it answered")
        return None

    def _why_unreachable(self, event: int) -> RecorderError:
        if not self._remote:
            return NoDaemonError("no daemon is running; `recorder start` starts one")
        if event == _REFUSED:
            return NoDaemonError(f"no daemon listens at {self._remote.address}")
        if event == _KEY_REFUSED:
            key = self._remote.keys[0].decode()
            return RecorderError(
                f"the daemon does not know this client's key: start it with --allow '{key}'. "
                "For a client that only monitors, use --allow-watch"
            )
        return RecorderError(
            "the daemon closes the connection: check that the server key is the one that "
            "`recorder keygen` prints on its machine"
        )


class Connection:
    """Sends each request on a new socket: to the daemon, or to the local socket at `path`."""

    def __init__(self, timeout: float, remote: Remote | None, path: str | None = None) -> None:
        self._timeout, self._path = timeout, path
        self._remote = remote
        self._clock_ahead: float | None = None if remote else 0.0  # see `_ask_clock`
        self._daemon_version: str | None = None
        self._context = zmq.Context()

    @contextlib.contextmanager
    def connect(self, kind: int, name: str) -> Iterator[MonitoredSocket]:
        with self._context.socket(kind) as socket:
            socket.linger = 0  # what was not sent is never sent
            with socket.get_monitor_socket(
                _REFUSED | _KEY_REFUSED | _HANDSHAKE_DONE | zmq.EVENT_DISCONNECTED
            ) as monitor:
                try:
                    socket.connect(self._prepare(socket, name))
                    yield MonitoredSocket(socket, monitor, self._remote)
                finally:
                    # The client may have been closed while it was reading events.
                    if not socket.closed:
                        socket.disable_monitor()

    def _prepare(self, socket: zmq.Socket[bytes], name: str) -> str:
        if not self._remote:
            return f"ipc://{self._path or paths.runtime_folder() / name}"
        address, socket.curve_serverkey, keys = self._remote
        socket.curve_publickey, socket.curve_secretkey = keys
        socket.ipv6 = "[" in address
        return address if name == "control" else protocol.events_address(address)

    def call(self, method: str, params: dict[str, object], may_take_long: bool = True) -> Any:
        """Returns a request's result. Once begun, it may take any time while the daemon lives."""
        if self._clock_ahead is None:
            self._clock_ahead = self._ask_clock()
        deadline = time.time() + self._clock_ahead + self._timeout
        request = protocol.build_request(method, params | {"deadline": deadline})
        return self._exchange(request, may_take_long)

    def _ask_clock(self) -> float:
        """Returns how far the daemon's clock is ahead of ours, since deadlines go by that one."""
        answer = self._exchange(protocol.build_request("events", {}), may_take_long=False)
        return float(answer["time"] - time.time())

    def _exchange(self, request: bytes, may_take_long: bool) -> Any:
        with self.connect(zmq.DEALER, "control") as monitored:
            monitored.socket.send(request)
            while (reply := monitored.receive(self._timeout)) is None:
                if not may_take_long:
                    raise DeadlineError(
                        "the daemon does not answer. It will not start the request later, but it "
                        "may have started it already: `recorder status` will show that"
                    )
                # If the daemon has gone, the socket's monitor reports that.
                with contextlib.suppress(NoDaemonError):
                    self.call("events", {}, may_take_long=False)
        message = json.loads(reply)
        self._check_version(message.get("version", "0.1.0"))  # Only that release does not say.
        return protocol.read_reply(message)

    def _check_version(self, version: str) -> None:
        if version != self._daemon_version and version != __version__:
            import logging

            logging.getLogger(__name__).warning(
                "the daemon is version %s, and this client %s. If you have upgraded, restart the "
                "daemon when nothing is being recorded: `recorder quit`, or "
                "`systemctl --user restart recorder`",
                version,
                __version__,
            )
        self._daemon_version = version

    def close(self) -> None:
        self._context.destroy(linger=0)
