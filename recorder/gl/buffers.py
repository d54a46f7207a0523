"""The kinds of memory that a frame can be read back into, and a measured choice among them."""

import contextlib
import ctypes
import logging
import math
import time
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from OpenGL.raw.GL.VERSION.GL_1_0 import glReadPixels

from recorder import _native
from recorder.errors import CaptureError
from recorder.gl.driver import GL, Driver, integer
from recorder.gl.surface import Surface
from recorder.media.frame import Bytes
from recorder.media.geometry import Size

PINNED_MEMORY_TARGET = 0x9160  # GL_EXTERNAL_VIRTUAL_MEMORY_BUFFER_AMD
_LONGEST_WAIT = 10.0  # A GPU that takes more seconds than this over one frame has hung.


def new_fence() -> Any:
    fence = GL.glFenceSync(GL.GL_SYNC_GPU_COMMANDS_COMPLETE, 0)
    # Without a flush, another context could wait for ever on a fence that was never sent.
    GL.glFlush()
    return fence


def wait_for_fence(fence: Any, timeout: float = math.inf) -> bool:
    """Returns whether the fence signalled in time, and deletes it if so."""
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


def pin(memory: Bytes) -> int:
    """Returns a buffer object whose storage is `memory`, which must begin on a page."""
    name = int(GL.glGenBuffers(1))
    GL.glBindBuffer(PINNED_MEMORY_TARGET, name)
    pointer = ctypes.c_void_p(memory.ctypes.data)
    GL.glBufferData(PINNED_MEMORY_TARGET, memory.size, pointer, GL.GL_STREAM_READ)
    GL.glBindBuffer(PINNED_MEMORY_TARGET, 0)
    return name


class Buffer:
    """Ordinary memory to read a frame into. A read returns only when the pixels are there."""

    name = 0  # of the buffer object
    must_unmap = False
    is_asynchronous = False  # whether `read` returns before the pixels are there

    def __init__(self, memory: Bytes) -> None:
        self._memory = memory

    def read(self, top: int, rows: int, stride: int) -> None:
        GL.glBindBuffer(GL.GL_PIXEL_PACK_BUFFER, self.name)
        start = ctypes.c_void_p(top * stride + (0 if self.name else self._memory.ctypes.data))
        glReadPixels(0, top, stride // 4, rows, GL.GL_RGBA, GL.GL_UNSIGNED_BYTE, start)

    def map(self) -> Bytes:
        return self._memory

    def unmap(self) -> None:
        """Undoes `map`. Call it only if `must_unmap` is set, and in the context that mapped."""

    def close(self) -> None:
        if self.name:
            GL.glDeleteBuffers(1, [self.name])


class PinnedBuffer(Buffer):
    """Our own memory, which the GPU writes to directly."""

    is_asynchronous = True

    def __init__(self, memory: Bytes) -> None:
        super().__init__(memory)
        self.name = pin(memory)


class MappedBuffer(Buffer):
    """A PBO that is mapped for each frame."""

    must_unmap = is_asynchronous = True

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
        mapped = (ctypes.c_ubyte * self._length).from_address(address)
        return np.frombuffer(memoryview(mapped), np.uint8)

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

    is_asynchronous = True

    def __init__(self, memory: Bytes, first: Buffer) -> None:
        super().__init__(memory)
        self._first = first
        self.name = first.name

    def map(self) -> Bytes:
        _native.copy(self._memory, self._first.map())
        if self._first.must_unmap:
            self._first.unmap()
        return self._memory


_SIDE = 512
_ROUNDS = 5

log = logging.getLogger(__name__)


class Calibration(NamedTuple):
    """The measured costs of reading through a PBO on one driver."""

    trigger_share: float  # of the time that a synchronous read blocks
    mapped_read: float  # seconds for an encoder's narrow reads of mapped memory
    copied_read: float  # seconds for one wide copy, and the same reads of the copy

    @property
    def asynchronous(self) -> bool:
        return self.trigger_share < 0.5

    @property
    def copy_first(self) -> bool:
        # Uncached memory is ten times slower or more; the margin keeps noise from deciding.
        return self.mapped_read > 2 * self.copied_read


def _best_time(work: Callable[[], object], between: Callable[[], object] = lambda: None) -> float:
    times = []
    for _ in range(_ROUNDS):
        between()
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


@cache
def calibrate(driver: Driver, persistent: bool) -> Calibration:
    """Measures a PBO. That takes a few milliseconds, and changes the bindings that passes do."""
    stride, length = 4 * _SIDE, 4 * _SIDE * _SIDE
    surface, ordinary = Surface(Size(_SIDE, _SIDE)), np.zeros(length, np.uint8)
    buffer = pixel_buffer(length, driver, persistent)
    GL.glBindFramebuffer(GL.GL_READ_FRAMEBUFFER, surface.framebuffer)

    def read_narrowly(memory: Bytes) -> None:
        memory.view(np.uint64)[::2].max()

    def copy_and_read() -> None:
        _native.copy(ordinary, mapped)
        read_narrowly(ordinary)

    blocking = _best_time(lambda: Buffer(ordinary).read(0, _SIDE, stride), GL.glFinish)
    trigger = _best_time(lambda: buffer.read(0, _SIDE, stride), GL.glFinish)
    GL.glFinish()
    mapped = buffer.map()
    mapped_read, copied_read = _best_time(lambda: read_narrowly(mapped)), _best_time(copy_and_read)
    buffer.close()
    surface.close()
    return Calibration(trigger / blocking, mapped_read, copied_read)


def pixel_buffers(
    driver: Driver, length: int, count: int, persistent: bool, copy: bool | None = None
) -> list[Buffer]:
    """Returns PBOs whose frames are quick to read. If `copy` is None, a calibration decides."""
    buffers = [pixel_buffer(length, driver, persistent) for _ in range(count)]
    if copy is None:
        copy = calibrate(driver, persistent).copy_first
    mapping = "mapped once" if persistent else "mapped for each frame"
    reading = "by a copy" if copy else "in place"
    log.info("readback: PBOs that are %s, and read %s", mapping, reading)
    if copy:
        return [CopiedBuffer(np.zeros(length, np.uint8), buffer) for buffer in buffers]
    return buffers
