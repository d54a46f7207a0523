"""Checks the GPU's pictures. A wrong one is redrawn, and after a second the CPU takes over."""

import contextlib
import math
import time
from collections import deque
from collections.abc import Callable, Iterator

from recorder import events
from recorder.convert.base import Converter
from recorder.convert.cpu import CpuConverter
from recorder.convert.gpu import GpuConverter
from recorder.convert.reference import Reference, reference_of, sample_of
from recorder.errors import CaptureError
from recorder.filters.overlay import sprites_drawn
from recorder.media.frame import Damage, Frame, FrameInfo, Picture, PixelsNeeded
from recorder.media.geometry import Size

_SWEEP_INTERVAL, _SWEEP_STEP = 0.5, 16  # Each interval checks one pair of rows in every 16.
_TRUSTED_AFTER = 60.0  # A GPU that goes wrong again within this many seconds is given up.
_WRONG = "the GPU gave a wrong picture"


class CheckedConverter(Converter):
    """Converts on the GPU. The encode thread compares a few rows with the CPU's result."""

    def __init__(
        self, size: Size, gpu: GpuConverter, report: Callable[[events.Event], None]
    ) -> None:
        self._size, self._gpu, self._report = size, gpu, report
        self._cpu = CpuConverter(size)
        self._expected: deque[Reference | None] = deque()  # one for each picture on its way
        # The encode thread sets these two.
        self._needs_redraw = False
        self._failure: str | None = None
        # The render thread owns the rest.
        self._at_work: Converter = gpu
        self._last: tuple[Frame, int, FrameInfo | None] | None = None
        self._redrawn_at = self._swept_at = -math.inf
        self._sweeps = 0

    @property
    def kind(self) -> str:
        return self._at_work.kind

    def reserve(self, timeout: float = 0) -> bool:
        if self._failure and self._at_work is self._gpu:
            self._give_up(self._failure)
        return self._at_work.reserve(timeout)

    def _give_up(self, cause: str) -> None:
        self._gpu.finish()
        self._at_work = self._cpu
        self._cpu.reserve()
        self._report(events.ConverterChanged(self.kind, cause))

    def submit(self, frame: Frame, tick: int, info: FrameInfo | None = None) -> None:
        before, self._last = self._last and self._last[0], (frame, tick, info)
        if self._at_work is self._gpu:
            try:
                if before and before.is_texture and not frame.is_texture:
                    raise CaptureError("frames no longer come as textures")
                self._submit_to_gpu(frame, tick, info, whole=not before)
                return
            except CaptureError as error:
                self._give_up(str(error))
        if frame.is_texture:
            raise PixelsNeeded("the GPU has failed")
        self._cpu.submit(frame, tick, info)

    def _submit_to_gpu(self, frame: Frame, tick: int, info: FrameInfo | None, whole: bool) -> None:
        now = time.monotonic()
        if self._needs_redraw:
            if now - self._redrawn_at < _TRUSTED_AFTER:
                raise CaptureError(f"{_WRONG} again")
            self._gpu.forget()
            self._needs_redraw, self._redrawn_at, whole = False, now, True
            info = info and info._replace(damage=Damage([frame.size.rect]))
            self._report(events.Redrawn(_WRONG))
        self._expected.append(self._reference(frame, now, whole))
        self._gpu.submit(frame, tick, info)

    def _reference(self, frame: Frame, now: float, whole: bool) -> Reference | None:
        size = self._size
        if frame.is_texture:  # Its pixels never reach our memory.
            return None
        if whole:
            return reference_of(frame, size)
        pairs = []
        if frame.damage:
            changed = frame.damage[0].fitted(frame.size, size)
            pairs.append(min(changed.y + changed.height // 2, size.height - 1) // 2)
        if now - self._swept_at >= _SWEEP_INTERVAL:
            self._swept_at, self._sweeps = now, self._sweeps + 1
            pairs += range(self._sweeps % _SWEEP_STEP, size.height // 2, _SWEEP_STEP)
        return sample_of(frame, size, pairs) if pairs else None

    def finish(self) -> None:
        self._gpu.finish()
        self._cpu.finish()

    def pictures(self) -> Iterator[Picture]:
        last_tick = -1
        for source in (self._checked_pictures(), self._cpu.pictures()):
            for picture in source:
                last_tick = picture.tick
                yield picture
                del picture  # Its slot must not stay taken while we wait for the next.
        # The render thread has finished, so its last frame holds still.
        if self._last and self._last[1] > last_tick and not self._last[0].is_texture:
            frame, tick, info = self._last
            with sprites_drawn(frame):
                nv12 = reference_of(frame, self._size).nv12
            yield Picture(nv12, tick, None, info)

    def _checked_pictures(self) -> Iterator[Picture]:
        """Yields the GPU's pictures, but none from a wrong one until that has been redrawn."""
        is_wrong = False
        try:
            for picture in self._gpu.pictures():
                expected = self._expected.popleft()
                if expected and expected.rows is None:
                    if is_wrong := not expected.matches(picture.array):
                        self._failure = _WRONG
                    yield picture._replace(array=expected.nv12) if is_wrong else picture
                elif not is_wrong and expected and not expected.matches(picture.array):
                    is_wrong = self._needs_redraw = True
                elif not is_wrong:
                    yield picture
                del picture, expected
        except CaptureError as error:
            self._failure = str(error)

    def close(self) -> None:
        self._cpu.close()
        if self._at_work is self._gpu and not self._failure:  # A GPU that has hung would keep us.
            with contextlib.suppress(CaptureError):
                self._gpu.close()
