"""Shows the daemon's recordings on the desktops that they came from."""

import itertools
import os
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from recorder import events
from recorder.config import layers
from recorder.desktop.notify import has_bus, notify, notify_saved
from recorder.errors import RecorderError
from recorder.process.recording import RecordingProcess
from recorder.results import State

if TYPE_CHECKING:
    from recorder.desktop.tray import Entry, Tray

_SHOWN_EVENTS = (events.Started, events.Paused, events.Resumed, events.Stopped)


def _session(recording: RecordingProcess) -> Mapping[str, str]:
    return layers.session() if recording.session is None else recording.session


class Indicator:
    """Keeps the tray icons up to date, and sends notifications. `ask` carries out a verb."""

    def __init__(self, ask: Callable[[str, dict[str, object]], Any]) -> None:
        self._ask = ask
        self._lock = threading.Lock()
        # By the address of the session's bus: each recording, with the ids of its menu entries.
        self._shown: dict[str, dict[RecordingProcess, dict[str, int]]] = defaultdict(dict)
        self._trays: dict[str, Tray] = {}
        self._ids = itertools.count(1)

    def on_event(self, recording: RecordingProcess, event: events.Event) -> None:
        session = _session(recording)
        if recording.spec.notify is False or not has_bus(session):
            return
        if isinstance(event, events.OutputFailed):
            notify("The recording's file has ended", event.cause, session=session)
        if isinstance(event, events.Stopped) and not recording.stopping:
            self._tell_of_end(recording)
        if isinstance(event, _SHOWN_EVENTS):
            with self._lock:
                shown = self._shown[address := layers.bus_address(session)]
                shown.setdefault(recording, defaultdict(self._ids.__next__))
                if isinstance(event, events.Stopped):
                    del shown[recording]
                self._update(address)

    @staticmethod
    def _tell_of_end(recording: RecordingProcess) -> None:
        """Reports a recording that has ended by itself, since no command waits to do so."""
        status, session = recording.status, _session(recording)
        if status.error:
            notify("The recording has failed", status.error, status.output or "", session)
        elif recording.spec.notify and status.output and os.path.exists(status.output):
            notify_saved(status.output, session)

    def _update(self, address: str) -> None:
        from recorder.desktop.tray import IconState, Tray  # Only a desktop needs D-Bus.

        if not (shown := self._shown[address]):
            del self._shown[address]
            if address in self._trays:
                self._trays.pop(address).close()
            return
        all_paused = all(one.status.state == State.PAUSED for one in shown)
        state = IconState(
            "media-playback-pause" if all_paused else "media-record",
            ", ".join(f"{one.name}: {one.status.state}" for one in shown),
            tuple(entry for one in shown for entry in self._entries(one, shown)),
        )
        if address in self._trays:
            self._trays[address].show(state)
        else:
            self._trays[address] = Tray(address, state)

    def _entries(
        self, recording: RecordingProcess, shown: Mapping[RecordingProcess, dict[str, int]]
    ) -> Iterator["Entry"]:
        from recorder.desktop.tray import Entry

        verbs = ["resume" if recording.status.state == State.PAUSED else "pause"]
        for verb in verbs + (["save", "stop"] if recording.spec.replay else ["stop"]):
            label = verb.capitalize() + (f" {recording.name}" if len(shown) > 1 else "")
            yield Entry(shown[recording][verb], label, partial(self._carry_out, verb, recording))

    def _carry_out(self, verb: str, recording: RecordingProcess) -> None:
        try:
            result = self._ask(verb, {"name": recording.name})
        except RecorderError as error:
            notify(f"Cannot {verb}", str(error), session=_session(recording))
        else:
            if verb in ("save", "stop") and result.output:
                notify_saved(result.output, _session(recording))
