"""A mapping of shared memory. No OpenGL here."""

import mmap
import os

import numpy as np

from recorder.errors import UsageError
from recorder.media.frame import Bytes
from recorder.system.memfd import new_memfd


def whole_pages(length: int) -> int:
    return -(-length // mmap.PAGESIZE) * mmap.PAGESIZE


class SharedMemory:
    """A memfd and its mapping, which lasts as long as any view of `bytes` does."""

    def __init__(self, length: int, fd: int | None = None) -> None:
        """New memory, or else that of `fd`, which stays the caller's."""
        if fd is None:
            self.fd = new_memfd(length)
        elif (found := os.fstat(fd).st_size) < length:
            raise UsageError(f"the shared memory holds {found} bytes, and {length} are needed")
        else:
            self.fd = os.dup(fd)
        self.bytes: Bytes = np.frombuffer(mmap.mmap(self.fd, length), np.uint8)

    def close(self) -> None:
        os.close(self.fd)
