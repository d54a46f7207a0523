"""A connection to the sound server, and its list of devices."""

import os
import time
from contextlib import closing
from typing import Any, NamedTuple

from recorder.audio import libpulse
from recorder.errors import CaptureError
from recorder.results import AudioDevice

ANSWER_SECONDS = 3.0


class Devices(NamedTuple):
    server: str
    listed: list[AudioDevice]
    by_name: dict[str, str]  # from each name that a user may give, to the source


def _text(value: bytes | None) -> str:
    return os.fsdecode(value or b"")


class AudioServer:
    """The connection makes progress only in `pump`, which never waits."""

    def __init__(self) -> None:
        self.pa = pa = libpulse.load()
        self.devices: Devices | None = None
        self._loop = pa.mainloop_new()
        self.context = pa.context_new(pa.mainloop_get_api(self._loop), b"recorder")
        self._outdated, self._asking, self._subscribed = True, False, False
        self._about = "", "", ""
        self._sources: list[tuple[str, str, str]] = []
        self._on_event = libpulse.OnEvent(lambda *_: setattr(self, "_outdated", True))
        self._on_server = libpulse.OnServerInfo(self._take_server)
        self._on_source = libpulse.OnSourceInfo(self._take_source)
        self._refused = pa.context_connect(self.context, None, libpulse.NO_AUTOSPAWN, None) < 0

    @property
    def problem(self) -> str:
        return _text(self.pa.strerror(self.pa.context_errno(self.context)))

    def pump(self) -> bool:
        """Handles what has come. Returns False once the connection has failed."""
        pa, context = self.pa, self.context
        while pa.mainloop_iterate(self._loop, 0, None) > 0:
            pass
        state = pa.context_get_state(context)
        if state == libpulse.CONTEXT_READY and self._outdated and not self._asking:
            if not self._subscribed:
                pa.context_set_subscribe_callback(context, self._on_event, None)
                events = libpulse.SOURCE_EVENTS | libpulse.SERVER_EVENTS
                self._forget(pa.context_subscribe(context, events, None, None))
            self._outdated, self._asking, self._subscribed, self._sources = False, True, True, []
            self._forget(pa.context_get_server_info(context, self._on_server, None))
            self._forget(pa.context_get_source_info_list(context, self._on_source, None))
            return self.pump()
        return not self._refused and state < libpulse.CONTEXT_FAILED

    def _forget(self, operation: int | None) -> None:
        if operation:
            self.pa.operation_unref(operation)

    def _take_server(self, _: object, info: Any, __: object) -> None:
        if info:
            about = info.contents
            name = f"{_text(about.name)} {_text(about.version)}"
            self._about = name, _text(about.default_sink), _text(about.default_source)

    def _take_source(self, _: object, info: Any, end: int, __: object) -> None:
        if not end:
            source = info.contents
            self._sources.append(
                (_text(source.name), _text(source.description), _text(source.sink))
            )
            return
        server, default_sink, default_source = self._about
        # A sink's name stands for its monitor.
        by_name = {sink: name for name, _, sink in self._sources if sink}
        by_name |= {name: name for name, _, _ in self._sources}
        defaults = {"system": by_name.get(default_sink), "mic": by_name.get(default_source)}
        by_name |= {role: name for role, name in defaults.items() if name}
        listed = [
            AudioDevice(name, description, [role for role in defaults if defaults[role] == name])
            for name, description, _ in self._sources
        ]
        self.devices, self._asking = Devices(server, listed, by_name), False

    def wait_for_devices(self) -> Devices:
        give_up = time.monotonic() + ANSWER_SECONDS
        while self.pump() and not self.devices and time.monotonic() < give_up:
            time.sleep(0.001)
        if self.devices:
            return self.devices
        cause = "it does not answer" if self.pump() else self.problem
        raise CaptureError(f"no sound server ({cause}): start PulseAudio or pipewire-pulse")

    def close(self) -> None:
        self.pa.context_disconnect(self.context)
        self.pa.context_unref(self.context)
        self.pa.mainloop_free(self._loop)


def list_devices() -> Devices:
    with closing(AudioServer()) as server:
        return server.wait_for_devices()
