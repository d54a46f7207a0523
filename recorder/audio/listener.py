"""Keeps listening to what was asked for, while devices and servers come and go."""

import logging
import math
import time
from collections.abc import Sequence

import numpy as np

from recorder import events
from recorder.audio.aligner import Aligner
from recorder.audio.pulse import ANSWER_SECONDS, AudioServer, Tap
from recorder.errors import CaptureError, UsageError
from recorder.events import Emit
from recorder.results import AudioLevel

_RETRY_SECONDS = 0.5
_LEVEL_SECONDS = 0.3
_SILENCE_DB = -100.0

log = logging.getLogger(__name__)


class Input:
    def __init__(self, name: str) -> None:
        self.name = name
        self.aligner = Aligner()
        self.tap: Tap | None = None
        self.device: str | None = None  # that is being heard
        self.retry_at = 0.0
        self._peak, self._peak_at = 0.0, 0.0

    def read(self, now: float) -> None:
        if self.tap and (heard := self.tap.read()):
            self.aligner.add(*heard)
            peak = float(np.abs(heard[0]).max())
            if peak >= self._peak or now > self._peak_at + _LEVEL_SECONDS:
                self._peak, self._peak_at = peak, now

    def level(self) -> AudioLevel:
        peak = self._peak if time.monotonic() < self._peak_at + 2 * _LEVEL_SECONDS else 0.0
        decibels = max(_SILENCE_DB, 20 * math.log10(peak or 1e-9))
        return AudioLevel(self.name, self.device, round(decibels, 1))

    def disconnect(self) -> None:
        if self.tap:
            self.tap.close()
        self.tap = None
        self.aligner.restart()


class Listener:
    """One thread at a time uses it."""

    def __init__(self, names: Sequence[str], emit: Emit) -> None:
        """Returns once every device is open, and raises if one cannot be."""
        self.inputs = [Input(name) for name in names]
        self._emit: Emit = lambda _: None  # The first opening is not an event.
        self._server = AudioServer()
        self._retry_at = 0.0
        try:
            self._open()
        except BaseException:
            self.close()
            raise
        self._emit = emit

    def _open(self) -> None:
        devices = self._server.wait_for_devices()
        for one in self.inputs:
            if one.name not in devices.by_name:
                choices = ", ".join(device.name for device in devices.listed) or "none"
                raise UsageError(f"there is no sound device {one.name!r}; there are: {choices}")
        give_up = time.monotonic() + ANSWER_SECONDS
        while missing := [one.name for one in self.inputs if not one.device]:
            if time.monotonic() > give_up:
                raise CaptureError(f"cannot listen to {missing[0]}: {self._server.problem}")
            self.poll()
            time.sleep(0.001)

    def poll(self) -> None:
        now = time.monotonic()
        if not self._server.pump():
            for one in self.inputs:
                one.disconnect()
                self._report(one, None, "the sound server went away")
            if now >= self._retry_at:
                self._server.close()
                self._server, self._retry_at = AudioServer(ask_display=False), now + _RETRY_SECONDS
        elif devices := self._server.devices:
            for one in self.inputs:
                self._follow(one, devices.by_name.get(one.name), now)
                one.read(now)
            self._server.pump()  # This sends the timing requests that reading has queued.

    def _follow(self, one: Input, wanted: str | None, now: float) -> None:
        if one.tap and (one.tap.lost or one.tap.device != wanted):
            if one.tap.lost or not wanted:
                self._report(one, None, "the device went away")
            # Another device can be tried at once. The same one would fail again.
            one.retry_at = now + _RETRY_SECONDS if one.tap.device == wanted else now
            one.disconnect()
        if wanted and not one.tap and now >= one.retry_at:
            one.tap = Tap(self._server, wanted)
        if one.tap and one.tap.ready:
            self._report(one, one.tap.device)

    def _report(self, one: Input, device: str | None, cause: str = "") -> None:
        before, one.device = one.device, device
        if device and device != before:
            log.info("audio: %s is %s", one.name, device)
            event = events.AudioChanged if before else events.AudioBack
            self._emit(event(one.name, device))
        elif before and not device:
            self._emit(events.AudioLost(one.name, before, cause))

    def close(self) -> None:
        for one in self.inputs:
            one.disconnect()
        self._server.close()
