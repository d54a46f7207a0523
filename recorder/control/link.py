"""A client's way to the daemon: one request, one reply, and a clear error for each silence."""

import contextlib
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import zmq

from recorder import paths
from recorder.control import protocol
from recorder.errors import DeadlineError, NoDaemonError, RecorderError

_REFUSED = zmq.EVENT_CONNECT_RETRIED
_TURNED_AWAY = zmq.EVENT_HANDSHAKE_FAILED_AUTH
_LAST_WORDS_MS = 100


class DaemonLost(NoDaemonError):
    """It took the request and went away, so the request may have been carried out."""


class Remote(NamedTuple):
    address: str
    server_key: bytes
    keys: tuple[bytes, bytes]


class Link:
    def __init__(self, timeout: float, remote: Remote | None) -> None:
        self._timeout = timeout
        self._remote = remote
        self._clock_ahead: float | None = None if remote else 0.0  # the daemon's, of ours
        self._context = zmq.Context()

    @contextlib.contextmanager
    def connect(
        self, kind: int, name: str
    ) -> Iterator[tuple[zmq.Socket[bytes], zmq.Socket[bytes]]]:
        """A socket and its monitor. Connecting to nobody succeeds; only the monitor tells."""
        with self._context.socket(kind) as socket:
            socket.linger = 0  # what was not sent is never sent
            with socket.get_monitor_socket(
                _REFUSED | _TURNED_AWAY | zmq.EVENT_DISCONNECTED
            ) as monitor:
                try:
                    socket.connect(self._prepare(socket, name))
                    yield socket, monitor
                finally:
                    socket.disable_monitor()

    def _prepare(self, socket: zmq.Socket[bytes], name: str) -> str:
        if not self._remote:
            return f"ipc://{paths.runtime_folder() / name}"
        address, socket.curve_serverkey, keys = self._remote
        socket.curve_publickey, socket.curve_secretkey = keys
        socket.ipv6 = "[" in address
        return address if name == "control" else protocol.events_address(address)

    def receive(
        self, socket: zmq.Socket[bytes], monitor: zmq.Socket[bytes], timeout: float
    ) -> bytes | None:
        readable, _, _ = zmq.select([socket, monitor], [], [], timeout)
        if not readable:
            return None
        if socket not in readable:
            event = int.from_bytes(monitor.recv_multipart()[0][:2], "little")
            if self._remote and event == _REFUSED:
                raise NoDaemonError(f"no daemon listens at {self._remote.address}")
            if self._remote and event == _TURNED_AWAY:
                key = self._remote.keys[0].decode()
                raise RecorderError(f"the daemon does not know our key; it needs --allow '{key}'")
            if event == _REFUSED:
                raise NoDaemonError("no daemon is running; `recorder start` starts one")
            if not socket.poll(_LAST_WORDS_MS):
                raise DaemonLost("the daemon went away before it answered")
        return socket.recv()

    def call(self, method: str, params: dict[str, object], patient: bool = True) -> Any:
        """A request that has begun may take as long as it needs, while the daemon answers."""
        if self._clock_ahead is None:
            self._clock_ahead = self._greet()
        deadline = time.time() + self._clock_ahead + self._timeout
        return self._exchange(
            protocol.build_request(method, params | {"deadline": deadline}), patient
        )

    def _greet(self) -> float:
        """A deadline is on the daemon's clock, which need not agree with ours."""
        try:
            answer = self._exchange(protocol.build_request("events", {}), patient=False)
        except DaemonLost:
            raise RecorderError(
                "the daemon hangs up: is the server key the one that its `recorder keygen` prints?"
            ) from None
        return float(answer["time"] - time.time())

    def _exchange(self, request: bytes, patient: bool) -> Any:
        with self.connect(zmq.DEALER, "control") as (socket, monitor):
            socket.send(request)
            while (reply := self.receive(socket, monitor, self._timeout)) is None:
                if not patient:
                    raise DeadlineError(f"the daemon has not answered for {self._timeout:g} s")
                with contextlib.suppress(NoDaemonError):  # the monitor will say so
                    self.call("events", {}, patient=False)
            return protocol.read_reply(reply)

    def close(self) -> None:
        self._context.destroy(linger=0)
