"""Numbers events, and keeps the latest for a subscriber that has missed some."""

import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any

import msgspec

from recorder import events
from recorder.results import RecordingStatus

_EVENTS_KEPT = 256

Publish = Callable[[dict[str, Any]], None]


class EventLog:
    """Publishes each event with its number. Any thread may use it."""

    def __init__(self, publish: Publish) -> None:
        self._publish = publish
        self._kept: deque[dict[str, Any]] = deque(maxlen=_EVENTS_KEPT)
        self._count = 0
        self._lock = threading.Lock()

    def add(self, event: events.Event, status: RecordingStatus | None = None) -> None:
        about = {"name": status.name, "recording": status} if status else {}
        with self._lock:
            self._count += 1
            fields = {"seq": self._count, **msgspec.to_builtins(event), "time": time.time()}
            self._kept.append(fields | about)
            self._publish(self._kept[-1])

    def after(self, seq: float | None) -> dict[str, object]:
        with self._lock:
            missed = [] if seq is None else [event for event in self._kept if event["seq"] > seq]
            return {"seq": self._count, "events": missed}
