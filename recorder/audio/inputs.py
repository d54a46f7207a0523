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


class _Stream:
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
    """Listens to what one --audio names, and mixes its streams into one signal."""

    def __init__(self, name: str, warnings: Warnings) -> None:
        self.name = name
        self.device: str | None = None  # the one that is being heard
        self.emit: events.Emit = lambda _: None
        self._warnings = warnings
        self._streams: dict[int, _Stream] = {}
        self._mixer = Mixer()
        self._peak, self._peak_at = 0.0, 0.0

    @abstractmethod
    def check(self, devices: Devices) -> None:
        """Raises if this input cannot be listened to. It is called once, at the start."""

    @abstractmethod
    def follow(self, server: AudioServer, devices: Devices, now: float) -> None: ...

    @property
    def is_connecting(self) -> bool:
        return any(stream.tap and not stream.tap.ready for stream in self._streams.values())

    @property
    def heard_until(self) -> float:
        ready = (one for one in self._streams.values() if one.tap and one.tap.ready)
        return min((stream.aligner.until for stream in ready), default=-math.inf)

    def listen(self, now: float) -> None:
        for stream in self._streams.values():
            if stream.tap and (heard := stream.tap.read()):
                stream.aligner.add(*heard)
                peak = float(np.abs(heard[0]).max())
                if peak >= self._peak or now > self._peak_at + _LEVEL_SECONDS:
                    self._peak, self._peak_at = peak, now

    def read(self, clock: float, count: int) -> Samples:
        signals = [stream.aligner.read(clock, count) for stream in self._streams.values()]
        return self._mixer.mix(signals or [np.zeros((2, count), np.float32)])

    def forget_before(self, clock: float) -> None:
        for stream in self._streams.values():
            stream.aligner.forget_before(clock)

    def level(self) -> AudioLevel:
        peak = self._peak if time.monotonic() < self._peak_at + 2 * _LEVEL_SECONDS else 0.0
        decibels = max(_SILENCE_DB, 20 * math.log10(peak or 1e-9))
        return AudioLevel(self.name, self.device, round(decibels, 1))

    def disconnect(self) -> None:
        for stream in self._streams.values():
            stream.disconnect()

    def report(self, device: str | None, cause: str = "") -> None:
        before, self.device = self.device, device
        if device and device != before:
            log.info("audio: %s is %s", self.name, device)
            self.emit((events.AudioChanged if before else events.AudioBack)(self.name, device))
        elif before and not device:
            self.emit(events.AudioLost(self.name, before, cause))


class DeviceInput(Input):
    """Listens to one device, and follows the name if it comes to mean another device."""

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
        if not self._streams:
            self._streams[0] = _Stream()
        stream, wanted = self._streams[0], devices.by_name.get(self.name)
        if stream.tap and (stream.tap.lost or stream.tap.device != wanted):
            if stream.tap.lost or not wanted:
                self.report(None, "the device went away")
            # Another device can be tried at once, but the same one would only fail again.
            stream.retry_at = now + RETRY_SECONDS if stream.tap.device == wanted else now
            stream.disconnect()
        if wanted and not stream.tap and now >= stream.retry_at:
            stream.tap = Tap(server, wanted)
        if stream.tap and stream.tap.ready:
            self.report(wanted)
        muted = f"{self.name} is muted, so it gives silence"
        if wanted in devices.muted:
            self._warnings.add(muted)
        else:
            self._warnings.remove(muted)


class ProgramInput(Input):
    """Listens to each stream of a program where it plays, so the user hears no difference."""

    _silence_warning = ""

    def check(self, devices: Devices) -> None:
        if not devices.streams_of(self.name):
            playing = [one.name for one in devices.listed if one.name.startswith(APP_PREFIX)]
            names = ", ".join(playing) or "none"
            self._silence_warning = f"{self.name} plays nothing yet; these do: {names}"
            self._warnings.add(self._silence_warning)

    def follow(self, server: AudioServer, devices: Devices, now: float) -> None:
        playing = devices.streams_of(self.name)
        for index in playing - self._streams.keys():
            self._streams[index] = _Stream()
            self._warnings.remove(self._silence_warning)
        for index, stream in list(self._streams.items()):
            if stream.tap and (stream.tap.lost or index not in playing):
                stream.disconnect()
            if index in playing:
                stream.wanted_at = now
                if not stream.tap and now >= stream.retry_at:
                    stream.tap, stream.retry_at = Tap(server, index), now + RETRY_SECONDS
            elif now > stream.wanted_at + _DRAIN_SECONDS:
                del self._streams[index]
        if not self.is_connecting:
            self.report(self.name)


def input_for(name: str, warnings: Warnings) -> Input:
    return (ProgramInput if name.startswith(APP_PREFIX) else DeviceInput)(name, warnings)
