"""Supervises one child process: asks it things, hears its events, and ends it if it hangs."""

import contextlib
import itertools
import os
import signal
import threading
from concurrent.futures import Future
from typing import Any

from recorder.errors import RecorderError, StateError, rebuild
from recorder.process.launcher import Launcher
from recorder.system.channel import receive, send

_PING_INTERVAL = 2.0
# Pings, not seconds: when we are stopped together with the child, it is not at fault.
_PINGS_BEFORE_KILL = 5


def _error_in(message: dict[str, Any]) -> RecorderError | None:
    return rebuild(**message["error"]) if message["error"] else None


def _exit_described(status: int | None) -> str:
    if status is not None and status < 0:
        return f"was killed by {signal.Signals(-status).name}"
    return "ended unexpectedly" + (f", with status {status}" if status else "")


class Child:
    def __init__(self, launcher: Launcher, **job: object) -> None:
        self.ended = threading.Event()
        self.result: Any = None
        self.error: RecorderError | None = None
        self._pid: int | None = None
        self._ids = itertools.count(1)
        self._waiting: dict[int, Future[Any]] | None = {}  # None once it has ended
        self._lock = threading.Lock()
        self._channel = launcher.fork()
        self._channel.settimeout(_PING_INTERVAL)
        send(self._channel, **job)
        threading.Thread(target=self._listen, name="child", daemon=True).start()

    def outcome(self) -> Any:
        self.ended.wait()
        if self.error:
            raise self.error
        return self.result

    def ask(self, method: str, **params: object) -> Future[Any]:
        future: Future[Any] = Future()
        with self._lock:
            if self._waiting is None:
                future.set_exception(self._gone())
            else:
                self._waiting[request_id := next(self._ids)] = future
                send(self._channel, id=request_id, method=method, params=params)
        return future

    def _gone(self) -> RecorderError:
        return StateError("the recording has ended" + (f": {self.error}" if self.error else ""))

    def _on_message(self, message: dict[str, Any]) -> None:
        """For what is neither a reply nor the end."""

    def _on_end(self, lost: str | None) -> None:
        """`lost` is "crashed" or "hung" where the child gave no result."""

    def _listen(self) -> None:
        lost: str | None = "hung"
        try:
            lost = self._converse()
        finally:
            with self._lock:
                waiting, self._waiting = self._waiting or {}, None
                self._channel.close()
            self._on_end(lost)
            self.ended.set()
            for future in waiting.values():
                future.set_exception(self._gone())

    def _converse(self) -> str | None:
        unanswered = 0
        while unanswered < _PINGS_BEFORE_KILL:
            try:
                message = receive(self._channel) or {"exit": None}
            except TimeoutError:
                unanswered += 1
                self._ping()
                continue
            unanswered = 0
            if "done" in message:
                self.result, self.error = message["result"], _error_in(message)
                return None
            if "exit" in message:
                self.error = RecorderError(f"its process {_exit_described(message['exit'])}")
                return "crashed"
            if "pid" in message:
                self._pid = message["pid"]
            elif "id" in message:
                self._settle(message)
            else:
                self._on_message(message)
        if self._pid:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self._pid, signal.SIGKILL)
        silence = _PING_INTERVAL * _PINGS_BEFORE_KILL
        self.error = RecorderError(f"its process did not answer for {silence:.0f} s and was killed")
        return "hung"

    def _ping(self) -> Future[Any]:
        return self.ask("status")

    def _settle(self, reply: dict[str, Any]) -> None:
        with self._lock:
            assert self._waiting is not None
            future = self._waiting.pop(reply["id"], Future())
        if error := _error_in(reply):
            future.set_exception(error)
        else:
            future.set_result(reply["result"])
