"""The daemon's recordings and their events. Any thread may use it."""

import itertools
import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

import msgspec
from msgspec.structs import replace

from recorder import events
from recorder.config.resolve import checked_autostart_names, resolve_autostart
from recorder.config.spec import RecordingSpec
from recorder.daemon.autostart import Autostart
from recorder.daemon.systemd import login_session
from recorder.errors import NoDaemonError, StateError
from recorder.process.recording import RecordingProcess, refresh
from recorder.process.supervisor import ForkServer
from recorder.results import Reason, RecordingStatus, State

MAX_RECORDINGS = 128
_ENDED_KEPT, _EVENTS_KEPT = 20, 256
log = logging.getLogger(__name__)

Publish = Callable[[dict[str, Any]], None]


class EventLog:
    """Numbers events, and keeps the latest for a subscriber that has missed some."""

    def __init__(self, publish: Publish) -> None:
        self._publish = publish
        self._kept: deque[dict[str, Any]] = deque(maxlen=_EVENTS_KEPT)
        self._count = 0
        self._lock = threading.Lock()

    def add(self, event: events.Event, status: RecordingStatus | None = None) -> None:
        about = {"name": status.name, "recording": status} if status else {}
        with self._lock:
            self._count += 1
            fields = {"seq": self._count, **msgspec.to_builtins(event), "time": time.time()}
            self._kept.append(fields | about)
            self._publish(self._kept[-1])

    def after(self, seq: float | None) -> dict[str, object]:
        with self._lock:
            missed = [] if seq is None else [event for event in self._kept if event["seq"] > seq]
            return {"seq": self._count, "events": missed}


class NameTaken(StateError):
    def __init__(self, holder: RecordingProcess) -> None:
        super().__init__(f"a recording named {holder.name!r} is running already")
        self.holder = holder


class Registry:
    def __init__(self, publish: Publish) -> None:
        names = checked_autostart_names()
        self.events = EventLog(publish)
        self.fork_server = ForkServer()
        self._lock = threading.Lock()  # guards the fields below; never held while waiting
        self._running: dict[str, RecordingProcess] = {}
        self._ended: deque[RecordingStatus] = deque(maxlen=_ENDED_KEPT)
        self._numbers = itertools.count(1)
        self._quitting = False
        self._autostarts = {name: Autostart(name, partial(self._restart, name)) for name in names}
        for autostart in self._autostarts.values():
            autostart.start()

    def launch(
        self, name: str | None, spec: RecordingSpec, session: dict[str, str] | None
    ) -> RecordingProcess:
        with self._lock:
            return self._launch(name, spec, session)

    def _launch(
        self, name: str | None, spec: RecordingSpec, session: dict[str, str] | None
    ) -> RecordingProcess:
        if name in self._running:
            raise NameTaken(self._running[name])
        if self._quitting:
            raise NoDaemonError("the daemon is quitting")
        if len(self._running) >= MAX_RECORDINGS:
            raise StateError(f"one daemon runs at most {MAX_RECORDINGS} recordings")
        while name is None or name in self._running:
            name = f"rec{next(self._numbers)}"
        recording = RecordingProcess(self.fork_server, name, spec, session, self._on_event)
        self._running[name] = recording
        return recording

    def _restart(self, name: str) -> RecordingProcess:
        spec, session = resolve_autostart(name), login_session()
        with self._lock:
            if self._autostarts[name].cancelled.is_set():
                raise StateError(f"{name!r} was stopped")
            return self._launch(name, spec, session)

    def _on_event(self, recording: RecordingProcess, event: events.Event) -> None:
        status, autostart = recording.status, self._autostarts.get(recording.name)
        restartable = autostart and not autostart.cancelled.is_set()
        if isinstance(event, events.OutputFailed) and restartable:
            recording.send_stop(Reason.ERROR)  # It then goes on in a new file.
        with self._lock:
            if isinstance(event, events.Stopped):
                del self._running[recording.name]
                if not recording.began:
                    return  # The reply to its start says why.
                self._ended.append(status)
                log.info("%s: %s (%s)", status.name, status.state, status.error or status.reason)
            self.events.add(event, status)

    def _waiting(self, name: str | None) -> list[Autostart]:
        """The autostart recordings that are between two tries."""
        return [
            autostart
            for its, autostart in self._autostarts.items()
            if name in (None, its) and its not in self._running and not autostart.cancelled.is_set()
        ]

    def cancel_waiting(self, name: str | None) -> RecordingStatus | None:
        """Stops an autostart recording that is between two tries, if that is what is meant."""
        with self._lock:
            waiting = self._waiting(name)
            if len(waiting) != 1 or (self._running and not name):
                return None
            waiting[0].cancelled.set()
            return replace(waiting[0].status, state=State.STOPPED, reason=Reason.STOP, error=None)

    def find(self, name: str) -> RecordingProcess | None:
        with self._lock:
            return self._running.get(name)

    def pick(self, name: str | None, fits: Callable[[RecordingProcess], bool]) -> RecordingProcess:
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

    def statuses(self, name: str | None) -> tuple[list[RecordingStatus], list[RecordingStatus]]:
        """Returns those that run or wait, and those that have ended."""
        with self._lock:
            asked = [one for one in self._running.values() if name in (None, one.name)]
        refresh(asked)
        with self._lock:
            running = [one.status for one in self._running.values() if name in (None, one.name)]
            running += [autostart.status for autostart in self._waiting(name)]
            return running, [status for status in self._ended if name in (None, status.name)]

    def stop_all(self, reason: Reason) -> list[RecordingStatus]:
        """Nothing can be started afterwards."""
        with self._lock:
            first, self._quitting = not self._quitting, True
            recordings = list(self._running.values())
            for autostart in self._autostarts.values():
                autostart.cancelled.set()
        for recording in recordings:
            recording.begin_stop(reason)
        for recording in recordings:
            recording.ended.wait()
        if first:
            self.events.add(events.Quit())
        return [recording.status for recording in recordings]
