"""The GPU path in a context that belongs to somebody else.

Its owner may destroy the context at any moment between two calls. So only the owner's thread ever
touches OpenGL or its memory, and the encoder gets a copy.
"""

import math
import queue
import threading
from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from recorder import _native
from recorder.convert.base import SLOTS, Converter
from recorder.gl.buffers import pixel_buffers
from recorder.gl.driver import Driver
from recorder.gl.frame import Layout
from recorder.gl.passes import Passes
from recorder.gl.ring import Ring
from recorder.media.frame import NO_DAMAGE, Bytes, Frame, FrameInfo, Picture, Texture
from recorder.media.geometry import Size


class _Entry(NamedTuple):
    tick: int
    info: FrameInfo | None
    is_repeat: bool


class HostedConverter(Converter):
    """Converts in the caller's context, for one thread at a time. A repeat needs no GL or slot."""

    kind = "gpu"

    def __init__(
        self, driver: Driver, size: Size, format: str, is_current: Callable[[], bool]
    ) -> None:
        self._is_current = is_current  # whether the caller's context is current
        self._layout = layout = Layout.of(format, size)
        persistent = driver.persistent_mapping
        self._ring = Ring(layout, pixel_buffers(driver, layout.bytes, SLOTS, persistent, False))
        self._passes = Passes(driver, layout)
        self._room = threading.Semaphore(SLOTS)  # for frames on their way to the encoder
        self._waiting: deque[_Entry] = deque()  # The first of them waits for the GPU.
        self._ready: queue.SimpleQueue[tuple[_Entry, Bytes | None] | None] = queue.SimpleQueue()

    def has_room(self, timeout: float = 0) -> bool:
        """Returns whether a new frame may be submitted."""
        if found := self._room.acquire(timeout=timeout):
            self._room.release()
        return found

    def reserve(self, timeout: float = 0) -> bool:
        return True

    def submit(self, frame: Frame, tick: int, info: FrameInfo | None = None) -> None:
        entry = _Entry(tick, info, not frame.damage)
        if not entry.is_repeat:
            assert isinstance(frame.image, Texture)
            self._ring.reserve()
            self._ring.read(None, self._passes.run(frame.image))
            self._room.acquire()
        self._waiting.append(entry)
        self._pass_on_repeats()

    def _pass_on_repeats(self) -> None:
        while self._waiting and self._waiting[0].is_repeat:
            self._ready.put((self._waiting.popleft(), None))

    def collect(self, timeout: float, most: int = SLOTS) -> None:
        """Copies out the frames that the GPU finishes in time. The context must be current."""
        for _ in range(most):
            if not (self._waiting and (frame := self._ring.take(timeout, wait_for_trigger=False))):
                return
            with frame:
                _native.copy(copy := np.empty(self._layout.bytes, np.uint8), frame.memory)
            self._ready.put((self._waiting.popleft(), self._layout.array(copy)))
            self._pass_on_repeats()

    def drain(self) -> None:
        if self._is_current():
            self.collect(math.inf)

    def abandon(self) -> int:
        """Gives up the frames in a context that is out of reach. Returns how many there were."""
        lost = sum(not entry.is_repeat for entry in self._waiting)
        self._waiting = deque(entry for entry in self._waiting if entry.is_repeat)
        self._pass_on_repeats()
        return lost

    def finish(self) -> None:
        self._ready.put(None)

    def pictures(self) -> Iterator[Picture]:
        last = None
        for entry, array in iter(self._ready.get, None):
            if array is not None:
                yield Picture(last := array, entry.tick, None, entry.info)
                self._room.release()
            elif last is not None:
                yield Picture(last, entry.tick, NO_DAMAGE, entry.info)

    def close(self) -> None:
        """Frees the OpenGL objects. The context must be current."""
        self._ring.close()
        self._passes.close()
