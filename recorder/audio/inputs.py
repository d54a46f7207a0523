"""What one --audio stands for: a device, or all the streams of a program."""

import logging
import math
import time
from abc import ABC, abstractmethod

import numpy as np

from recorder import events
from recorder.audio.aligner import Aligner
from recorder.audio.mixer import Mixer
from recorder.audio.pulse import AudioServer, Devices, Tap
from recorder.config.parsers import APP_PREFIX
from recorder.errors import CaptureError, UsageError
from recorder.media.packet import Samples
from recorder.results import AudioLevel
from recorder.system.logs import Warnings

RETRY_SECONDS = 0.5
_LEVEL_SECONDS = 0.3
_SILENCE_DB = -100.0
_DRAIN_SECONDS = 2.0  # What a stream played before it ended is kept this long for the encoder.

log = logging.getLogger(__name__)


class _Feed:
    def __init__(self) -> None:
        self.aligner = Aligner()
        self.tap: Tap | None = None
        self.retry_at = self.wanted_at = 0.0

    def disconnect(self) -> None:
        if self.tap:
            self.tap.close()
        self.tap = None
        self.aligner.restart()


class Input(ABC):
    def __init__(self, name: str, warnings: Warnings) -> None:
        self.name = name
        self.device: str | None = None  # that is being heard
        self.emit: events.Emit = lambda _: None
        self._warnings = warnings
        self._feeds: dict[int, _Feed] = {}
        self._mixer = Mixer()
        self._peak, self._peak_at = 0.0, 0.0

    @abstractmethod
    def check(self, devices: Devices) -> None:
        """At the start: raises if it cannot be listened to."""

    @abstractmethod
    def follow(self, server: AudioServer, devices: Devices, now: float) -> None: ...

    @property
    def is_connecting(self) -> bool:
        return any(feed.tap and not feed.tap.ready for feed in self._feeds.values())

    @property
    def heard_until(self) -> float:
        heard = (feed.aligner.until for feed in self._feeds.values() if feed.tap and feed.tap.ready)
        return min(heard, default=-math.inf)

    def listen(self, now: float) -> None:
        for feed in self._feeds.values():
            if feed.tap and (heard := feed.tap.read()):
                feed.aligner.add(*heard)
                peak = float(np.abs(heard[0]).max())
                if peak >= self._peak or now > self._peak_at + _LEVEL_SECONDS:
                    self._peak, self._peak_at = peak, now

    def read(self, clock: float, count: int) -> Samples:
        signals = [feed.aligner.read(clock, count) for feed in self._feeds.values()]
        return self._mixer.mix(signals or [np.zeros((2, count), np.float32)])

    def forget_before(self, clock: float) -> None:
        for feed in self._feeds.values():
            feed.aligner.forget_before(clock)

    def level(self) -> AudioLevel:
        peak = self._peak if time.monotonic() < self._peak_at + 2 * _LEVEL_SECONDS else 0.0
        decibels = max(_SILENCE_DB, 20 * math.log10(peak or 1e-9))
        return AudioLevel(self.name, self.device, round(decibels, 1))

    def disconnect(self) -> None:
        for feed in self._feeds.values():
            feed.disconnect()

    def report(self, device: str | None, cause: str = "") -> None:
        before, self.device = self.device, device
        if device and device != before:
            log.info("audio: %s is %s", self.name, device)
            self.emit((events.AudioChanged if before else events.AudioBack)(self.name, device))
        elif before and not device:
            self.emit(events.AudioLost(self.name, before, cause))


class DeviceInput(Input):
    def check(self, devices: Devices) -> None:
        if self.name in devices.by_name:
            return
        if self.name == "mic":
            raise CaptureError(
                "there is no microphone; for what the speakers play, use --audio system"
            )
        choices = ", ".join(device.name for device in devices.listed) or "none"
        raise UsageError(f"there is no audio device {self.name!r}; there are: {choices}")

    def follow(self, server: AudioServer, devices: Devices, now: float) -> None:
        if not self._feeds:
            self._feeds[0] = _Feed()
        feed, wanted = self._feeds[0], devices.by_name.get(self.name)
        if feed.tap and (feed.tap.lost or feed.tap.device != wanted):
            if feed.tap.lost or not wanted:
                self.report(None, "the device went away")
            # Another device can be tried at once. The same one would fail again.
            feed.retry_at = now + RETRY_SECONDS if feed.tap.device == wanted else now
            feed.disconnect()
        if wanted and not feed.tap and now >= feed.retry_at:
            feed.tap = Tap(server, wanted)
        if feed.tap and feed.tap.ready:
            self.report(wanted)
        muted = f"{self.name} is muted, so it gives silence"
        if wanted in devices.muted:
            self._warnings.add(muted)
        else:
            self._warnings.remove(muted)


class ProgramInput(Input):
    """It listens in on each stream where that plays, and so changes nothing that the user hears."""

    _absence = ""

    def check(self, devices: Devices) -> None:
        if not devices.streams_of(self.name):
            playing = [one.name for one in devices.listed if one.name.startswith(APP_PREFIX)]
            self._absence = (
                f"{self.name} plays nothing yet; these do: {', '.join(playing) or 'none'}"
            )
            self._warnings.add(self._absence)

    def follow(self, server: AudioServer, devices: Devices, now: float) -> None:
        streams = devices.streams_of(self.name)
        for index in streams - self._feeds.keys():
            self._feeds[index] = _Feed()
            self._warnings.remove(self._absence)
        for index, feed in list(self._feeds.items()):
            if feed.tap and (feed.tap.lost or index not in streams):
                feed.disconnect()
            if index in streams:
                feed.wanted_at = now
                if not feed.tap and now >= feed.retry_at:
                    feed.tap, feed.retry_at = Tap(server, index), now + RETRY_SECONDS
            elif now > feed.wanted_at + _DRAIN_SECONDS:
                del self._feeds[index]
        if not self.is_connecting:
            self.report(self.name)


def input_for(name: str, warnings: Warnings) -> Input:
    return (ProgramInput if name.startswith(APP_PREFIX) else DeviceInput)(name, warnings)
