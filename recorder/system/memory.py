"""Memory that another process can map, and memory that goes back to the system."""

import ctypes
import fcntl
import os

# By their numbers and through libc: the Pythons of conda and uv are built without these.
_CLOEXEC, _ALLOW_SEALING = 1, 2
_ADD_SEALS, _SEAL_SHRINK = 1033, 2
_libc = ctypes.CDLL(None, use_errno=True)


def new_memfd(length: int) -> int:
    """Returns new shared memory. It is sealed against shrinking, which would crash readers."""
    descriptor: int = _libc.memfd_create(b"recorder", _CLOEXEC | _ALLOW_SEALING)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    os.ftruncate(descriptor, length)
    fcntl.fcntl(descriptor, _ADD_SEALS, _SEAL_SHRINK)
    return descriptor


def trim_heap() -> None:
    """Has glibc return freed memory to the system. Other C libraries do not need asking."""
    if hasattr(_libc, "malloc_trim"):
        _libc.malloc_trim(0)
