"""Lets another thread or a signal handler end a `select`."""

import contextlib
import select
import socket
from collections.abc import Sequence


class Wakeup:
    def __init__(self) -> None:
        self._reader, self._writer = socket.socketpair()
        self._reader.setblocking(False)
        self._writer.setblocking(False)

    def fileno(self) -> int:
        return self._reader.fileno()

    def signal_descriptor(self) -> int:
        """For `signal.set_wakeup_fd`: the kernel may hand a signal to any thread."""
        return self._writer.fileno()

    def set(self) -> None:
        with contextlib.suppress(OSError):  # full, so set already; or closed, so nobody waits
            self._writer.send(b"\0")

    def wait(self, timeout: float | None, others: Sequence[int] = ()) -> list[int]:
        """Sleep until this is set or one of `others` is readable. Returns those that are."""
        timeout = None if timeout is None else max(0.0, timeout)
        readable, _, _ = select.select([self.fileno(), *others], [], [], timeout)
        if self.fileno() in readable:
            readable.remove(self.fileno())
            self.clear()
        return readable

    def clear(self) -> None:
        with contextlib.suppress(BlockingIOError):
            self._reader.recv(4096)

    def close(self) -> None:
        self._reader.close()
        self._writer.close()
