"""The audio thread. The clock drives it, not the devices, so a track never stalls."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from recorder.audio.listener import Listener
from recorder.audio.mixer import Mixer
from recorder.config.spec import AudioSpec
from recorder.events import Emit
from recorder.media.packet import SAMPLE_RATE, AudioTrack, Item, Packet, Samples
from recorder.results import AudioLevel
from recorder.system.liveness import DEVICE_DEADLINE, Watchdog
from recorder.system.logs import Warnings

_HURRIED_INTERVAL = 0.01
_FADE = SAMPLE_RATE // 500  # Without a fade at each side, a pause would click.
_BLOCK = SAMPLE_RATE // 10


@dataclass
class _Span:
    """A stretch between pauses."""

    zero: float  # The clock's reading minus this is the time in the file.
    first: int  # the number of its first sample
    end: float = math.inf  # on the clock


class _TrackEncoder(Protocol):
    track: AudioTrack

    def encode(self, samples: Samples) -> list[Packet]: ...

    def close(self) -> list[Packet]: ...


class AudioLoop:
    """Reads, mixes and encodes a recording's audio tracks, on a thread of its own."""

    def __init__(
        self,
        spec: AudioSpec,
        open_encoder: Callable[[str, int, str], _TrackEncoder],
        emit: Emit,
        warnings: Warnings,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        """Opens the devices. Nothing is encoded until `start` and `resume`."""
        self._listener = Listener(spec.devices, emit, warnings)
        self._clock = clock
        inputs = self._listener.inputs
        groups = [[one] for one in inputs] if spec.separate_tracks else [inputs]
        self._tracks = []
        for number, group in enumerate(groups, 1):
            title = " + ".join(one.name for one in group)
            self._tracks.append((group, Mixer(), open_encoder(spec.encoder, number, title)))
        self.tracks = tuple(encoder.track for _, _, encoder in self._tracks)
        self._spans: deque[_Span] = deque()  # The render thread appends one, and ends the last.
        self._written = 0
        self._finishing = threading.Event()
        self._thread: threading.Thread | None = None

    def start(
        self,
        write: Callable[[Item], None],
        limit: float | None,
        watchdog: Watchdog,
        fail: Callable[[Exception], None],
    ) -> None:
        self._write, self._limit = write, limit or math.inf
        self._watchdog, self._fail = watchdog, fail
        self._thread = threading.Thread(target=self._run, name="audio", daemon=True)
        self._thread.start()

    def levels(self) -> list[AudioLevel]:
        return [one.level() for one in self._listener.inputs]

    def resume(self, clock: float, time: float) -> None:
        self._spans.append(_Span(clock - time, round(time * SAMPLE_RATE)))

    def pause(self, clock: float) -> None:
        for span in list(self._spans):
            span.end = min(span.end, clock)

    def skip(self, start: float, end: float, time: float) -> None:
        """Leaves out that stretch of the clock, unless the audio has been paused."""
        if any(span.end == math.inf for span in list(self._spans)):
            self.pause(start)
            self.resume(end, time)

    def finish(self) -> None:
        """Returns once all that was heard before the last pause has been passed on."""
        self.pause(self._clock())
        self._finishing.set()
        assert self._thread
        self._watchdog.join(self._thread)

    def close(self) -> None:
        if not (self._thread and self._thread.is_alive()):
            self._listener.close()

    def _run(self) -> None:
        try:
            with self._watchdog.watching("the audio thread") as progress:
                while self._spans or not self._finishing.is_set():
                    with progress:
                        self._listener.poll()
                        self._catch_up()
                    if self._finishing.wait(self._listener.interval) and self._spans:
                        time.sleep(_HURRIED_INTERVAL)
            if self._written:
                for _, _, encoder in self._tracks:
                    for packet in encoder.close():
                        self._write(packet)
        except Exception as error:
            self._fail(error)

    def _catch_up(self) -> None:
        now, inputs = self._clock(), self._listener.inputs
        heard = min((one.heard_until for one in inputs if one.device), default=-math.inf)
        horizon = min(max(heard, now - DEVICE_DEADLINE), now - _HURRIED_INTERVAL)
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
            one.forget_before(horizon - 1)

    def _encode(self, span: _Span, count: int, end: float) -> None:
        clock, last = span.zero + self._written / SAMPLE_RATE, (end - span.zero) * SAMPLE_RATE
        fade = None
        if self._written < span.first + _FADE or self._written + count > last - _FADE:
            places = self._written + np.arange(count)
            fade = (np.minimum(places - span.first, last - places) / _FADE).clip(0, 1)
        for group, mixer, encoder in self._tracks:
            samples = mixer.mix([one.read(clock, count) for one in group])
            for packet in encoder.encode(samples if fade is None else np.float32(fade) * samples):
                self._write(packet)
        self._written += count
