"""The daemon's recordings. Any thread may use it."""

import itertools
import logging
import threading
from collections import Counter, deque
from functools import partial

from msgspec.structs import replace

from recorder import events
from recorder.config.resolve import checked_login_names, resolve_login
from recorder.config.spec import RecordingSpec
from recorder.daemon.choice import Preference, ambiguous, narrowed, none_found, not_under_way
from recorder.daemon.event_log import EventLog, Publish
from recorder.daemon.health import judge
from recorder.daemon.logins import LoginRecording
from recorder.daemon.systemd import login_session
from recorder.errors import NoDaemonError, StateError
from recorder.media.geometry import Size
from recorder.process.recording import Listener, RecordingProcess, refresh
from recorder.process.supervisor import ForkServer
from recorder.results import Health, Reason, RecordingStatus, State
from recorder.system.liveness import HEALTH_DEADLINE

MAX_RECORDINGS = 128
TOGGLE_NAME = "toggle"
_ENDED_KEPT = 20
log = logging.getLogger(__name__)


class NameTaken(StateError):
    """A running recording has that name already."""

    def __init__(self, holder: RecordingProcess) -> None:
        super().__init__(f"a recording named {holder.name!r} is running already")
        self.holder = holder


class Registry:
    """Launches recordings, remembers those that have ended, and finds the one that a verb means."""

    def __init__(self, publish: Publish, listener: Listener) -> None:
        self._listener = listener
        names = checked_login_names()
        self.events = EventLog(publish)
        self.fork_server = ForkServer()
        self._lock = threading.RLock()  # guards the fields below; never held while waiting
        self._running: dict[str, RecordingProcess] = {}
        self._ended: deque[RecordingProcess] = deque(maxlen=_ENDED_KEPT)
        # These ended by themselves, and no `stop` has come for them. They keep their buffers.
        self._ended_without_stop: dict[str, RecordingProcess] = {}
        self._awaiting_stop: set[str] = set()  # those of them that a `stop` with no name may mean
        self._starts: Counter[str] = Counter()  # of each login recording, except by hand
        self._numbers = itertools.count(1)
        self._quitting = False
        self.logins = {name: LoginRecording(name, partial(self.restart, name)) for name in names}
        for login in self.logins.values():
            login.start()

    def launch(
        self, name: str | None, spec: RecordingSpec, session: dict[str, str] | None
    ) -> RecordingProcess:
        with self._lock:
            if name in self._running:
                raise NameTaken(self._running[name])
            if self._quitting:
                raise NoDaemonError("the daemon is quitting")
            if len(self._running) >= MAX_RECORDINGS:
                raise StateError(f"one daemon runs at most {MAX_RECORDINGS} recordings")
            if name is None:
                taken = {*self._running, *self._ended_without_stop, *self.logins}
                name = next(its for number in self._numbers if (its := f"rec{number}") not in taken)
            before, memory = self._ended_without_stop.get(name), None
            if name in self.logins:
                self.logins[name].paused = False
                if before and before.replay and spec.replay:
                    spec, memory = _continuing(before, spec), before.replay
            recording = RecordingProcess(
                self.fork_server, name, spec, session, self._on_event, memory
            )
            self._running[name] = recording
            return recording

    def restart(self, name: str) -> RecordingProcess:
        """Launches a login recording as its table says now, unless it runs already."""
        spec, session = resolve_login(name), login_session()
        with self._lock:
            if not self.logins[name].is_wanted:
                raise StateError(f"{name!r} was stopped or paused")
            running = self._running.get(name)
            return running or self.launch(name, replace(spec, unattended=True), session)

    def _on_event(self, recording: RecordingProcess, event: events.Event) -> None:
        with self._lock:
            if isinstance(event, events.Started):
                self._forget(recording.name, successor=recording)
                if recording.spec.unattended:
                    self._starts[recording.name] += 1
                # A login or a hotkey has nothing to do with the script whose `stop` is to come.
                if recording.name not in (*self.logins, TOGGLE_NAME):
                    self._awaiting_stop.clear()
            if isinstance(event, events.Stopped):
                self._on_end(recording)
                if not recording.began:
                    return  # The reply to its start says why.
            self.events.add(event, recording.status)
        self._listener(recording, event)

    def _on_end(self, recording: RecordingProcess) -> None:
        name, status = recording.name, recording.status
        del self._running[name]
        if not recording.began:
            recording.release_replay(kept_by=self._ended_without_stop.get(name))
            return
        log.info("%s: %s (%s)", name, status.state, status.error or status.reason)
        self._ended.append(recording)
        if recording.stopping:
            recording.release_replay()
            return
        self._ended_without_stop[name] = recording
        if name not in self.logins:
            self._awaiting_stop.add(name)
        alike = [
            its
            for its, one in self._ended_without_stop.items()
            if its not in self.logins and bool(one.replay) == bool(recording.replay)
        ]
        for oldest in alike[:-_ENDED_KEPT]:
            self._forget(oldest)

    def _forget(self, name: str, successor: RecordingProcess | None = None) -> None:
        self._awaiting_stop.discard(name)
        if recording := self._ended_without_stop.pop(name, None):
            recording.release_replay(kept_by=successor)

    def find(self, name: str) -> RecordingProcess | None:
        with self._lock:
            return self._running.get(name)

    @property
    def is_empty(self) -> bool:
        with self._lock:
            kept = any(one.replay for one in self._ended_without_stop.values())
            return not (self._running or kept)

    def _waiting(self) -> dict[str, LoginRecording]:
        """Returns the login recordings that are between two tries."""
        return {
            name: login
            for name, login in self.logins.items()
            if name not in self._running and not login.is_cancelled
        }

    def waiting(self, name: str | None) -> LoginRecording | None:
        with self._lock:
            return self._waiting().get(name or "")

    def pick(
        self, name: str | None, *preferences: Preference, logins: bool = False
    ) -> RecordingProcess:
        """Returns the named recording, or the best fit. Login recordings fit only if `logins`."""
        with self._lock:
            found = narrowed(self._matching(name, logins), *preferences)
            return self._exactly_one(name, found, logins)

    def _matching(self, name: str | None, logins: bool) -> list[RecordingProcess]:
        return [
            one
            for its, one in self._running.items()
            if its == name or (name is None and (logins or its not in self.logins))
        ]

    def _exactly_one(
        self, name: str | None, found: list[RecordingProcess], logins: bool
    ) -> RecordingProcess:
        if len(found) > 1:
            raise ambiguous(found)
        if not found:
            for its, login in self._waiting().items():
                if its == name or (name is None and logins):
                    raise not_under_way(login.status)
            ended = [one.final_status() for one in self._ended]
            raise none_found(name, [*self._running, *self._waiting()], ended)
        return found[0]

    def pick_to_save(self, name: str | None) -> RecordingProcess:
        with self._lock:
            running = self._matching(name, logins=True)
            kept = [one for its, one in self._ended_without_stop.items() if name in (None, its)]
            found = narrowed(
                running + [one for one in kept if one.replay],
                lambda one: one.replay,
                lambda one: one.began,
                # One that has just ended counts as running, or another would be saved in its place.
                lambda one: one in running or one.name in {*self._awaiting_stop, *self.logins},
            )
            if not (found or name or self._waiting()):
                raise StateError(
                    "nothing is being recorded; `recorder start --replay 5m` keeps a replay"
                )
            return self._exactly_one(name, found, logins=True)

    def pick_to_stop(self, name: str | None) -> RecordingProcess:
        """Picks for `stop`. Those that ended by themselves count, so that no other is hit."""
        with self._lock:
            found, ended = self._matching(name, logins=False), self._ended_without_stop
            if name is None:
                found += [one for its, one in ended.items() if its in self._awaiting_stop]
                kept = [one for its, one in ended.items() if one.replay and its not in self.logins]
                found = found or kept[-1:]
            elif not found and name in ended:
                found = [ended[name]]
            found = narrowed(found, lambda one: not one.replay)
            # The reply reports them, so the next `stop` need not.
            self._awaiting_stop -= {one.name for one in found}
            return self._exactly_one(name, found, logins=False)

    def stop(self, recording: RecordingProcess, reason: Reason, discard: bool = False) -> None:
        """Begins to stop a recording, and gives up its replay buffer."""
        with self._lock:
            name = recording.name
            if name in self.logins:
                self.logins[name].cancel()
                self.logins[name].paused = False
                recording = self._running.get(name, recording)  # It may have restarted since.
            recording.begin_stop(reason, discard)
            if name in self.logins or self._ended_without_stop.get(name) is recording:
                self._forget(name)

    def cancel_waiting(self, name: str | None) -> RecordingStatus | None:
        """Stops a login recording of that name if it is between two tries."""
        with self._lock:
            if not (name and (login := self.waiting(name))):
                return None
            self._forget(name)
            login.paused = False
            return login.cancel()

    def hold(self, name: str | None) -> None:
        """Keeps a login recording from restarting until it is resumed. It ignores other names."""
        with self._lock:
            if name in self.logins and (name in self._running or self.waiting(name)):
                self.logins[name].paused = True

    def statuses(self, name: str | None) -> tuple[list[RecordingStatus], list[RecordingStatus]]:
        """Returns the statuses of the recordings that run or wait, and of those that ended."""
        with self._lock:
            asked = self._matching(name, logins=True)
        refresh(asked)
        with self._lock:
            kept = {its: one for its, one in self._ended_without_stop.items() if one.replay}
            running = [one.status for one in self._matching(name, logins=True)]
            running += [
                replace(login.status, replay=kept[its].status.replay if its in kept else None)
                for its, login in self._waiting().items()
                if name in (None, its)
            ]
            ended = [one for one in kept.values() if one not in self._ended] + list(self._ended)
            return running, [one.status for one in ended if name in (None, one.name)]

    def health(self, name: str | None, max_still: float | None) -> list[Health]:
        """Judges all login recordings, and the others that run, or failed and had no `stop`."""
        with self._lock:
            asked = self._matching(name, logins=True)
        silent = refresh(asked, HEALTH_DEADLINE)
        with self._lock:
            found = {one.name: one.status for one in self._ended_without_stop.values() if one.error}
            found |= {its: login.status for its, login in self._waiting().items()}
            found |= {its: one.status for its, one in self._running.items()}
            latest = {its: RecordingStatus(name=its, state=State.STOPPED) for its in self.logins}
            latest |= {one.name: one.status for one in self._ended} | found
            wanted = [name] if name else [*found, *self.logins]
        silent_names = {one.name for one in silent}
        return [
            judge(latest[its], its not in silent_names, max_still, max(0, self._starts[its] - 1))
            for its in dict.fromkeys(wanted)
            if its in latest
        ]

    def stop_all(self, reason: Reason) -> list[RecordingStatus]:
        """Stops every recording, and waits for their ends. Nothing can be started afterwards."""
        with self._lock:
            first, self._quitting = not self._quitting, True
            recordings = list(self._running.values())
            for login in self.logins.values():
                login.cancel()
        for recording in recordings:
            recording.begin_stop(reason)
        for recording in recordings:
            recording.ended.wait()
        if first:
            self.events.add(events.Quit())
        return [recording.status for recording in recordings]


def _continuing(before: RecordingProcess, spec: RecordingSpec) -> RecordingSpec:
    """Returns `spec` at the size of the replay buffer's frames, which must all be equal."""
    held, wanted = Size(before.status.width, before.status.height), spec.video.size
    size = wanted if isinstance(wanted, Size) else held
    return replace(spec, video=replace(spec.video, size=size))
