"""The daemon's verbs, as methods with typed results and typed errors."""

import contextlib
import json
import os
import time
from collections.abc import Iterable, Iterator
from typing import Any, Self

import msgspec
import zmq

from recorder import paths, settings
from recorder.control.link import DaemonLost, Link
from recorder.errors import NoDaemonError, StateError
from recorder.options import SCREENSHOT_KEYS, START_KEYS, Options
from recorder.results import Check, Event, RecordingStatus, Screenshot, Sources, Status

PathLike = str | os.PathLike[str]


class Client:
    """Safe to use from several threads.

    `timeout` is how long a request may wait to be begun, and how long the daemon may be silent.
    With `autostart`, a verb that needs a daemon starts one if none runs.
    """

    def __init__(self, *, timeout: float = 10.0, autostart: bool = True) -> None:
        self._link = Link(timeout)
        self._timeout = timeout
        self._autostart = autostart

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Recordings go on."""
        self._link.close()

    def start(
        self, output: PathLike | None = None, *, name: str | None = None, **options: Any
    ) -> RecordingStatus:
        """Returns once the first frame is in the file."""
        return RecordingStatus(**self._job("start", options, START_KEYS, output, name=name))

    def toggle(
        self, output: PathLike | None = None, *, name: str | None = None, **options: Any
    ) -> RecordingStatus:
        """Stops the recording of this name (default: "toggle"), or else starts it."""
        return RecordingStatus(**self._job("toggle", options, START_KEYS, output, name=name))

    def stop(self, name: str | None = None, *, discard: bool = False) -> RecordingStatus:
        """Returns once the file is closed."""
        return RecordingStatus(**self._call("stop", name=name, discard=discard))

    def pause(self, name: str | None = None) -> RecordingStatus:
        return RecordingStatus(**self._call("pause", name=name))

    def resume(self, name: str | None = None) -> RecordingStatus:
        return RecordingStatus(**self._call("resume", name=name))

    def status(self, name: str | None = None) -> Status:
        return msgspec.convert(self._call("status", name=name), Status)

    def quit(self) -> Status:
        """Ends the daemon. `ended` lists the recordings that this closed."""
        return msgspec.convert(self._call("quit"), Status)

    def screenshot(self, output: PathLike | None = None, **options: Any) -> Screenshot:
        return Screenshot(**self._job("screenshot", options, SCREENSHOT_KEYS, output))

    def sources(self, display: str | None = None) -> Sources:
        return msgspec.convert(self._job("sources", {"display": display}, ["display"]), Sources)

    def doctor(self, display: str | None = None) -> list[Check]:
        return msgspec.convert(self._job("doctor", {"display": display}, ["display"]), list[Check])

    def config(self) -> dict[str, Any]:
        """The daemon's settings, and where each came from."""
        return dict(self._call_or_start("config", {}))

    def events(self, timeout: float | None = None) -> Iterator[Event]:
        """Every event from this call on, until the daemon quits or `timeout` brings none."""
        here = self._call_or_start("events", {})
        return self._follow(here["seq"], timeout)

    def _follow(self, seen: int, timeout: float | None) -> Iterator[Event]:
        with self._link.connect(zmq.SUB, "events") as (socket, monitor):
            socket.subscribe(b"")
            # A subscription takes a moment to arrive, so ask for what was missed meanwhile.
            heard_at, patience = time.monotonic(), 0.02
            while timeout is None or time.monotonic() - heard_at < timeout:
                frame = self._link.receive(socket, monitor, min(patience, timeout or patience))
                events = [json.loads(frame)] if frame else []
                if not events or events[0]["seq"] > seen + 1:
                    with contextlib.suppress(NoDaemonError):  # its last events are on their way
                        events = self._call("events", after=seen)["events"]
                patience = min(2 * patience, 60.0)
                for event in events:
                    if event["seq"] > seen:
                        seen = event["seq"]
                        yield event
                        if event["event"] == "quit":
                            return
                        heard_at = time.monotonic()

    def _call(self, method: str, **params: object) -> Any:
        given = {key: value for key, value in params.items() if value is not None}
        return self._link.call(method, given)

    def _job(
        self,
        method: str,
        options: dict[str, Any],
        keys: Iterable[str],
        output: PathLike | None = None,
        **params: object,
    ) -> Any:
        """A request that carries the caller's settings, folder and desktop session."""
        options = settings.resolve(options, keys)
        Options.parse(options)
        params["output"] = None if output is None else paths.absolute(output)
        return self._call_or_start(method, options | params | {"session": settings.session()})

    def _call_or_start(self, method: str, params: dict[str, object]) -> Any:
        give_up = time.monotonic() + self._timeout
        while True:
            try:
                return self._call(method, **params)
            except NoDaemonError as error:
                lost = isinstance(error, DaemonLost)
                if lost or not self._autostart or time.monotonic() > give_up:
                    raise
            from recorder.control.detach import spawn_daemon

            # This caller's RECORDER_ variables must not become every later caller's defaults.
            inherited = {k: v for k, v in os.environ.items() if not k.startswith("RECORDER_")}
            with contextlib.suppress(StateError):  # another is just starting, or just quitting
                spawn_daemon(inherited)
