"""A recording's process, as its supervisor sees it."""

import contextlib
import logging
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from typing import Any

from msgspec.structs import replace

from recorder import events
from recorder.config.paths import STANDARD_OUTPUT
from recorder.config.spec import RecordingSpec, SaveSpec
from recorder.errors import RecorderError, StateError
from recorder.process import messages
from recorder.process.replay import ReplayMemory
from recorder.process.supervisor import ForkServer, JobProcess
from recorder.results import Reason, RecordingStatus, Saved, State
from recorder.system.liveness import SAVE_DEADLINE, STATUS_DEADLINE

Listener = Callable[["RecordingProcess", events.Event], None]
_MAX_UNANSWERED = 64
log = logging.getLogger(__name__)


class RecordingProcess(JobProcess[RecordingStatus]):
    """Supervises the process of one recording, and keeps its latest status."""

    def __init__(
        self,
        fork_server: ForkServer,
        name: str,
        spec: RecordingSpec,
        session: dict[str, str] | None,
        listener: Listener = lambda *_: None,
        replay: ReplayMemory | None = None,
    ) -> None:
        """Starts the process. It goes on in an earlier `replay` buffer, if that is large enough.

        `listener` is called on the supervisor's thread. Its last event is `Stopped`.
        """
        self.name, self.spec, self.session = name, spec, session
        self.status = RecordingStatus(name=name)  # the latest that the process has sent
        self.began = False
        self.stopping = False
        self._listener = listener
        self.start_settled = threading.Event()
        self.failed_or_ended = threading.Event()  # An output has failed, or the job has ended.
        self.replay = None
        if spec.replay:
            size = spec.replay.max_bytes
            self.replay = replay if replay and replay.max_bytes >= size else ReplayMemory(size)
        with self.replay.borrow() if self.replay else contextlib.nullcontext() as memory:
            task = messages.Record(name, spec)
            super().__init__(fork_server, task, session, spec.verbose, memory)

    def wait_until_started(self) -> RecordingStatus:
        self.start_settled.wait()
        if not self.began:
            self.outcome()
            raise StateError("it was stopped before it could begin")
        return self.status

    def begin_stop(self, reason: Reason, discard: bool = False) -> None:
        self.send_stop(reason, discard)
        self.stopping = True

    def wait_until_stopped(self) -> RecordingStatus:
        """Returns the final status. If the recording failed, it raises and says what was kept."""
        self.ended.wait()
        status = self.final_status()
        if self.error:
            kept = f"; what was recorded is in {status.output}" if status.output else ""
            raise type(self.error)(f"{self.error}{kept}")
        return status

    def final_status(self) -> RecordingStatus:
        """Returns the status, but without its file if that has gone since the recording ended."""
        output = self.status.output
        if output and output != STANDARD_OUTPUT and not os.path.exists(output):
            return replace(self.status, output=None)
        return self.status

    def save(self, spec: SaveSpec, session: dict[str, str] | None = None) -> Saved:
        assert self.replay
        with self.replay.borrow() as memory:
            until = None
            try:
                until = self.ask(messages.Flush()).result(SAVE_DEADLINE)
            except TimeoutError:
                log.warning(
                    "%s does not answer, so its replay is saved without the newest frames",
                    self.name,
                )
            except RecorderError:
                if self.began:  # It is ending, and its last frames may be on their way.
                    self.ended.wait(SAVE_DEADLINE)
            task = messages.Save(spec, until)
            job = JobProcess(self._fork_server, task, session or self.session, memory=memory)
        saved = job.outcome()
        self._listener(self, events.Saved(saved.output, saved.duration))
        return saved

    def release_replay(self, kept_by: "RecordingProcess | None" = None) -> None:
        """Frees the replay buffer, unless `kept_by` goes on in the same one."""
        if self.replay and not (kept_by and kept_by.replay is self.replay):
            self.replay.close()
        self.status = replace(self.status, replay=None)

    def ping(self) -> Future[Any]:
        """Asks the process for its status. The future is done once `status` is up to date."""
        refreshed: Future[None] = Future()

        def keep(answer: Future[RecordingStatus | None]) -> None:
            if not answer.exception() and not self.ended.is_set():
                self.status = answer.result() or self.status
            refreshed.set_result(None)

        self.ask(messages.GetStatus()).add_done_callback(keep)
        return refreshed

    def _on_notice(self, notice: messages.Notice) -> None:
        self.status = notice.status
        log.info("[%s] %s: %s", self.status.pid, self.name, notice.event)
        self._listener(self, notice.event)
        if isinstance(notice.event, events.Started):
            self.began = True
            self.start_settled.set()
        elif isinstance(notice.event, events.OutputFailed):
            self.failed_or_ended.set()

    def _on_end(self, result: RecordingStatus | None, lost: Reason | None) -> None:
        status = replace(result or self.status, pid=None)
        if self.error:
            reason = lost or status.reason or Reason.ERROR
            status = replace(status, state=State.FAILED, reason=reason, error=str(self.error))
        if self.replay and self.began and not result:
            status = replace(status, replay=self.replay.seconds_held())
        self.status = status
        if lost and self.began and (segments := self.spec.segments):
            with contextlib.suppress(RecorderError, OSError):  # The next start will try again.
                job = JobProcess(self._fork_server, messages.Recover(segments), None)
                for event in job.outcome():
                    self._listener(self, event)
        self._listener(self, events.Stopped(status.reason))
        self.start_settled.set()
        self.failed_or_ended.set()


def refresh(
    recordings: Sequence[RecordingProcess], timeout: float = STATUS_DEADLINE
) -> list[RecordingProcess]:
    """Brings each one's `status` up to date, and returns those that are too slow to answer."""
    # Requests must not pile up for a process that is stopped.
    answers = {one: one.ping() for one in recordings if one.unanswered < _MAX_UNANSWERED}
    wait(answers.values(), timeout)
    return [one for one in recordings if one not in answers or not answers[one].done()]
