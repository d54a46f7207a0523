"""The notes that tell when things happened, on each clock."""

import time
from collections.abc import Callable

from recorder.media.clock import Pacer
from recorder.media.geometry import Rect, Size
from recorder.media.packet import Item, Note
from recorder.sources.canvas import Canvas


def stamped(kind: str, at: float, clock: float, **details: object) -> Note:
    wall = time.time() - (time.monotonic() - clock)
    return Note(kind, at, {"wall": round(wall, 6), "monotonic": round(clock, 6), **details})


class FrameLog:
    """One note for each frame, in the frame's own coordinates."""

    def __init__(
        self, write: Callable[[Item], None], pacer: Pacer, frame: Size, constant_rate: bool
    ) -> None:
        self._write, self._pacer, self._frame = write, pacer, frame
        self._constant_rate = constant_rate
        self._last_tick = -1

    def add(self, tick: int, clock: float, canvas: Canvas, changed: list[Rect]) -> None:
        size, pointer = canvas.size, canvas.pointer_position
        place = size.rect if size.even == self._frame else size.fitted_in(self._frame)

        def in_frame(rect: Rect) -> Rect:
            return rect.scaled(size, place.size).moved(place.x, place.y)

        at = self._pacer.time_of(tick)
        for repeated in range(self._last_tick + 1, tick) if self._constant_rate else ():
            then = self._pacer.time_of(repeated)
            self._write(stamped("frame", then, clock - (at - then), changed=[], pointer=None))
        pointer = pointer and in_frame(Rect(*pointer, 1, 1))[:2]
        self._write(stamped("frame", at, clock, changed=[*map(in_frame, changed)], pointer=pointer))
        self._last_tick = tick
