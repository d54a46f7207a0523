"""Waiting for descriptors, in a way that another thread or a signal handler can end."""

import contextlib
import select
import socket
from collections.abc import Sequence


def wait_readable(descriptors: Sequence[int], timeout: float | None) -> list[int]:
    """Returns those that are readable or closed. Unlike `select`, it takes any descriptor."""
    poller = select.poll()
    for descriptor in descriptors:
        poller.register(descriptor, select.POLLIN)
    milliseconds = None if timeout is None else max(0.0, timeout) * 1000
    return list(dict(poller.poll(milliseconds)))


def has_no_reader(pipe: int) -> bool:
    poller = select.poll()
    poller.register(pipe, 0)  # Errors and hang-ups are always reported.
    return bool(poller.poll(0))


def wait_writable(descriptor: int) -> None:
    poller = select.poll()
    poller.register(descriptor, select.POLLOUT)
    poller.poll()


class Wakeup:
    """An event that can be waited for together with descriptors."""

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
        # A full socket is set already, and nobody waits on a closed one.
        with contextlib.suppress(OSError):
            self._writer.send(b"\0")

    def wait(self, timeout: float | None, others: Sequence[int] = ()) -> list[int]:
        """Sleeps until this is set or one of `others` is readable. Returns those that are."""
        readable = wait_readable([own := self._reader.fileno(), *others], timeout)
        if own in readable:
            readable.remove(own)
            self.clear()
        return readable

    def clear(self) -> None:
        with contextlib.suppress(BlockingIOError):
            self._reader.recv(4096)

    def close(self) -> None:
        self._reader.close()
        self._writer.close()
