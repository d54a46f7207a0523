"""The daemon's verbs. Each may block, and many threads call them at once."""

import itertools
import logging
import os
import threading
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import wait
from typing import Any, NamedTuple

from recorder import settings
from recorder.daemon.child import Child
from recorder.daemon.events import EventLog
from recorder.daemon.launcher import Launcher
from recorder.daemon.params import check_deadline, checked
from recorder.daemon.recording import STATUS_PATIENCE, RecordingProcess
from recorder.errors import NoDaemonError, StateError
from recorder.options import SCREENSHOT_KEYS, START_KEYS, Options
from recorder.results import Event, RecordingStatus, Status
from recorder.version import __version__

MAX_RECORDINGS = 128
ENDED_KEPT = 20
TOGGLE_NAME = "toggle"
log = logging.getLogger("recorder")

Session = Mapping[str, str] | None
Given = Mapping[str, object]


class Verb(NamedTuple):
    params: tuple[str, ...] = ()
    options: list[str] | None = None


VERBS = {
    "start": Verb(("output", "name", "session"), START_KEYS),
    "toggle": Verb(("output", "name", "session"), START_KEYS),
    "stop": Verb(("name", "discard")),
    "pause": Verb(("name",)),
    "resume": Verb(("name",)),
    "status": Verb(("name",)),
    "events": Verb(("after",)),
    "screenshot": Verb(("output", "session"), SCREENSHOT_KEYS),
    "sources": Verb(("session",), ["display"]),
    "doctor": Verb(("session",), ["display"]),
    "config": Verb(),
    "quit": Verb(),
}


class Service:
    def __init__(self, publish: Callable[[Event], None]) -> None:
        self._events = EventLog(publish)
        self._launcher = Launcher()
        self._lock = threading.Lock()  # guards the fields below; never held while waiting
        self._running: dict[str, RecordingProcess] = {}
        self._ended: deque[RecordingStatus] = deque(maxlen=ENDED_KEPT)
        self._numbers = itertools.count(1)
        self._quitting = False

    def handle(self, method: str, params: Mapping[str, object], deadline: object) -> object:
        check_deadline(deadline)
        return getattr(self, method)(**checked(params, *VERBS[method]))

    def start(
        self,
        options: Given,
        output: str | None = None,
        name: str | None = None,
        session: Session = None,
        toggle: bool = False,
    ) -> RecordingStatus:
        Options.parse(options)
        while True:
            with self._lock:
                namesake = self._running.get(name or "")
                if namesake is None:
                    recording = self._launch(options, output, name, session)
                    break
                leaving = namesake.stopping
                if not leaving and not toggle:
                    raise StateError(f"a recording named {name!r} is running already")
                namesake.begin_stop("stop")
            if not leaving:
                return namesake.stopped()
            namesake.ended.wait()
        return recording.started()

    def _launch(
        self, options: Given, output: str | None, name: str | None, session: Session
    ) -> RecordingProcess:
        if self._quitting:
            raise NoDaemonError("the daemon is quitting")
        if len(self._running) >= MAX_RECORDINGS:
            raise StateError(f"one daemon runs at most {MAX_RECORDINGS} recordings")
        while name is None or name in self._running:
            name = f"rec{next(self._numbers)}"
        self._running[name] = RecordingProcess(
            self._launcher, name, output, options, session, self._on_event
        )
        return self._running[name]

    def toggle(self, name: str = TOGGLE_NAME, **params: Any) -> RecordingStatus:
        return self.start(name=name, toggle=True, **params)

    def _on_event(self, recording: RecordingProcess, event: str, details: dict[str, Any]) -> None:
        status = recording.last
        with self._lock:
            if event == "stopped":
                del self._running[recording.name]
                if not recording.began:
                    return  # the reply to its start says why
                self._ended.append(status)
                log.info("%s: %s (%s)", status.name, status.state, status.error or status.reason)
            self._events.add(event, name=recording.name, **details, recording=status)

    def _pick(self, name: str | None, fits: Callable[[RecordingProcess], bool]) -> RecordingProcess:
        """The one that is named, or else the only one that fits, or else the only one."""
        with self._lock:
            found = [one for one in self._running.values() if name in (None, one.name)]
            found = [one for one in found if not one.stopping] or found
            found = [one for one in found if fits(one)] or found
            if len(found) == 1:
                return found[0]
            names = ", ".join(one.name for one in found or self._running.values())
            ended = [status for status in self._ended if name in (None, status.name)]
        if found:
            raise StateError(f"several recordings are running; pick one with --name: {names}")
        message = f"no recording named {name!r} is running" if name else "nothing is being recorded"
        if ended:
            last = ended[-1]
            message += f"; {last.name} ended ({last.error or last.reason})"
            message += f" and is in {last.output}" if last.output else ""
        raise StateError(message + (f"; these are running: {names}" if names else ""))

    def stop(self, name: str | None = None, discard: bool = False) -> RecordingStatus:
        recording = self._pick(name, lambda one: True)
        recording.begin_stop("stop", discard)
        return recording.stopped()

    def pause(self, name: str | None = None) -> RecordingStatus:
        return self._pick(name, lambda one: one.last.state != "paused").do("pause")

    def resume(self, name: str | None = None) -> RecordingStatus:
        return self._pick(name, lambda one: one.last.state == "paused").do("resume")

    def status(self, name: str | None = None) -> Status:
        with self._lock:
            asked = list(self._running.values())
        wait([one.refresh() for one in asked], STATUS_PATIENCE)
        with self._lock:
            running = [one.last for one in self._running.values() if name in (None, one.name)]
            ended = [status for status in self._ended if name in (None, status.name)]
        return Status(recordings=running, ended=ended, pid=os.getpid(), version=__version__)

    def events(self, after: int | None = None) -> object:
        return self._events.after(after) | {"pid": os.getpid()}

    def _job(
        self, kind: str, options: Given, output: str | None = None, session: Session = None
    ) -> object:
        job = Child(self._launcher, kind=kind, output=output, options=options, session=session)
        return job.outcome()

    def screenshot(self, **params: Any) -> object:
        return self._job("screenshot", **params)

    def sources(self, **params: Any) -> object:
        return self._job("sources", **params)

    def doctor(self, **params: Any) -> object:
        return self._job("doctor", **params)

    def config(self) -> object:
        return settings.report()

    def quit(self, reason: str = "quit") -> Status:
        """Close every file. `ended` lists the recordings that this ended."""
        with self._lock:
            first, self._quitting = not self._quitting, True
            recordings = list(self._running.values())
        for recording in recordings:
            recording.begin_stop(reason)
        for recording in recordings:
            recording.ended.wait()
        if first:
            self._events.add("quit")
        ended = [recording.last for recording in recordings]
        return Status(recordings=[], ended=ended, pid=os.getpid(), version=__version__)

    def close(self) -> None:
        self._launcher.close()
