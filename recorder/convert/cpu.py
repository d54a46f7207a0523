"""The native path: SIMD conversion of what changed, into three slots of ordinary memory."""

import queue
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from recorder import _native
from recorder.convert.base import SLOTS, Converter
from recorder.filters.fit import Scaler
from recorder.gl.frame import Layout
from recorder.media.frame import Bytes, Damage, Frame, FrameInfo, Picture, Pixels, channels
from recorder.media.geometry import MAX_RECTS, Rect, Size, clipped, simplified


@dataclass(eq=False)
class _Slot:
    array: Bytes
    # What has changed since this slot was filled. None is all of it. The render thread owns it.
    stale: list[Rect] | None = None


_Ready = tuple[_Slot, int, Damage, FrameInfo | None]


def convert_part(picture: Bytes, pixels: Pixels, rect: Rect) -> None:
    """Brings one rectangle of an NV12 or a BGRX picture up to date."""
    if picture.ndim == 2:
        _native.to_nv12(picture, pixels, rect)
    else:
        picture[rect.slices] = channels(pixels[rect.slices])


class CpuConverter(Converter):
    """Scales and converts what has changed, on the render thread."""

    kind = "cpu"

    def __init__(self, size: Size, format: str = "nv12") -> None:
        """With the format bgra, the pixels are only copied."""
        layout, self._scaler = Layout.of(format, size), Scaler(size, padded=format == "nv12")
        self._slots = [_Slot(layout.array(np.zeros(layout.bytes, np.uint8))) for _ in range(SLOTS)]
        # Last in, first out: while the encoder keeps up, one slot does all, and stays in cache.
        self._free: list[_Slot] = []
        self._returned: queue.SimpleQueue[None] = queue.SimpleQueue()  # one for each free slot
        self._ready: queue.SimpleQueue[_Ready | None] = queue.SimpleQueue()
        self._reserved: _Slot | None = None
        for slot in self._slots:
            self._give_back(slot)

    def _give_back(self, slot: _Slot) -> None:
        self._free.append(slot)
        self._returned.put(None)

    def reserve(self, timeout: float = 0) -> bool:
        if self._reserved is None:
            try:
                self._returned.get(timeout=timeout)
            except queue.Empty:
                return False
            self._reserved = self._free.pop()
        return True

    def submit(self, frame: Frame, tick: int, info: FrameInfo | None = None) -> None:
        slot, self._reserved = self._reserved, None
        assert slot is not None
        frame = self._scaler.fit(frame)
        pixels, changed, whole = frame.pixels, list(frame.damage), frame.size.rect
        for other in self._slots:
            if other is not slot and other.stale is not None:
                # A slot that has long been out of use is converted afresh.
                other.stale = other.stale + changed if len(other.stale) < 4 * MAX_RECTS else None
        due = [whole] if slot.stale is None else changed
        if slot.stale:
            due = clipped(simplified(slot.stale + changed), whole)
        for rect in due:
            convert_part(slot.array, pixels, rect)
        slot.stale = []
        self._ready.put((slot, tick, frame.damage, info))

    def finish(self) -> None:
        self._ready.put(None)

    def pictures(self) -> Iterator[Picture]:
        for slot, tick, damage, info in iter(self._ready.get, None):
            yield Picture(slot.array, tick, damage, info)
            self._give_back(slot)

    def close(self) -> None:
        self._slots.clear()
