"""Runs requests: each client's in the order sent, and different clients' side by side."""

import threading
from collections import deque
from collections.abc import Callable, Hashable

from recorder.errors import StateError

MAX_WAITING = 256


class Dispatcher:
    """Keeps a queue of requests, and a thread, for each client that has any."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._queues: dict[Hashable, deque[Callable[[], None]]] = {}

    @property
    def idle(self) -> bool:
        return not self._queues

    def submit(self, client: Hashable, is_urgent: bool, work: Callable[[], None]) -> None:
        with self._lock:
            own = len(self._queues.get(client, ()))
            if own >= MAX_WAITING:
                raise StateError(f"the daemon is busy with {own} of your requests; try again")
            total = sum(map(len, self._queues.values()))
            if total >= 4 * MAX_WAITING and (own or not is_urgent):
                raise StateError(f"the daemon is busy with {total} requests; try again")
            self._queues.setdefault(client, deque()).append(work)
            if not own:
                threading.Thread(target=self._work_through, args=(client,), daemon=True).start()

    def _work_through(self, client: Hashable) -> None:
        queue = self._queues[client]
        while True:
            queue[0]()
            with self._lock:
                queue.popleft()
                if not queue:
                    del self._queues[client]
                    return
