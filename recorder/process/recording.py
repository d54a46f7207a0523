"""A recording, as its supervisor sees it."""

import contextlib
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from typing import Any

from msgspec.structs import replace

from recorder.errors import RecorderError, StateError
from recorder.process.launcher import Launcher
from recorder.process.supervisor import Child
from recorder.results import Mark, RecordingStatus, Saved
from recorder.system.channel import send

Listener = Callable[["RecordingProcess", str, dict[str, Any]], None]
STATUS_PATIENCE = 0.5


class RecordingProcess(Child):
    def __init__(
        self,
        launcher: Launcher,
        name: str,
        output: str | None,
        options: Mapping[str, object],
        session: Mapping[str, str] | None,
        listener: Listener = lambda *_: None,
        series: str | None = None,
        numbered: bool = False,
    ) -> None:
        """Segments are named after `series`. With `numbered`, OUT gets a number if it exists."""
        self.is_series = numbered or bool(options.get("segment"))
        self.is_replay = bool(options.get("replay"))
        self.name = name
        self.last = RecordingStatus(name=name)  # the latest word from the process
        self.began = False
        self.stopping = False
        self._listener = listener
        self._settled = threading.Event()  # it has begun, or never will
        super().__init__(
            launcher,
            kind="record",
            name=name,
            output=output,
            options=options,
            session=session,
            series=series or "segment",
            numbered=numbered,
        )

    def started(self) -> RecordingStatus:
        self._settled.wait()
        if not self.began:
            self.outcome()
            raise StateError("it was stopped before it could begin")
        return self.last

    def refresh(self) -> Future[Any]:
        """Ask for the status, which then becomes `last`."""
        answer = self.ask("status")
        refreshed: Future[None] = Future()

        def keep(answer: Future[Any]) -> None:
            with contextlib.suppress(RecorderError):
                self.last = RecordingStatus.of(answer.result())
            refreshed.set_result(None)

        answer.add_done_callback(keep)
        return refreshed

    _ping = refresh

    def do(self, method: str, **params: object) -> RecordingStatus:
        return RecordingStatus.of(self.ask(method, **params).result())

    def mark(self, label: str | None) -> Mark:
        return Mark(**self.ask("mark", label=label).result())

    def save(self, output: str | None, last: float | None, overwrite: bool) -> Saved:
        return Saved(**self.ask("save", output=output, last=last, overwrite=overwrite).result())

    def begin_stop(self, reason: str, discard: bool = False) -> None:
        self.stopping = True
        self.ask("stop", reason=reason, discard=discard)

    def stop_from_signal_handler(self) -> None:
        """Takes no lock, which the interrupted code might hold."""
        send(self._channel, id=None, method="stop", params={"reason": "signal"})

    def stopped(self) -> RecordingStatus:
        """Raises if it failed, saying what was kept."""
        self.ended.wait()
        if self.error:
            kept = f"; what came before is in {self.last.output}" if self.last.output else ""
            raise type(self.error)(f"{self.error}{kept}")
        return self.last

    def _on_message(self, message: dict[str, Any]) -> None:
        self.last = RecordingStatus.of(message["status"])
        self._listener(self, message["event"], message["details"])
        if message["event"] == "started":
            self.began = True
            self._settled.set()

    def _on_end(self, lost: str | None) -> None:
        last = RecordingStatus.of(self.result) if self.result else self.last
        if self.error:
            reason = lost or last.reason or "error"
            last = replace(last, state="failed", reason=reason, error=str(self.error))
        self.last = replace(last, pid=None)
        self._listener(self, "stopped", {"reason": last.reason})
        self._settled.set()
