"""The sound thread. The clock drives it, not the devices, so a track never stalls."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from recorder.audio.listener import Listener
from recorder.audio.mixer import Mixer
from recorder.config.spec import AudioSpec
from recorder.encode.audio import AudioEncoder
from recorder.events import Emit
from recorder.media.packet import SAMPLE_RATE, Item
from recorder.results import AudioLevel

_INTERVAL, _HURRIED_INTERVAL = 0.07, 0.01
_STALL_SECONDS = 0.4  # a device that is later than this counts as silent
_FADE = SAMPLE_RATE // 500  # at each side of a pause, which would click otherwise
_BLOCK = SAMPLE_RATE // 10


@dataclass
class _Span:
    """A stretch between pauses."""

    zero: float  # the clock's reading at which, by this span, the file began
    first: int  # sample
    end: float = math.inf


class Sound:
    def __init__(
        self,
        spec: AudioSpec,
        limit: float | None,
        write: Callable[[Item], None],
        emit: Emit,
        on_error: Callable[[Exception], None],
    ) -> None:
        self._listener = Listener(spec.devices, emit)
        inputs = self._listener.inputs
        groups = [[one] for one in inputs] if spec.separate_tracks else [inputs]
        self._tracks = [
            (
                group,
                Mixer(),
                AudioEncoder(spec.encoder, number, " + ".join(one.name for one in group)),
            )
            for number, group in enumerate(groups, 1)
        ]
        self.tracks = [encoder.track for _, _, encoder in self._tracks]
        self._write, self._on_error = write, on_error
        self._limit = limit or math.inf
        self._spans: deque[_Span] = deque()  # the render thread appends, and ends the last
        self._written = 0
        self._finishing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="sound", daemon=True)
        self._thread.start()

    def levels(self) -> list[AudioLevel]:
        return [one.level() for one in self._listener.inputs]

    def resume(self, clock: float, time: float) -> None:
        self._spans.append(_Span(clock - time, round(time * SAMPLE_RATE)))

    def pause(self, clock: float) -> None:
        for span in list(self._spans):
            span.end = min(span.end, clock)

    def finish(self) -> None:
        """Returns once all that was heard before the last pause has been passed on."""
        self.pause(time.monotonic())
        self._finishing.set()
        self._thread.join()

    def _run(self) -> None:
        try:
            while self._spans or not self._finishing.is_set():
                self._listener.poll()
                self._catch_up()
                if self._finishing.wait(_INTERVAL) and self._spans:
                    time.sleep(_HURRIED_INTERVAL)
            for _, _, encoder in self._tracks if self._written else ():
                for packet in encoder.close():
                    self._write(packet)
        except Exception as error:
            self._on_error(error)
        finally:
            self._listener.close()

    def _catch_up(self) -> None:
        now, inputs = time.monotonic(), self._listener.inputs
        heard = min((one.aligner.until for one in inputs if one.device), default=-math.inf)
        horizon = min(max(heard, now - _STALL_SECONDS), now - _HURRIED_INTERVAL)
        while self._spans:
            span = self._spans[0]
            end = min(span.end, span.zero + self._limit)
            goal = round((min(end, horizon) - span.zero) * SAMPLE_RATE)
            while self._written < goal:
                self._encode(span, min(goal - self._written, _BLOCK), end)
            if end > horizon:
                return
            self._spans.popleft()
        for one in inputs:
            one.aligner.forget_before(horizon - 1)

    def _encode(self, span: _Span, count: int, end: float) -> None:
        clock, last = span.zero + self._written / SAMPLE_RATE, (end - span.zero) * SAMPLE_RATE
        fade = None
        if self._written < span.first + _FADE or self._written + count > last - _FADE:
            places = self._written + np.arange(count)
            fade = (np.minimum(places - span.first, last - places) / _FADE).clip(0, 1)
        for group, mixer, encoder in self._tracks:
            samples = mixer.mix([one.aligner.read(clock, count) for one in group])
            for packet in encoder.encode(samples if fade is None else np.float32(fade) * samples):
                self._write(packet)
        self._written += count
