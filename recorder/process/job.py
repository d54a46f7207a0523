"""The main program of a process that does one job: such as a recording or a save."""

import contextlib
import faulthandler
import logging
import os
import queue
import signal
import socket
import sys
import threading
import time
from concurrent.futures import Future
from functools import partial
from typing import Any, NoReturn

from recorder.config.layers import SESSION_VARIABLES
from recorder.config.spec import RecordingSpec
from recorder.errors import RecorderError, StateError
from recorder.events import Event
from recorder.footage.clip import make_clip
from recorder.footage.delivery import deliver
from recorder.footage.find import find_text
from recorder.footage.recovery import left_by_a_crash
from recorder.footage.save import save_replay
from recorder.pipeline.recording import Recording
from recorder.process import messages
from recorder.process.messages import Done, Failure, Job, Message, Reply, Request, Stop
from recorder.results import Reason
from recorder.system import channel, liveness, logs
from recorder.system.clipboard import clipboard_command
from recorder.system.ffmpeg_log import log_ffmpeg
from recorder.system.signals import STOP_SIGNALS
from recorder.tools.doctor import examine, versions
from recorder.tools.screenshot import screenshot
from recorder.tools.sources import list_sources

log = logging.getLogger(__name__)


class _Outbox:
    """Sends on a thread of its own, so that a supervisor that is stopped costs no footage."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._queue: queue.SimpleQueue[Message] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._run, name="outbox", daemon=True)
        self._thread.start()

    def put(self, message: Message) -> None:
        self._queue.put(message)

    def finish(self, last: Done) -> NoReturn:
        self.put(last)
        self._thread.join()
        os._exit(0)

    def _run(self) -> None:
        while True:
            message = self._queue.get()
            try:
                self._send(message)
            except ConnectionError:  # The supervisor has gone, so only our stderr is left.
                if isinstance(message, messages.LogLine) and message.level >= logging.WARNING:
                    with contextlib.suppress(OSError):
                        print(f"recorder: {message.text}", file=sys.stderr)
            if isinstance(message, Done):
                return

    def _send(self, message: Message) -> None:
        try:
            channel.send(self._connection, message)
        except ConnectionError:
            raise
        except (OSError, TypeError) as error:
            failure = Failure.of(RecorderError(f"its answer could not be sent: {error}"))
            if isinstance(message, Reply):
                channel.send(self._connection, Reply(message.id, failure=failure))
            elif isinstance(message, Done):
                channel.send(self._connection, Done(failure=failure))


class _LogToSupervisor(logging.Handler):
    def __init__(self, outbox: _Outbox) -> None:
        super().__init__()
        self._outbox = outbox

    def emit(self, record: logging.LogRecord) -> None:
        self._outbox.put(messages.LogLine(record.levelno, record.name, self.format(record)))


def _begin_log(outbox: _Outbox, verbose: bool) -> None:
    logs.log.addHandler(_LogToSupervisor(outbox))
    logs.log.setLevel(logging.DEBUG if verbose else logging.INFO)
    logs.log_uncaught_exceptions()
    log_ffmpeg()
    if sys.stderr:
        faulthandler.enable()
    log.debug("%s", versions())


def _receive(connection: socket.socket) -> messages.ToChild | None:
    value = channel.receive(connection)
    return None if value is None else messages.decode(value, messages.ToChild)


class _Runner:
    """Does the task on the main thread. Other threads answer the supervisor even if that hangs."""

    def __init__(self, connection: socket.socket, job: Job, memory: int | None) -> None:
        self._connection, self._memory = connection, memory
        self._task = task = job.task
        self._outbox = _Outbox(connection)
        _begin_log(self._outbox, job.verbose)
        log.debug("%r", task)
        self._replied = threading.Condition()
        self._unanswered = 0
        self._recording: Recording | None = None
        if isinstance(task, messages.Record):
            self._recording = Recording(task.name, task.spec, self._emit, memory)

    def run(self, early: list[Request | Stop]) -> NoReturn:
        for message in early:
            self._handle(message)
        for target in (self._listen, self._await_signal, self._watch):
            threading.Thread(target=target, name=target.__name__.strip("_"), daemon=True).start()
        try:
            done = self._do_task()
        except Exception as error:
            done = Done(failure=Failure.of(error))
        with self._replied:  # A command that was carried out must not be reported as failed.
            self._replied.wait_for(lambda: not self._unanswered, liveness.EXIT_GRACE)
        self._outbox.finish(done)

    def _do_task(self) -> Done:
        match self._task:
            case messages.TakeScreenshot(spec):
                return Done(screenshot(spec))
            case messages.ListSources(source):
                return Done(list_sources(source))
            case messages.Examine(source):
                return Done(examine(source))
            case messages.MakeClip(spec):
                return Done(make_clip(spec))
            case messages.FindText(spec):
                return Done(find_text(spec))
            case messages.Recover(segments):
                return Done(left_by_a_crash(segments))
            case messages.Record(_, recording_spec):
                return self._record(recording_spec)
            case messages.Save(spec, until):
                assert self._memory is not None
                return Done(deliver(save_replay(self._memory, spec, until), spec.delivery))

    def _record(self, spec: RecordingSpec) -> Done:
        assert self._recording
        if spec.delivery.copy and not spec.unattended:
            clipboard_command()  # It must not turn out only at the end that there is none.
        for event in left_by_a_crash(spec.segments) if spec.segments else ():
            self._emit(event)
        self._recording.run()
        done = self._outcome(self._recording)
        if done.failure or not spec.has_one_file:
            return done
        try:
            return Done(deliver(done.result, spec.delivery))
        except RecorderError as error:
            return Done(done.result, Failure.of(error))

    @staticmethod
    def _outcome(recording: Recording) -> Done:
        return Done(recording.status(), Failure.of(recording.error) if recording.error else None)

    def _emit(self, event: Event) -> None:
        assert self._recording
        self._outbox.put(messages.Notice(event, self._recording.status()))

    def _await_signal(self) -> None:
        # The signals have been blocked in every thread since before the fork server began.
        signal.sigwait(STOP_SIGNALS)
        self._stop(Stop(Reason.SIGNAL))

    def _watch(self) -> None:
        if recording := self._recording:
            while not recording.give_up_if_hung():
                time.sleep(liveness.PROBE_INTERVAL)
            self._outbox.finish(self._outcome(recording))

    def _listen(self) -> None:
        while message := _receive(self._connection):
            assert not isinstance(message, Job)
            self._handle(message)
        self._stop(Stop(Reason.ORPHANED))

    def _handle(self, message: Request | Stop) -> None:
        if isinstance(message, Stop):
            self._stop(message)
            return
        try:
            result = self._do_command(message.command)
        except Exception as error:
            self._outbox.put(Reply(message.id, failure=Failure.of(error)))
            return
        if isinstance(result, Future):
            with self._replied:
                self._unanswered += 1
            result.add_done_callback(partial(self._reply, message.id))
        else:
            self._outbox.put(Reply(message.id, result))

    def _reply(self, request_id: int, outcome: Future[Any]) -> None:
        if error := outcome.exception():
            self._outbox.put(Reply(request_id, failure=Failure.of(error)))
        else:
            self._outbox.put(Reply(request_id, outcome.result()))
        with self._replied:
            self._unanswered -= 1
            self._replied.notify()

    def _do_command(self, command: messages.Command) -> object:
        if not (recording := self._recording):
            return None
        match command:
            case messages.GetStatus():
                return recording.status()
            case messages.Pause():
                return recording.pause()
            case messages.Resume():
                return recording.resume()
            case messages.AddMark(label, data, clock):
                return recording.mark(label, data, clock)
            case messages.SavePicture(destination):
                return recording.save_picture(destination)
            case messages.Flush():
                return recording.flush_replay()

    def _stop(self, stop: Stop) -> None:
        if isinstance(self._task, messages.Save):
            return  # It may be the only copy of that footage, and it ends by itself.
        if self._recording:
            self._recording.stop(stop.reason, stop.discard)
        timer = threading.Timer(liveness.START_GRACE, self._give_up_if_not_begun)
        timer.daemon = True
        timer.start()

    def _give_up_if_not_begun(self) -> None:
        """Ends the process, since a connection to a frozen server cannot be interrupted."""
        if not self._recording or not self._recording.has_outputs:
            failure = Failure.of(StateError("it was stopped before it could begin"))
            self._outbox.finish(Done(self._recording and self._recording.status(), failure))


def run_job(connection: socket.socket, memory: int | None) -> None:
    """Waits for the job, does it and exits. It returns only if the supervisor sends none."""
    with contextlib.suppress(ConnectionError):
        channel.send(connection, messages.Ready(os.getpid()))
    early: list[Request | Stop] = []
    while message := _receive(connection):
        if isinstance(message, Job):
            if message.session is not None:
                for name in SESSION_VARIABLES:
                    os.environ.pop(name, None)
                os.environ.update(message.session)
            _Runner(connection, message, memory).run(early)
        early.append(message)
