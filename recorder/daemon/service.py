"""The daemon's verbs. Each may block, and many threads call them at once."""

import itertools
import logging
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import wait
from functools import partial
from typing import Any, NamedTuple

from msgspec.structs import replace

from recorder.config import layers
from recorder.config.options import SCREENSHOT_KEYS, START_KEYS, Options
from recorder.daemon.autostart import Keeper
from recorder.daemon.events import EventLog
from recorder.daemon.params import check_deadline, checked
from recorder.daemon.remote import RemoteRules
from recorder.daemon.systemd import login_session
from recorder.errors import NoDaemonError, StateError
from recorder.pipeline.plan import checked_standing_recordings
from recorder.process.launcher import Launcher
from recorder.process.recording import STATUS_PATIENCE, RecordingProcess
from recorder.process.supervisor import Child
from recorder.results import Event, Mark, RecordingStatus, Saved, Status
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
    "mark": Verb(("name", "label")),
    "save": Verb(("name", "output", "last", "overwrite")),
    "status": Verb(("name",)),
    "events": Verb(("after",)),
    "screenshot": Verb(("output", "session"), SCREENSHOT_KEYS),
    "sources": Verb(("session",), ["display"]),
    "doctor": Verb(("session",), ["display"]),
    "config": Verb(),
    "quit": Verb(),
}


class Service:
    def __init__(self, publish: Callable[[Event], None], rules: RemoteRules) -> None:
        self._standing = standing = checked_standing_recordings()
        self._rules = rules
        self._events = EventLog(publish)
        self._launcher = Launcher()
        self._lock = threading.Lock()  # guards the fields below; never held while waiting
        self._running: dict[str, RecordingProcess] = {}
        self._ended: deque[RecordingStatus] = deque(maxlen=ENDED_KEPT)
        self._numbers = itertools.count(1)
        self._quitting = False
        self._keepers = {
            name: Keeper(name, partial(self._launch_standing, name, *job))
            for name, job in standing.items()
        }
        for keeper in self._keepers.values():
            keeper.start()

    def handle(self, method: str, params: Given, deadline: object, remote: bool) -> object:
        check_deadline(deadline)
        known = checked(self._rules.confined(method, params) if remote else params, *VERBS[method])
        if remote and method == "stop":
            known["check_deletable"] = self._rules.check_inside
        return getattr(self, method)(**known)

    def start(
        self,
        options: Given,
        output: str | None = None,
        name: str | None = None,
        session: Session = None,
        toggle: bool = False,
    ) -> RecordingStatus:
        Options.parse(options)
        standing = self._standing.get(name or "") if output is None else None
        output = standing[0] if standing else output
        while True:
            with self._lock:
                namesake = self._running.get(name or "")
                if namesake is None:
                    recording = self._launch(options, output, name, session, bool(standing))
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
        self,
        options: Given,
        output: str | None,
        name: str | None,
        session: Session,
        numbered: bool = False,
    ) -> RecordingProcess:
        if self._quitting:
            raise NoDaemonError("the daemon is quitting")
        if len(self._running) >= MAX_RECORDINGS:
            raise StateError(f"one daemon runs at most {MAX_RECORDINGS} recordings")
        series = name
        while name is None or name in self._running:
            name = f"rec{next(self._numbers)}"
        self._running[name] = RecordingProcess(
            self._launcher, name, output, options, session, self._on_event, series, numbered
        )
        return self._running[name]

    def _launch_standing(self, name: str, output: str | None, options: Given) -> RecordingProcess:
        session = login_session()
        with self._lock:
            if name in self._running or self._keepers[name].over.is_set():
                raise StateError(f"a recording named {name!r} is running already")
            return self._launch(options, output, name, session, numbered=True)

    def _waiting(self, name: str | None) -> list[Keeper]:
        """The config file's recordings that are between two tries."""
        return [
            keeper
            for its, keeper in self._keepers.items()
            if name in (None, its) and its not in self._running and not keeper.over.is_set()
        ]

    def toggle(self, name: str = TOGGLE_NAME, **params: Any) -> RecordingStatus:
        if params.get("output") is None:  # a buffer alone would be gone at the second press
            params["options"]["replay"] = False
        return self.start(name=name, toggle=True, **params)

    def _on_event(self, recording: RecordingProcess, event: str, details: dict[str, Any]) -> None:
        status, keeper = recording.last, self._keepers.get(recording.name)
        if event == "output_failed" and keeper and not keeper.over.is_set():
            recording.ask("stop", reason="error")  # so that it goes on in a new file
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

    def stop(
        self,
        name: str | None = None,
        discard: bool = False,
        check_deletable: Callable[[str], None] = lambda _: None,
    ) -> RecordingStatus:
        with self._lock:
            if len(waiting := self._waiting(name)) == 1 and (name or not self._running):
                waiting[0].over.set()
                return replace(waiting[0].status, state="stopped", reason="stop", error=None)
        recording = self._pick(name, lambda one: not one.is_replay)
        if (
            discard and recording.is_series and not name
        ):  # the one that was meant may just have ended
            raise StateError(
                f"to discard all that {recording.name!r} has recorded, give its --name"
            )
        if discard:
            check_deletable(recording.last.output or "/")
        recording.begin_stop("stop", discard)
        return recording.stopped()

    def pause(self, name: str | None = None) -> RecordingStatus:
        return self._pick(name, lambda one: one.last.state != "paused").do("pause")

    def resume(self, name: str | None = None) -> RecordingStatus:
        return self._pick(name, lambda one: one.last.state == "paused").do("resume")

    def mark(self, name: str | None = None, label: str | None = None) -> Mark:
        return self._pick(name, lambda one: True).mark(label)

    def save(
        self,
        name: str | None = None,
        output: str | None = None,
        last: float | None = None,
        overwrite: bool = False,
    ) -> Saved:
        return self._pick(name, lambda one: one.is_replay).save(output, last, overwrite)

    def status(self, name: str | None = None) -> Status:
        with self._lock:
            asked = list(self._running.values())
        wait([one.refresh() for one in asked], STATUS_PATIENCE)
        with self._lock:
            running = [one.last for one in self._running.values() if name in (None, one.name)]
            running += [keeper.status for keeper in self._waiting(name)]
            ended = [status for status in self._ended if name in (None, status.name)]
        return Status(recordings=running, ended=ended, pid=os.getpid(), version=__version__)

    def events(self, after: int | None = None) -> object:
        return self._events.after(after) | {"pid": os.getpid(), "time": time.time()}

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
        return layers.report()

    def quit(self, reason: str = "quit") -> Status:
        """Close every file. `ended` lists the recordings that this ended."""
        with self._lock:
            first, self._quitting = not self._quitting, True
            recordings = list(self._running.values())
            for keeper in self._keepers.values():
                keeper.over.set()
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
