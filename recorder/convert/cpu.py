"""The native path: SIMD conversion of what changed, into three slots of ordinary memory."""

import contextlib
import queue
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from recorder import _native
from recorder.filters.fit import Fitter
from recorder.gl.frame import lend
from recorder.gl.layout import Layout
from recorder.media.frame import Bytes, Picture, Pixels, channels
from recorder.media.geometry import MAX_RECTS, Rect, Size, clipped, simplified

SLOTS = 3


@dataclass(eq=False)
class _Slot:
    memory: Bytes
    array: Bytes
    stale: list[Rect] | None = None  # None is all of it. Only the render thread uses it.


class CpuConverter:
    kind = "cpu"

    def __init__(self, frame: Size, format: str = "nv12") -> None:
        """With the format bgra, the pixels are only copied."""
        self._layout = Layout.of(format, frame)
        self._fitter = Fitter(frame, pads=format == "nv12")
        memories = [np.zeros(self._layout.bytes, np.uint8) for _ in range(SLOTS)]
        self._slots = [_Slot(memory, self._layout.array(memory)) for memory in memories]
        # Last in, first out: while the encoder keeps up, one slot does all, and stays in cache.
        self._free: queue.LifoQueue[_Slot] = queue.LifoQueue()
        self._ready: queue.SimpleQueue[tuple[_Slot, int, list[Rect]] | None] = queue.SimpleQueue()
        self._reserved: _Slot | None = None
        for slot in self._slots:
            self._free.put(slot)

    def reserve(self, timeout: float = 0) -> bool:
        if self._reserved is None:
            with contextlib.suppress(queue.Empty):
                self._reserved = self._free.get(timeout=timeout)
        return self._reserved is not None

    def submit(self, pixels: Pixels, changed: list[Rect], tick: int) -> None:
        slot, self._reserved = self._reserved, None
        assert slot is not None
        pixels, changed = self._fitter.fit(pixels, changed)
        whole = Size(*pixels.shape[::-1]).rect
        for other in self._slots:
            if other is not slot and other.stale is not None:
                # A slot that has long been out of use is converted afresh.
                other.stale = other.stale + changed if len(other.stale) < 4 * MAX_RECTS else None
        due = [whole] if slot.stale is None else simplified(slot.stale + changed)
        for rect in clipped(due, whole):
            if self._layout.format == "nv12":
                _native.to_nv12(slot.array, pixels, rect)
            else:
                slot.array[rect.slices] = channels(pixels[rect.slices])
        slot.stale = []
        self._ready.put((slot, tick, changed))

    def finish(self) -> None:
        self._ready.put(None)

    def pictures(self) -> Iterator[Picture]:
        for slot, tick, changed in iter(self._ready.get, None):
            yield Picture(self._lend(slot), tick, changed)

    def _lend(self, slot: _Slot) -> Bytes:
        memory, give_back = slot.memory, partial(self._free.put, slot)
        return self._layout.array(lend(memory.ctypes.data, memory.size, memory, give_back))

    def close(self) -> None:
        self._slots.clear()
