"""The layout of a frame in memory, and how it is lent out. This module needs no OpenGL."""

import ctypes
import mmap
import os
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from recorder.errors import StateError, UsageError
from recorder.media.frame import Bytes
from recorder.media.geometry import Size
from recorder.system.memory import new_memfd

_BYTES_A_PIXEL = {"rgba": 4, "bgra": 4, "nv12": 1, "i420": 1, "yuyv": 2}
FORMATS = tuple(_BYTES_A_PIXEL)
ROW_ALIGNMENT = 128


class Layout(NamedTuple):
    """How the pixels of a frame lie in memory."""

    format: str
    size: Size  # padded to even where the format shares chroma
    stride: int

    @classmethod
    def of(cls, format: str, size: Size, row_alignment: int = ROW_ALIGNMENT) -> "Layout":
        if format not in FORMATS:
            raise UsageError(f"format {format!r}: expected one of {', '.join(FORMATS)}")
        if row_alignment < 4 or row_alignment % 4:
            raise UsageError(f"row_alignment {row_alignment}: expected a multiple of 4")
        if format == "yuyv":
            size = Size(size.even.width, size.height)
        elif format in ("nv12", "i420"):
            size = size.even
        if format == "i420" and row_alignment % 8:
            row_alignment *= 2  # Chroma rows are half as long, and must be whole texels too.
        row = size.width * _BYTES_A_PIXEL[format]
        return cls(format, size, -(-row // row_alignment) * row_alignment)

    @property
    def rows(self) -> int:
        return self.size.height * 3 // 2 if self.format in ("nv12", "i420") else self.size.height

    @property
    def bytes(self) -> int:
        return self.rows * self.stride

    def array(self, memory: Bytes) -> Bytes:
        width, depth = self.size.width, _BYTES_A_PIXEL[self.format]
        if depth == 1:
            return memory.reshape(self.rows, self.stride)[:, :width]
        return memory.reshape(self.rows, -1, depth)[:, :width]

    def planes(self, memory: Bytes) -> tuple[Bytes, ...]:
        (width, height), array = self.size, self.array(memory)
        chroma = memory[height * self.stride :]
        if self.format == "nv12":
            return array[:height], chroma.reshape(height // 2, -1, 2)[:, : width // 2]
        if self.format == "i420":
            return array[:height], *chroma.reshape(2, height // 2, -1)[..., : width // 2]
        return (array,)


def whole_pages(length: int) -> int:
    return -(-length // mmap.PAGESIZE) * mmap.PAGESIZE


class SharedMemory:
    """A memfd and its mapping, which lasts as long as any view of `bytes` does."""

    def __init__(self, length: int, fd: int | None = None) -> None:
        """Maps new memory, or that of `fd`, which the caller must still close."""
        if fd is None:
            self.fd = new_memfd(length)
        elif (found := os.fstat(fd).st_size) < length:
            raise UsageError(f"the shared memory holds {found} bytes, and {length} are needed")
        else:
            self.fd = os.dup(fd)
        self.bytes: Bytes = np.frombuffer(mmap.mmap(self.fd, length), np.uint8)

    def close(self) -> None:
        os.close(self.fd)


def lend(address: int, length: int, owner: object, on_return: Callable[[], object]) -> Bytes:
    """Returns a read-only array over memory that `owner` keeps alive.

    All views of the array keep one root object alive. `on_return` runs when that is freed, which
    may be on any thread.
    """
    root: Any = (ctypes.c_ubyte * length).from_address(address)
    root.owner = owner
    weakref.finalize(root, on_return).atexit = False
    memory = np.frombuffer(root, np.uint8)
    memory.flags.writeable = False
    return memory


class Frame:
    """A frame that was read back. It holds its slot until it and all its arrays are let go."""

    def __init__(self, memory: Bytes, layout: Layout, tag: Any, slot: int) -> None:
        self.tag = tag
        self.layout = layout
        self.slot = slot
        self._memory: Bytes | None = memory

    @property
    def memory(self) -> Bytes:
        """All the bytes, row padding included."""
        if self._memory is None:
            raise StateError("this frame was released: keep its array, or a copy, to use it later")
        return self._memory

    @property
    def array(self) -> Bytes:
        """The pixels, in the shape that PyAV's `from_numpy_buffer` takes.

        That is (height, width, 4) for RGBA and BGRA, (height, width, 2) for YUYV, and
        (height * 3 / 2, width) for NV12 and I420.
        """
        return self.layout.array(self.memory)

    @property
    def planes(self) -> tuple[Bytes, ...]:
        """The planes: (Y, UV) for NV12, (Y, U, V) for I420, and (array,) for the rest."""
        return self.layout.planes(self.memory)

    def release(self) -> None:
        """Gives the slot back, as soon as no array of this frame is left."""
        self._memory = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()


def in_turn(take: Callable[[], Frame | None]) -> Iterator[Frame]:
    """Yields frames until `take` has none. Each is released when the next is asked for."""
    while frame := take():
        yield frame
        frame.release()
