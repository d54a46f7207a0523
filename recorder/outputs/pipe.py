"""Output that goes to another program: standard output, or a FIFO."""

import errno
import os
from collections.abc import Callable

from recorder.config.paths import STANDARD_OUTPUT
from recorder.errors import OutputError
from recorder.outputs.storage import writing
from recorder.system.wakeup import wait_writable


def open_pipe(path: str, wait_for_reader: Callable[[], object] | None = None) -> int:
    """Opens standard output or a FIFO. While a FIFO has no reader, it calls `wait_for_reader`."""
    with writing(path):
        while path != STANDARD_OUTPUT:
            try:
                return os.open(path, os.O_WRONLY | os.O_NONBLOCK)
            except OSError as error:
                if error.errno != errno.ENXIO or not wait_for_reader:
                    raise
            wait_for_reader()
        return os.dup(1)


def send(descriptor: int, data: bytes, path: str) -> None:
    rest = memoryview(data)
    with writing(path):
        while rest:
            try:
                rest = rest[os.write(descriptor, rest) :]
            except BlockingIOError:
                wait_writable(descriptor)
            except BrokenPipeError:
                name = "standard output" if path == STANDARD_OUTPUT else path
                raise OutputError(f"the reader of {name} has closed it") from None
