"""Runs requests: each client's in the order sent, and different clients' side by side."""

import threading
from collections import deque
from collections.abc import Callable, Hashable

from recorder.errors import StateError

MAX_WAITING = 256


class Dispatcher:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._lines: dict[Hashable, deque[Callable[[], None]]] = {}

    @property
    def idle(self) -> bool:
        return not self._lines

    def submit(self, client: Hashable, work: Callable[[], None]) -> None:
        with self._lock:
            if sum(map(len, self._lines.values())) >= MAX_WAITING:
                raise StateError(f"the daemon is busy with {MAX_WAITING} requests; try again")
            line = self._lines.setdefault(client, deque())
            line.append(work)
            if len(line) == 1:
                threading.Thread(target=self._work_through, args=(client,), daemon=True).start()

    def _work_through(self, client: Hashable) -> None:
        line = self._lines[client]
        while True:
            line[0]()
            with self._lock:
                line.popleft()
                if not line:
                    del self._lines[client]
                    return
