"""Two things that only a measurement tells about a driver's PBOs."""

import logging
import time
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from recorder import _native
from recorder.gl.buffers import Buffer, CopiedBuffer, pixel_buffer
from recorder.gl.driver import GL, Driver
from recorder.gl.surface import Surface
from recorder.media.frame import Bytes
from recorder.media.geometry import Size

_SIDE = 512
_ROUNDS = 5

log = logging.getLogger(__name__)


class Calibration(NamedTuple):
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


def _best(work: Callable[[], object], between: Callable[[], object] = lambda: None) -> float:
    times = []
    for _ in range(_ROUNDS):
        between()
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


@cache
def calibrate(driver: Driver, persistent: bool) -> Calibration:
    """Takes a few milliseconds, and changes the bindings that the passes change."""
    stride, length = 4 * _SIDE, 4 * _SIDE * _SIDE
    surface, ordinary = Surface(Size(_SIDE, _SIDE)), np.zeros(length, np.uint8)
    buffer = pixel_buffer(length, driver, persistent)
    GL.glBindFramebuffer(GL.GL_READ_FRAMEBUFFER, surface.framebuffer)

    def read_narrowly(memory: Bytes) -> None:
        memory.view(np.uint64)[::2].max()

    def copy_and_read() -> None:
        _native.copy(ordinary, mapped)
        read_narrowly(ordinary)

    blocking = _best(lambda: Buffer(ordinary).read(0, _SIDE, stride), GL.glFinish)
    trigger = _best(lambda: buffer.read(0, _SIDE, stride), GL.glFinish)
    GL.glFinish()
    mapped = buffer.map()
    found = Calibration(
        trigger / blocking, _best(lambda: read_narrowly(mapped)), _best(copy_and_read)
    )
    buffer.close()
    surface.close()
    return found


def pixel_buffers(
    driver: Driver, length: int, count: int, persistent: bool, copy: bool | None = None
) -> list[Buffer]:
    """PBOs whose frames are quick to read. With `copy` None, the calibration decides."""
    buffers = [pixel_buffer(length, driver, persistent) for _ in range(count)]
    if copy is None:
        copy = calibrate(driver, persistent).copy_first
    mapping = "mapped once" if persistent else "mapped for each frame"
    log.info(
        "readback: PBOs that are %s, and read %s", mapping, "by a copy" if copy else "in place"
    )
    if copy:
        return [CopiedBuffer(np.zeros(length, np.uint8), buffer) for buffer in buffers]
    return buffers
