"""A client's way to the daemon: one request, one reply, and a clear error for each silence."""

import contextlib
import time
from collections.abc import Iterator
from typing import Any

import zmq

from recorder import paths
from recorder.control import protocol
from recorder.errors import DeadlineError, NoDaemonError

_REFUSED = zmq.EVENT_CONNECT_RETRIED
_LAST_WORDS_MS = 100


class DaemonLost(NoDaemonError):
    """It took the request and went away, so the request may have been carried out."""


class Link:
    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._context = zmq.Context()

    @contextlib.contextmanager
    def connect(
        self, kind: int, name: str
    ) -> Iterator[tuple[zmq.Socket[bytes], zmq.Socket[bytes]]]:
        """A socket and its monitor. Connecting to nobody succeeds; only the monitor tells."""
        with self._context.socket(kind) as socket:
            socket.linger = 0  # what was not sent is never sent
            with socket.get_monitor_socket(_REFUSED | zmq.EVENT_DISCONNECTED) as monitor:
                try:
                    socket.connect(f"ipc://{paths.runtime_folder() / name}")
                    yield socket, monitor
                finally:
                    socket.disable_monitor()

    @staticmethod
    def receive(
        socket: zmq.Socket[bytes], monitor: zmq.Socket[bytes], timeout: float
    ) -> bytes | None:
        readable, _, _ = zmq.select([socket, monitor], [], [], timeout)
        if not readable:
            return None
        if socket not in readable:
            event = int.from_bytes(monitor.recv_multipart()[0][:2], "little")
            if event == _REFUSED:
                raise NoDaemonError("no daemon is running; `recorder start` starts one")
            if not socket.poll(_LAST_WORDS_MS):
                raise DaemonLost("the daemon went away before it answered")
        return socket.recv()

    def call(self, method: str, params: dict[str, object], patient: bool = True) -> Any:
        """A request that has begun may take as long as it needs, while the daemon answers."""
        request = protocol.build_request(method, params | {"deadline": time.time() + self._timeout})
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
