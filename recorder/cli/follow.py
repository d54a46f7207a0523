"""`status --follow`: one line at each change, for a status bar."""

import contextlib
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from recorder.desktop.text import as_markup, readable
from recorder.errors import DeadlineError, NoDaemonError
from recorder.results import RecordingStatus, State

if TYPE_CHECKING:
    from recorder.rpc.client import Client

_SIGNS = {State.RECORDING: "●", State.PAUSED: "⏸"}
_RETRY_SECONDS, _RECHECK_SECONDS = 0.5, 3.0  # A daemon that is killed sends no event.


def snapshots(daemon: "Client", name: str | None) -> Iterator[list[RecordingStatus]]:
    """Yields the recordings at each change. It outlasts the daemon, as a bar starts it once."""
    while True:
        with contextlib.suppress(NoDaemonError, DeadlineError):
            while True:
                events = daemon.events(_RECHECK_SECONDS)
                yield daemon.status(name).recordings
                for _ in events:
                    yield daemon.status(name).recordings
        yield []
        time.sleep(_RETRY_SECONDS)


def _text(recordings: list[RecordingStatus]) -> str:
    return " ".join(f"{_SIGNS.get(one.state, '…')} {one.name}" for one in recordings)


def plain_line(recordings: list[RecordingStatus]) -> str:
    # polybar would take %{ for the start of a tag, and some tags run commands.
    return readable(_text(recordings)).replace("%{", "% {")


def for_waybar(recordings: list[RecordingStatus]) -> dict[str, str]:
    states = {one.state for one in recordings}
    state = next((state for state in _SIGNS if state in states), "waiting" if states else "idle")
    details = (f"{one.name}: {one.state} {one.error or one.output or ''}" for one in recordings)
    return {
        "text": as_markup(_text(recordings)),
        "alt": state,
        "class": state,
        "tooltip": as_markup("\n".join(line.strip() for line in details)),
    }
