"""The process that does one job for a supervisor: a recording, a screenshot, a look around."""

import os
import signal
import socket
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any

from recorder.config.layers import SESSION_VARIABLES
from recorder.config.options import Options
from recorder.errors import explain
from recorder.pipeline.recording import Recording
from recorder.system.channel import receive, send
from recorder.system.signals import STOP_SIGNALS
from recorder.tools.doctor import examine
from recorder.tools.screenshot import screenshot
from recorder.tools.sources import list_sources

_STUCK_START_SECONDS = 3.0

_ONE_SHOTS: dict[str, Callable[[str | None, Options], object]] = {
    "screenshot": screenshot,
    "sources": lambda _, options: list_sources(options),
    "doctor": lambda _, options: examine(options),
}


def _described(error: BaseException | None) -> dict[str, str] | None:
    if error is None:
        return None
    known = explain(error)
    return {"kind": known.kind, "message": str(known)}


class Job:
    """The main thread does the work. Another answers the supervisor, however stuck that is."""

    def __init__(self, channel: socket.socket) -> None:
        self._channel = channel
        self._recording: Recording | None = None

    def run(self, job: dict[str, Any]) -> None:
        if job["session"] is not None:
            for name in SESSION_VARIABLES:
                os.environ.pop(name, None)
            os.environ.update(job["session"])
        result: object = None
        failure: Exception | None = None
        try:
            options = Options.parse(job["options"])
            if job["kind"] == "record":
                self._recording = Recording(
                    job["name"], job["output"], options, self._emit, job["series"], job["numbered"]
                )
            for target in (self._listen, self._await_signal):
                threading.Thread(target=target, daemon=True).start()
            if self._recording:
                self._recording.run()
                result, failure = self._recording.status(), self._recording.error
            else:
                result = _ONE_SHOTS[job["kind"]](job["output"], options)
        except Exception as error:
            failure = error
        send(self._channel, done=True, result=result, error=_described(failure))

    def _emit(self, event: str, **details: object) -> None:
        assert self._recording
        send(self._channel, event=event, details=details, status=self._recording.status())

    def _await_signal(self) -> None:
        signal.sigwait(STOP_SIGNALS)  # blocked in every thread since before the launcher began
        self._stop("signal")

    def _listen(self) -> None:
        while request := receive(self._channel):
            outcome: Future[Any] = Future()
            try:
                result = self._do(request["method"], request["params"])
                if isinstance(result, Future):
                    outcome = result
                else:
                    outcome.set_result(result)
            except Exception as error:
                outcome.set_exception(error)
            outcome.add_done_callback(partial(self._reply, request["id"]))
        self._stop("orphaned")

    def _reply(self, request_id: int, outcome: Future[Any]) -> None:
        error = _described(outcome.exception())
        send(self._channel, id=request_id, result=None if error else outcome.result(), error=error)

    def _do(self, method: str, params: dict[str, Any]) -> object:
        if method == "stop":
            self._stop(**params)
            return None
        return getattr(self._recording, method)(**params) if self._recording else None

    def _stop(self, reason: str, discard: bool = False) -> None:
        if self._recording:
            self._recording.stop(reason, discard)
        timer = threading.Timer(_STUCK_START_SECONDS, self._abandon_if_stuck)
        timer.daemon = True
        timer.start()

    def _abandon_if_stuck(self) -> None:
        """A connection to a frozen server cannot be interrupted. No file exists yet."""
        status = self._recording.status() if self._recording else None
        if status is None or (status.state == "starting" and status.output is None):
            error = {"kind": "state", "message": "it was stopped before it could begin"}
            send(self._channel, done=True, result=status, error=error)
            os._exit(0)
