"""The daemon's verbs. Each may block, and many threads call them at once."""

import contextlib
import logging
import os
import threading
import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from msgspec.structs import replace

from recorder.config import layers, paths
from recorder.config.option import shown
from recorder.config.options import (
    CLIP_OPTIONS,
    DISPLAY_OPTIONS,
    FIND_OPTIONS,
    SAVE_OPTIONS,
    SCREENSHOT_OPTIONS,
    START_OPTIONS,
    ClipOptions,
    Options,
)
from recorder.config.resolve import (
    recording_options,
    resolve_login,
    resolve_recording,
    resolve_screenshot,
    resolve_source,
)
from recorder.config.resolve_footage import resolve_clip, resolve_find, resolve_save
from recorder.config.spec import RecordingSpec, SourceSpec
from recorder.daemon.choice import how_it_ended
from recorder.daemon.downloads import Downloads
from recorder.daemon.event_log import Publish
from recorder.daemon.indicator import Indicator
from recorder.daemon.registry import TOGGLE_NAME, NameTaken, Registry
from recorder.daemon.remote import RemotePolicy
from recorder.daemon.verbs import (
    Caller,
    Data,
    Duration,
    Label,
    Name,
    Number,
    Session,
    Sought,
    Switch,
    Text,
    Verbs,
)
from recorder.errors import RecorderError, StateError, UsageError
from recorder.process import messages
from recorder.process.recording import RecordingProcess
from recorder.process.supervisor import JobProcess, R
from recorder.results import (
    Check,
    Clip,
    Found,
    Health,
    Mark,
    Reason,
    RecordingStatus,
    Saved,
    Screenshot,
    Sources,
    State,
    Status,
)
from recorder.system import liveness, logs
from recorder.version import __version__

VERBS = Verbs()
_CLIENT_CHECK_SECONDS = 0.1
log = logging.getLogger(__name__)


def _leaves_before(
    caller: Caller, done: threading.Event, may_cancel: Callable[[], object] = lambda: True
) -> bool:
    """Waits for `done`. Returns True if the client goes first, at a time when we may cancel."""
    while caller.gone and not done.wait(_CLIENT_CHECK_SECONDS):
        if caller.gone.is_set() and may_cancel():
            return True
    return False


def _is_paused(recording: RecordingProcess) -> bool:
    return recording.status.state == State.PAUSED


class Service:
    """Carries out requests. Each method that is added to `VERBS` is one that a client can call."""

    def __init__(self, publish: Publish, policy: RemotePolicy) -> None:
        self._policy = policy
        self._registry = Registry(publish, Indicator(partial(self.handle, Caller())).on_event)
        self._downloads = Downloads()
        self._saves: set[threading.Event] = set()

    def handle(
        self, caller: Caller, method: str, given: Mapping[str, object], deadline: object = None
    ) -> object:
        verb = VERBS.find(method, deadline)
        if caller.only_watches and not verb.is_for_watchers:
            raise UsageError(f"this key may only use status, check and events, and not {method}")
        params = verb.parse(given)
        logged = {key: shown(key, value) for key, value in params.items() if key != "data"}
        log.log(logging.INFO if logs.is_verbose() else logging.DEBUG, "%s: %s", method, logged)
        if caller.is_remote:
            output = self._policy.admit(method, verb, params)
            if "copy" in verb.options:  # Our config may turn it on, for our own desktop.
                params["copy"] = False
        else:
            output = paths.output(params.get("output"))
        caller = caller._replace(downloads=params.pop("download", False))
        handler = partial(verb.handler, self, caller, **params)
        if caller.downloads:
            return self._downloads.offer(output, lambda ours: handler(output=ours))
        return handler(output=output) if "output" in params else handler()

    def _recording_spec(
        self, caller: Caller, output: str | None, name: str | None, given: dict[str, Any]
    ) -> RecordingSpec:
        logins = layers.login_outputs()
        is_login = output is None and name in logins
        # `handle` has added `copy` to a remote request, so that one is not the client's.
        ignored = {"notify", "copy"} if caller.is_remote else {"notify"}
        if name and is_login and given.keys() <= ignored:
            return resolve_login(name)  # The daemon's owner wrote all of it.
        output = logins[name] if name and is_login else output
        options = Options.parse(recording_options(output, given, START_OPTIONS, name))
        spec = resolve_recording(output, options, name, numbered=is_login)
        if caller.is_remote:
            self._policy.check_recording(spec, name)
        return spec

    @VERBS.add(START_OPTIONS, remote=True)
    def start(
        self,
        caller: Caller,
        output: Text = None,
        name: Name = None,
        session: Session = None,
        **options: Any,
    ) -> RecordingStatus:
        spec = self._recording_spec(caller, output, name, options)
        while True:
            try:
                recording = self._registry.launch(name, spec, session)
                break
            except NameTaken as taken:
                if not taken.holder.stopping:
                    raise
                taken.holder.ended.wait()
        # A start that waits, as for a selection, must not happen after its command has gone.
        if _leaves_before(caller, recording.start_settled, lambda: recording.status.waiting_for):
            self._registry.stop(recording, Reason.STOP)
        return recording.wait_until_started()

    @VERBS.add(START_OPTIONS, remote=True, urgent=True)
    def toggle(
        self,
        caller: Caller,
        output: Text = None,
        name: Name = None,
        session: Session = None,
        **options: Any,
    ) -> RecordingStatus:
        if output is None:  # A buffer alone would be gone at the second press.
            options["replay"] = False
        running = self._registry.find(name := name or TOGGLE_NAME)
        if running is None or running.stopping:
            try:
                return self.start(caller, output, name, session, **options)
            except NameTaken as taken:  # Another press came first.
                running = taken.holder
        self._registry.stop(running, Reason.STOP)
        status, delivery = running.wait_until_stopped(), running.spec.delivery
        late = [key for key in SAVE_OPTIONS if options.get(key) and not getattr(delivery, key)]
        notes = [f"--{key} was ignored, since the recording was started without it" for key in late]
        return replace(status, notes=[*status.notes, *notes])

    @VERBS.add(remote=True, urgent=True)
    def stop(self, caller: Caller, name: Name = None, discard: Switch = False) -> RecordingStatus:
        if cancelled := self._registry.cancel_waiting(name):
            return cancelled
        recording = self._registry.pick_to_stop(name)
        for output in recording.spec.on_disk if discard else ():
            if output.is_series and not name:
                raise StateError(
                    f"to discard all that {recording.name!r} has recorded, give its --name"
                )
            if caller.is_remote:
                self._policy.check_on_disk(output)
        self._registry.stop(recording, Reason.STOP, discard)
        status = recording.wait_until_stopped()
        if discard and status.output and status.reason != Reason.STOP:
            raise StateError(f"{how_it_ended(status)}; it was too late to discard it")
        return status

    @VERBS.add(remote=True, urgent=True)
    def pause(self, caller: Caller, name: Name = None, toggle: Switch = False) -> RecordingStatus:
        if toggle:
            login = self._registry.logins.get(name or "")
            if login and login.paused:
                return self.resume(caller, name)
            if not login:
                picked = self._registry.pick(name, lambda one: not one.replay)
                name = picked.name
                if _is_paused(picked):
                    return self.resume(caller, name)
        self._registry.hold(name)
        try:
            recording = self._registry.pick(name, lambda one: not _is_paused(one))
            return recording.ask(messages.Pause()).result()
        except RecorderError:
            login = self._registry.logins.get(name or "")
            if not (login and login.paused):
                raise
        # It is between two tries, or its process is starting or ending. None may run until resumed.
        if unready := self._registry.find(login.status.name):
            unready.send_stop(Reason.ERROR)
            unready.ended.wait()
        return login.status

    @VERBS.add(remote=True)
    def resume(self, _: Caller, name: Name = None) -> RecordingStatus:
        if name in self._registry.logins:
            self._registry.logins[name].paused = False
        if login := self._registry.waiting(name):
            with contextlib.suppress(RecorderError):  # It goes on trying, and its status says why.
                return self._registry.restart(login.status.name).wait_until_started()
            return login.status
        return self._registry.pick(name, _is_paused).ask(messages.Resume()).result()

    @VERBS.add(remote=True)
    def mark(self, _: Caller, name: Name = None, label: Label = None, data: Data = None) -> Mark:
        logins = self._registry.logins
        recording = self._registry.pick(name, lambda one: one.name not in logins, logins=True)
        return recording.ask(messages.AddMark(label, data)).result()

    @VERBS.add(SAVE_OPTIONS, remote=True, download=True)
    def save(
        self,
        caller: Caller,
        name: Name = None,
        output: Text = None,
        last: Duration = None,
        overwrite: Switch = False,
        session: Session = None,
        **given: Any,
    ) -> Saved:
        recording = self._registry.pick_to_save(name)
        spec = resolve_save(recording.name, recording.spec, output, last, overwrite, given)
        if caller.is_remote:
            spec = self._policy.confined_save(spec, recording.name, caller.downloads)
        self._saves.add(done := threading.Event())
        try:
            return recording.save(spec, session)
        finally:
            self._saves.discard(done)
            done.set()

    @VERBS.add(remote=True, urgent=True, watch=True)
    def status(self, _: Caller, name: Name = None) -> Status:
        running, ended = self._registry.statuses(name)
        return Status(recordings=running, ended=ended, pid=os.getpid(), version=__version__)

    @VERBS.add(remote=True, watch=True)
    def check(self, _: Caller, name: Name = None, max_still: Duration = None) -> list[Health]:
        return self._registry.health(name, max_still)

    @VERBS.add(CLIP_OPTIONS, remote=True, download=True)
    def clip(
        self,
        caller: Caller,
        source: Text = None,
        output: Text = None,
        session: Session = None,
        **given: Any,
    ) -> Clip:
        if source is None:
            raise UsageError("clip needs a source")
        options = ClipOptions.parse(layers.for_clip(given))
        spec = resolve_clip(paths.absolute(source), output, options)
        if caller.is_remote:
            spec = self._policy.confined_clip(spec, source, "input" in given)
        return self._run(messages.MakeClip(spec), caller, session)

    @VERBS.add(FIND_OPTIONS, remote=True)
    def find(
        self, caller: Caller, query: Sought = None, source: Text = None, **given: Any
    ) -> Found:
        if query is None or source is None:
            raise UsageError("find needs a query and a source")
        spec = resolve_find(
            query, paths.absolute(source), ClipOptions.parse(layers.for_clip(given))
        )
        if caller.is_remote:
            spec = self._policy.confined(spec, source)
        return self._run(messages.FindText(spec), caller, None)

    @VERBS.add(remote=True)
    def fetch(self, _: Caller, token: Text = None, offset: Number = None) -> dict[str, str]:
        return self._downloads.fetch(token, int(offset or 0))

    @VERBS.add(remote=True, urgent=True, watch=True)
    def events(self, _: Caller, after: Number = None) -> object:
        return self._registry.events.after(after) | {"pid": os.getpid(), "time": time.time()}

    def _run(self, task: messages.Call[R], caller: Caller, session: Session) -> R:
        """Does the task in a process of its own, for as long as its client waits."""
        job = JobProcess(self._registry.fork_server, task, session)
        if _leaves_before(caller, job.ended):
            job.kill()
            raise StateError("its client has gone, so it was cancelled")
        return job.outcome()

    @VERBS.add(SCREENSHOT_OPTIONS, remote=True, download=True)
    def screenshot(
        self, caller: Caller, output: Text = None, session: Session = None, **given: Any
    ) -> Screenshot:
        spec = resolve_screenshot(output, Options.parse(layers.merged(given, SCREENSHOT_OPTIONS)))
        if caller.is_remote:
            self._policy.check_source(spec.source)
            self._policy.check_on_disk(spec)
        return self._run(messages.TakeScreenshot(spec), caller, session)

    def _display(self, caller: Caller, given: dict[str, Any]) -> SourceSpec:
        source = resolve_source(Options.parse(layers.merged(given, DISPLAY_OPTIONS)))
        if caller.is_remote:
            self._policy.check_display(source)
        return source

    @VERBS.add(DISPLAY_OPTIONS, remote=True)
    def sources(self, caller: Caller, session: Session = None, **given: Any) -> Sources:
        return self._run(messages.ListSources(self._display(caller, given)), caller, session)

    @VERBS.add(DISPLAY_OPTIONS, remote=True)
    def doctor(self, caller: Caller, session: Session = None, **given: Any) -> list[Check]:
        return self._run(messages.Examine(self._display(caller, given)), caller, session)

    @VERBS.add()
    def config(self, _: Caller) -> object:
        return layers.report()

    @VERBS.add(remote=True, urgent=True)
    def quit(self, _: Caller) -> Status:
        return self.stop_all(Reason.QUIT)

    @property
    def holds_nothing(self) -> bool:
        return self._registry.is_empty

    def stop_all(self, reason: Reason) -> Status:
        """Closes every file. `ended` lists the recordings that this ended."""
        ended = self._registry.stop_all(reason)
        for save in self._saves.copy():
            save.wait(liveness.THREAD_DEADLINE)
        return Status(recordings=[], ended=ended, pid=os.getpid(), version=__version__)

    def close(self) -> None:
        self._registry.fork_server.close()
