"""A frame on loan. Its memory stays its own for as long as any array looks at it."""

import ctypes
import weakref
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np

from recorder.errors import StateError
from recorder.gl.layout import Layout
from recorder.media.frame import Bytes


def lend(address: int, length: int, owner: object, on_return: Callable[[], object]) -> Bytes:
    """A read-only array over memory that `owner` keeps alive.

    Every view, however derived, ends at one object; `on_return` runs when that is freed, which
    may be on any thread.
    """
    root: Any = (ctypes.c_ubyte * length).from_address(address)
    root.owner = owner
    weakref.finalize(root, on_return).atexit = False
    memory = np.frombuffer(root, np.uint8)
    memory.flags.writeable = False
    return memory


class Frame:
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
        """(height, width, 4) for RGBA and BGRA, (height, width, 2) for YUYV, and
        (height * 3 / 2, width) for NV12 and I420, as PyAV's `from_numpy_buffer` takes them."""
        return self.layout.array(self.memory)

    @property
    def planes(self) -> tuple[Bytes, ...]:
        """(Y, UV) for NV12, (Y, U, V) for I420, and (array,) for the rest."""
        return self.layout.planes(self.memory)

    def release(self) -> None:
        """Give the slot back, once no array of this frame is left."""
        self._memory = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()


def in_turn(take: Callable[[], Frame | None]) -> Iterator[Frame]:
    """Each frame is released when the next is asked for."""
    while frame := take():
        yield frame
        frame.release()
