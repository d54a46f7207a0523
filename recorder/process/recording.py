"""A recording's process, as its supervisor sees it."""

import logging
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, wait
from typing import Any

from msgspec.structs import replace

from recorder import events
from recorder.config.spec import RecordingSpec
from recorder.errors import StateError
from recorder.process import messages
from recorder.process.supervisor import ForkServer, JobProcess
from recorder.results import Reason, RecordingStatus, State

Listener = Callable[["RecordingProcess", events.Event], None]
_STATUS_TIMEOUT = 0.5
_MAX_UNANSWERED = 64
log = logging.getLogger(__name__)


class RecordingProcess(JobProcess[RecordingStatus]):
    def __init__(
        self,
        fork_server: ForkServer,
        name: str,
        spec: RecordingSpec,
        session: dict[str, str] | None,
        listener: Listener = lambda *_: None,
    ) -> None:
        """`listener` is called on the supervisor's thread. Its last event is `Stopped`."""
        self.name, self.spec = name, spec
        self.status = RecordingStatus(name=name)  # the latest that the process has sent
        self.began = False
        self.stopping = False
        self._listener = listener
        self._start_settled = threading.Event()
        super().__init__(fork_server, messages.Record(name, spec), session, spec.verbose)

    def wait_until_started(self) -> RecordingStatus:
        self._start_settled.wait()
        if not self.began:
            self.outcome()
            raise StateError("it was stopped before it could begin")
        return self.status

    def begin_stop(self, reason: Reason, discard: bool = False) -> None:
        self.send_stop(reason, discard)
        self.stopping = True

    def wait_until_stopped(self) -> RecordingStatus:
        """Raises if it failed, saying what was kept."""
        self.ended.wait()
        if self.error:
            kept = f"; what came before is in {self.status.output}" if self.status.output else ""
            raise type(self.error)(f"{self.error}{kept}")
        return self.status

    def ping(self) -> Future[Any]:
        """The future is done once `status` is up to date."""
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
            self._start_settled.set()

    def _on_end(self, result: RecordingStatus | None, lost: Reason | None) -> None:
        status = replace(result or self.status, pid=None)
        if self.error:
            reason = lost or status.reason or Reason.ERROR
            status = replace(status, state=State.FAILED, reason=reason, error=str(self.error))
        self.status = status
        self._listener(self, events.Stopped(status.reason))
        self._start_settled.set()


def refresh(recordings: Iterable[RecordingProcess]) -> None:
    """Brings each one's `status` up to date, unless its process is slow to answer."""
    # Requests must not pile up for a process that is stopped.
    answers = [one.ping() for one in recordings if one.unanswered < _MAX_UNANSWERED]
    wait(answers, _STATUS_TIMEOUT)
