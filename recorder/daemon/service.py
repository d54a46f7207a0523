"""The daemon's verbs. Each may block, and many threads call them at once."""

import contextlib
import logging
import os
import threading
import time
from collections.abc import Mapping, Sequence
from functools import partial

from recorder.config import layers, paths
from recorder.config.options import (
    CLIP_OPTIONS,
    DISPLAY_KEYS,
    SCREENSHOT_KEYS,
    START_KEYS,
    ClipOptions,
    Options,
    shown,
)
from recorder.config.resolve import (
    recording_options,
    resolve_autostart,
    resolve_recording,
    resolve_screenshot,
    resolve_source,
)
from recorder.config.resolve_footage import resolve_clip, resolve_save
from recorder.config.spec import RecordingSpec, SourceSpec
from recorder.daemon.choice import how_it_ended
from recorder.daemon.downloads import Downloads
from recorder.daemon.event_log import Publish
from recorder.daemon.indicator import Indicator
from recorder.daemon.registry import TOGGLE_NAME, NameTaken, Registry
from recorder.daemon.remote import RemotePolicy
from recorder.daemon.verbs import VERBS, Request, check_deadline, verb
from recorder.errors import RecorderError, StateError, UsageError
from recorder.process import messages
from recorder.process.recording import RecordingProcess
from recorder.process.supervisor import JobProcess, R
from recorder.results import (
    Check,
    Clip,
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
from recorder.rpc.protocol import UnknownMethod
from recorder.system import liveness, logs
from recorder.version import __version__

_CLIENT_CHECK_SECONDS = 0.1
log = logging.getLogger(__name__)


def _options(request: Request, keys: Sequence[str]) -> Options:
    return Options.parse(layers.merged(request.options, keys, request.name))


def _is_paused(recording: RecordingProcess) -> bool:
    return recording.status.state == State.PAUSED


class Service:
    def __init__(self, publish: Publish, policy: RemotePolicy) -> None:
        self._policy = policy
        self._registry = Registry(
            publish, Indicator(partial(self.handle, deadline=None, remote=False)).note
        )
        self._downloads = Downloads()
        self._saves: set[threading.Event] = set()

    def handle(
        self,
        method: str,
        params: Mapping[str, object],
        deadline: object,
        remote: bool,
        client_gone: threading.Event | None = None,
    ) -> object:
        if method not in VERBS:
            raise UnknownMethod(f"no such method; there are: {', '.join(VERBS)}")
        check_deadline(deadline)
        request = VERBS[method].parse(params, remote)
        options = {key: shown(key, value) for key, value in request.options.items()}
        log.log(
            logging.INFO if logs.is_verbose() else logging.DEBUG,
            "%s: %s",
            method,
            request._replace(options=options, data=None),
        )
        if remote:
            request = self._policy.admit(method, request)
        else:
            request = request._replace(output=paths.output(request.output))
        request = request._replace(client_gone=client_gone)
        handler = partial(VERBS[method].handler, self)
        if request.download:
            return self._downloads.offer(
                request.output, lambda ours: handler(request._replace(output=ours))
            )
        return handler(request)

    def _recording_spec(self, request: Request) -> RecordingSpec:
        name, autostarts = request.name, layers.autostart_outputs()
        is_login = request.output is None and name in autostarts
        if name and is_login and not request.options.keys() - {"notify"}:
            return resolve_autostart(name)  # The daemon's owner wrote all of it.
        output = autostarts[name] if name and is_login else request.output
        options = Options.parse(recording_options(output, request.options, START_KEYS, name))
        spec = resolve_recording(output, options, name, numbered=is_login)
        if request.remote:
            self._policy.check_recording(spec, name)
        return spec

    @verb("output", "name", "session", options=START_KEYS)
    def start(self, request: Request) -> RecordingStatus:
        spec = self._recording_spec(request)
        while True:
            try:
                recording = self._registry.launch(request.name, spec, request.session)
            except NameTaken as taken:
                if not taken.holder.stopping:
                    raise
                taken.holder.ended.wait()
            else:
                return self._await_start(recording, request)

    def _await_start(self, recording: RecordingProcess, request: Request) -> RecordingStatus:
        """A start that waits, as for a selection, must not happen after its command has gone."""
        while request.client_gone and not recording.start_settled.wait(_CLIENT_CHECK_SECONDS):
            if request.client_gone.is_set() and recording.status.waiting_for:
                self._registry.stop(recording, Reason.STOP)
                break
        return recording.wait_until_started()

    @verb("output", "name", "session", options=START_KEYS)
    def toggle(self, request: Request) -> RecordingStatus:
        name = request.name or TOGGLE_NAME
        request = request._replace(name=name)
        if request.output is None:  # A buffer alone would be gone at the second press.
            request = request._replace(options={**request.options, "replay": False})
        running = self._registry.find(name)
        if running is None or running.stopping:
            try:
                return self.start(request)
            except NameTaken as taken:  # Another press came first.
                running = taken.holder
        self._registry.stop(running, Reason.STOP)
        return running.wait_until_stopped()

    @verb("name", "discard")
    def stop(self, request: Request) -> RecordingStatus:
        if cancelled := self._registry.cancel_waiting(request.name):
            return cancelled
        recording = self._registry.pick_to_stop(request.name)
        if request.discard:
            self._check_discard(recording, request)
        self._registry.stop(recording, Reason.STOP, request.discard)
        status = recording.wait_until_stopped()
        if request.discard and status.output and status.reason != Reason.STOP:
            raise StateError(f"{how_it_ended(status)}; it was too late to discard it")
        return status

    def _check_discard(self, recording: RecordingProcess, request: Request) -> None:
        for output in recording.spec.on_disk:
            if output.is_series and not request.name:
                raise StateError(
                    f"to discard all that {recording.name!r} has recorded, give its --name"
                )
            if request.remote:
                self._policy.check_on_disk(output)

    @verb("name", "toggle")
    def pause(self, request: Request) -> RecordingStatus:
        if request.toggle:
            login = self._registry.logins.get(request.name or "")
            if login and login.paused:
                return self.resume(request)
            if not login:
                picked = self._registry.pick(request.name, lambda one: not one.replay)
                request = request._replace(name=picked.name)
                if _is_paused(picked):
                    return self.resume(request)
        self._registry.hold(request.name)
        try:
            recording = self._registry.pick(request.name, lambda one: not _is_paused(one))
            return recording.ask(messages.Pause()).result()
        except RecorderError:
            login = self._registry.logins.get(request.name or "")
            if not (login and login.paused):
                raise
        # It is between two tries, or its process is starting or ending. None may run until resumed.
        if unready := self._registry.find(login.status.name):
            unready.send_stop(Reason.ERROR)
            unready.ended.wait()
        return login.status

    @verb("name")
    def resume(self, request: Request) -> RecordingStatus:
        if request.name in self._registry.logins:
            self._registry.logins[request.name].paused = False
        if login := self._registry.waiting(request.name):
            with contextlib.suppress(RecorderError):  # It goes on trying, and its status says why.
                return self._registry.restart(login.status.name).wait_until_started()
            return login.status
        return self._registry.pick(request.name, _is_paused).ask(messages.Resume()).result()

    @verb("name", "label", "data")
    def mark(self, request: Request) -> Mark:
        logins = self._registry.logins
        recording = self._registry.pick(
            request.name, lambda one: one.name not in logins, logins=True
        )
        return recording.ask(messages.AddMark(request.label, request.data)).result()

    @verb("name", "output", "last", "overwrite", "download")
    def save(self, request: Request) -> Saved:
        recording = self._registry.pick_to_save(request.name)
        spec = resolve_save(
            recording.name, recording.spec, request.output, request.last, request.overwrite
        )
        if request.remote:
            spec = self._policy.confined_save(spec, recording.name, request.download)
        self._saves.add(done := threading.Event())
        try:
            return recording.save(spec)
        finally:
            self._saves.discard(done)
            done.set()

    @verb("name")
    def status(self, request: Request) -> Status:
        running, ended = self._registry.statuses(request.name)
        return Status(recordings=running, ended=ended, pid=os.getpid(), version=__version__)

    @verb("name", "max_still")
    def check(self, request: Request) -> list[Health]:
        return self._registry.health(request.name, request.max_still)

    @verb("source", "output", "download", options=list(CLIP_OPTIONS))
    def clip(self, request: Request) -> Clip:
        if request.source is None:
            raise UsageError("clip needs a source")
        options = ClipOptions.parse(layers.for_clip(request.options))
        spec = resolve_clip(paths.absolute(request.source), request.output, options)
        if request.remote:
            spec = self._policy.confined_clip(spec, request.source, "input" in request.options)
        return self._run(messages.MakeClip(spec), request)

    @verb("token", "offset")
    def fetch(self, request: Request) -> dict[str, str]:
        return self._downloads.fetch(request.token, int(request.offset))

    @verb("after")
    def events(self, request: Request) -> object:
        missed = self._registry.events.after(request.after)
        return missed | {"pid": os.getpid(), "time": time.time()}

    def _run(self, task: messages.Call[R], request: Request) -> R:
        """Does the task in a process of its own, for as long as its client waits."""
        job = JobProcess(self._registry.fork_server, task, request.session)
        while request.client_gone and not job.ended.wait(_CLIENT_CHECK_SECONDS):
            if request.client_gone.is_set():
                job.kill()
                raise StateError("its client has gone, so it was cancelled")
        return job.outcome()

    @verb("output", "session", "download", options=SCREENSHOT_KEYS)
    def screenshot(self, request: Request) -> Screenshot:
        spec = resolve_screenshot(request.output, _options(request, SCREENSHOT_KEYS))
        if request.remote:
            self._policy.check_source(spec.source)
            self._policy.check_on_disk(spec)
        return self._run(messages.TakeScreenshot(spec), request)

    def _display(self, request: Request) -> SourceSpec:
        source = resolve_source(_options(request, DISPLAY_KEYS))
        if request.remote:
            self._policy.check_display(source)
        return source

    @verb("session", options=DISPLAY_KEYS)
    def sources(self, request: Request) -> Sources:
        return self._run(messages.ListSources(self._display(request)), request)

    @verb("session", options=DISPLAY_KEYS)
    def doctor(self, request: Request) -> list[Check]:
        return self._run(messages.Examine(self._display(request)), request)

    @verb()
    def config(self, _: Request) -> object:
        return layers.report()

    @verb()
    def quit(self, _: Request) -> Status:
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
