"""Keeps listening to what was asked for, while devices, programs and servers come and go."""

import time
from collections.abc import Sequence

from recorder.audio.inputs import RETRY_SECONDS, ProgramInput, input_for
from recorder.audio.pulse import AudioServer
from recorder.errors import CaptureError
from recorder.events import Emit
from recorder.system.liveness import PULSE_DEADLINE
from recorder.system.logs import Warnings

_USUAL_INTERVAL = 0.07
# A program's new stream is heard only from the moment that we have joined it.
_WATCHFUL_INTERVAL, _JOINING_INTERVAL = 0.025, 0.003


class Listener:
    """Keeps the inputs connected to the audio server. One thread at a time may use it."""

    def __init__(self, names: Sequence[str], emit: Emit, warnings: Warnings) -> None:
        """Opens every device before it returns, and raises if one cannot be opened."""
        self.inputs = [input_for(name, warnings) for name in names]
        self._follows_programs = any(isinstance(one, ProgramInput) for one in self.inputs)
        self._server = AudioServer(follows_programs=self._follows_programs)
        self._retry_at = self._settled_at = 0.0
        try:
            self._open()
        except BaseException:
            self.close()
            raise
        for one in self.inputs:  # The first opening is not an event.
            one.emit = emit

    def _open(self) -> None:
        devices = self._server.wait_for_devices()
        for one in self.inputs:
            one.check(devices)
        give_up = time.monotonic() + PULSE_DEADLINE
        while missing := [one.name for one in self.inputs if not one.device]:
            if time.monotonic() > give_up:
                raise CaptureError(f"cannot listen to {missing[0]}: {self._server.problem}")
            self.poll()
            time.sleep(0.001)

    @property
    def interval(self) -> float:
        """The seconds until `poll` should be called again."""
        if not self._follows_programs:
            return _USUAL_INTERVAL
        now = time.monotonic()
        if not (self._server.is_asking or any(one.is_connecting for one in self.inputs)):
            self._settled_at = now
        is_joining = 0 < now - self._settled_at < RETRY_SECONDS
        return _JOINING_INTERVAL if is_joining else _WATCHFUL_INTERVAL

    def poll(self) -> None:
        now = time.monotonic()
        if not self._server.pump():
            for one in self.inputs:
                one.disconnect()
                one.report(None, "the audio server went away")
            if now >= self._retry_at:
                self._server.close()
                self._server = AudioServer(
                    ask_display=False, follows_programs=self._follows_programs
                )
                self._retry_at = now + RETRY_SECONDS
        elif devices := self._server.devices:
            for one in self.inputs:
                one.follow(self._server, devices, now)
                one.listen(now)
            self._server.pump()  # This sends the timing requests that reading has queued.

    def close(self) -> None:
        for one in self.inputs:
            one.disconnect()
        self._server.close()
