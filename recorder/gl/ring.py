"""The ring. A slot goes free → pending → mapped → free, and queues carry its ownership."""

import contextlib
import math
import queue
import threading
import time
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from recorder.errors import StateError
from recorder.gl.buffers import Buffer, MappedBuffer, new_fence, wait_for_fence
from recorder.gl.frame import Frame, Layout, lend
from recorder.media.frame import Bytes
from recorder.media.geometry import Rect


class RingFull(StateError):
    """Every slot holds a frame that is not collected yet, or not released."""


@dataclass(eq=False)
class _Slot:
    index: int
    buffer: Buffer
    # The rows that are older than the shader's target. Only the render thread uses it.
    stale: Bytes = field(repr=False)
    fence: Any = None
    tag: Any = None
    lent: bool = False


class Ring:
    """A ring of buffers to read frames into.

    One thread calls `read`. One thread calls `take`: the same, or another in a shared context.
    """

    def __init__(self, layout: Layout, buffers: list[Buffer]) -> None:
        self.layout = layout
        self._slots = [
            _Slot(index, buffer, np.ones(layout.rows, np.uint8))
            for index, buffer in enumerate(buffers)
        ]
        self._free: queue.SimpleQueue[_Slot] = queue.SimpleQueue()
        self._pending: queue.SimpleQueue[_Slot | None] = queue.SimpleQueue()  # None wakes `take`.
        self._to_unmap: queue.SimpleQueue[_Slot] = queue.SimpleQueue()
        for slot in self._slots:
            self._free.put(slot)
        self._reserved: _Slot | None = None  # The render thread owns it.
        self._oldest: _Slot | None = None  # The collector keeps it here until its fence signals.
        self._collector: int | None = None
        self._finished = False

    def reserve(self, timeout: float = 0) -> bool:
        """Reserves a slot for the next `read`, and returns whether there was one in time."""
        if self._reserved is None:
            if self._collector == threading.get_ident():
                self._unmap_returned()
            with contextlib.suppress(queue.Empty):
                self._reserved = self._free.get(timeout=timeout)
        return self._reserved is not None

    def full(self) -> RingFull:
        lent = sum(slot.lent for slot in self._slots)
        return RingFull(
            f"all {len(self._slots)} slots are in use: {len(self._slots) - lent} wait to be "
            f"collected, and {lent} are pinned by frames or arrays that you still hold. "
            "Collect sooner, copy what you keep, or ask for more slots."
        )

    def read(self, tag: Any, drawn: list[Rect]) -> None:
        """Begins to read the read framebuffer, of which `drawn` is new, into the reserved slot."""
        slot, self._reserved = self._reserved, None
        assert slot is not None
        for other in self._slots:
            for rect in drawn:
                other.stale[rect.y : rect.y + rect.height] = 1
        rows, top = slot.stale.tobytes() + b"\0", 0
        while (top := rows.find(1, top)) >= 0:
            end = rows.index(0, top)
            slot.buffer.read(top, end - top, self.layout.stride)
            top = end
        slot.stale.fill(0)
        slot.tag = tag
        if slot.buffer.is_asynchronous:
            slot.fence = new_fence()
        self._pending.put(slot)

    def take(self, timeout: float, wait_for_trigger: bool = True) -> Frame | None:
        """Returns the oldest frame, or None if it is not ready in time or none will come."""
        self._collector = threading.get_ident()
        deadline = time.monotonic() + timeout
        self._unmap_returned()
        while self._oldest is None:
            left = max(0.0, deadline - time.monotonic())
            block = wait_for_trigger and not self._finished
            try:
                self._oldest = self._pending.get(block, None if left == math.inf else left)
            except queue.Empty:
                return None
            self._unmap_returned()
        slot = self._oldest
        if slot.fence and not wait_for_fence(slot.fence, max(0.0, deadline - time.monotonic())):
            return None
        self._oldest = slot.fence = None
        memory = slot.buffer.map()
        tag, slot.tag, slot.lent = slot.tag, None, True
        lent = lend(memory.ctypes.data, self.layout.bytes, memory, partial(self._returned, slot))
        return Frame(lent, self.layout, tag, slot.index)

    def finish(self) -> None:
        """Tells the collector that no more frames will come, so that it stops waiting."""
        self._finished = True
        self._pending.put(None)

    def _returned(self, slot: _Slot) -> None:
        """Takes a slot back. Any thread may drop the last view, so this makes no OpenGL call."""
        slot.lent = False
        if slot.buffer.must_unmap:
            self._to_unmap.put(slot)
            self._pending.put(None)
        else:
            self._free.put(slot)

    def _unmap_returned(self) -> None:
        while not self._to_unmap.empty():
            slot = self._to_unmap.get()
            slot.buffer.unmap()
            self._free.put(slot)

    def close(self) -> list[_Slot]:
        """Deletes the buffers, except mappings that views still use. Returns the slots of those."""
        self.finish()
        pinned = [one for one in self._slots if one.lent and isinstance(one.buffer, MappedBuffer)]
        for slot in self._slots:
            if slot.fence:
                wait_for_fence(slot.fence)  # The GPU may still be writing to memory of ours.
                slot.fence = None
            if slot not in pinned:
                slot.buffer.close()
        return pinned
