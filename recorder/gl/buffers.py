"""The kinds of memory that a frame can be read back into."""

import contextlib
import ctypes
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from OpenGL.raw.GL.VERSION.GL_1_0 import glReadPixels

from recorder import _native
from recorder.errors import CaptureError
from recorder.gl.driver import GL, Driver, integer
from recorder.media.frame import Bytes

PINNED_MEMORY_TARGET = 0x9160  # GL_EXTERNAL_VIRTUAL_MEMORY_BUFFER_AMD
_LONGEST_WAIT = 10.0  # A GPU that takes more seconds than this over one frame has hung.


def new_fence() -> Any:
    fence = GL.glFenceSync(GL.GL_SYNC_GPU_COMMANDS_COMPLETE, 0)
    # Without a flush, another context could wait for ever on a fence that was never sent.
    GL.glFlush()
    return fence


def wait_for_fence(fence: Any, timeout: float = math.inf) -> bool:
    """Whether it signalled in time. If so, it is deleted."""
    outcome = GL.glClientWaitSync(fence, 0, int(min(timeout, _LONGEST_WAIT) * 1e9))
    if outcome == GL.GL_TIMEOUT_EXPIRED and timeout < _LONGEST_WAIT:
        return False
    if outcome not in (GL.GL_ALREADY_SIGNALED, GL.GL_CONDITION_SATISFIED):
        raise CaptureError(
            "a transfer did not finish: the GPU has hung, "
            "or this thread has no context that shares with the ring's"
        )
    GL.glDeleteSync(fence)
    return True


def at_address(address: int, length: int) -> Bytes:
    return np.frombuffer(memoryview((ctypes.c_ubyte * length).from_address(address)), np.uint8)


def pin(memory: Bytes) -> int:
    """A buffer object whose storage is `memory`, which begins on a page."""
    name = int(GL.glGenBuffers(1))
    GL.glBindBuffer(PINNED_MEMORY_TARGET, name)
    pointer = ctypes.c_void_p(memory.ctypes.data)
    GL.glBufferData(PINNED_MEMORY_TARGET, memory.size, pointer, GL.GL_STREAM_READ)
    GL.glBindBuffer(PINNED_MEMORY_TARGET, 0)
    return name


class Buffer:
    """Ordinary memory: the read returns when the pixels are there."""

    name = 0  # of the buffer object
    must_unmap = False

    def __init__(self, memory: Bytes) -> None:
        self._memory = memory

    def read(self, top: int, rows: int, stride: int) -> None:
        GL.glBindBuffer(GL.GL_PIXEL_PACK_BUFFER, self.name)
        start = ctypes.c_void_p(top * stride + (0 if self.name else self._memory.ctypes.data))
        glReadPixels(0, top, stride // 4, rows, GL.GL_RGBA, GL.GL_UNSIGNED_BYTE, start)

    def map(self) -> Bytes:
        return self._memory

    def unmap(self) -> None:
        """Call this only if `must_unmap` is set, and in the context that mapped."""

    def close(self) -> None:
        if self.name:
            GL.glDeleteBuffers(1, [self.name])


class PinnedBuffer(Buffer):
    """Our own memory, which the GPU writes to directly."""

    def __init__(self, memory: Bytes) -> None:
        super().__init__(memory)
        self.name = pin(memory)


class MappedBuffer(Buffer):
    """A PBO that is mapped for each frame."""

    must_unmap = True

    def __init__(self, length: int) -> None:
        self.name = int(GL.glGenBuffers(1))
        self._length = length
        with self._bound():
            GL.glBufferData(GL.GL_PIXEL_PACK_BUFFER, length, None, GL.GL_STREAM_READ)

    @contextlib.contextmanager
    def _bound(self) -> Iterator[None]:
        before = integer(GL.GL_PIXEL_PACK_BUFFER_BINDING)
        GL.glBindBuffer(GL.GL_PIXEL_PACK_BUFFER, self.name)
        try:
            yield
        finally:
            GL.glBindBuffer(GL.GL_PIXEL_PACK_BUFFER, before)

    def _map(self, access: int) -> Bytes:
        with self._bound():
            address = GL.glMapBufferRange(GL.GL_PIXEL_PACK_BUFFER, 0, self._length, access)
        if not address:
            raise CaptureError("OpenGL cannot map the readback buffer")
        return at_address(address, self._length)

    def map(self) -> Bytes:
        return self._map(GL.GL_MAP_READ_BIT)

    def unmap(self) -> None:
        with self._bound():
            GL.glUnmapBuffer(GL.GL_PIXEL_PACK_BUFFER)
        # Without a flush, the other context may still see the buffer as mapped when it writes.
        GL.glFlush()


class PersistentBuffer(MappedBuffer):
    """A PBO that is mapped once."""

    must_unmap = False

    def __init__(self, length: int, driver: Driver) -> None:
        if driver.es:
            from OpenGL.GLES2.EXT.buffer_storage import glBufferStorageEXT as storage
        else:
            storage = GL.glBufferStorage
        self.name = int(GL.glGenBuffers(1))
        self._length = length
        access = GL.GL_MAP_READ_BIT | GL.GL_MAP_PERSISTENT_BIT | GL.GL_MAP_COHERENT_BIT
        with self._bound():
            storage(GL.GL_PIXEL_PACK_BUFFER, length, None, access | GL.GL_CLIENT_STORAGE_BIT)
        self._memory = self._map(access)

    def map(self) -> Bytes:
        return self._memory


def pixel_buffer(length: int, driver: Driver, persistent: bool) -> Buffer:
    return PersistentBuffer(length, driver) if persistent else MappedBuffer(length)


class CopiedBuffer(Buffer):
    """A PBO, then one wide copy: for mappings that are slow to read, or cannot be shared."""

    def __init__(self, memory: Bytes, first: Buffer) -> None:
        super().__init__(memory)
        self._first = first
        self.name = first.name

    def map(self) -> Bytes:
        _native.copy(self._memory, self._first.map())
        if self._first.must_unmap:
            self._first.unmap()
        return self._memory
