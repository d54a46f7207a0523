"""Numbers events, and keeps the latest for a subscriber that has missed some."""

import threading
import time
from collections import deque
from collections.abc import Callable

from recorder.results import Event

KEPT = 256


class EventLog:
    def __init__(self, publish: Callable[[Event], None]) -> None:
        self._publish = publish
        self._kept: deque[Event] = deque(maxlen=KEPT)
        self._count = 0
        self._lock = threading.Lock()

    def add(self, event: str, **details: object) -> None:
        with self._lock:
            self._count += 1
            self._kept.append({"seq": self._count, "event": event, "time": time.time(), **details})
            self._publish(self._kept[-1])

    def after(self, seq: int | None) -> dict[str, object]:
        with self._lock:
            missed = [] if seq is None else [event for event in self._kept if event["seq"] > seq]
            return {"seq": self._count, "events": missed}
