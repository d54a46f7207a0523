"""A replay buffer's memory. The supervisor holds it, so it outlives the recording's process."""

import os
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager

from recorder.errors import StateError
from recorder.media.ring import PacketRing, memory_for
from recorder.system.memory import new_memfd


class ReplayMemory:
    """Owns the descriptor of a replay buffer's shared memory. Any thread may use it."""

    def __init__(self, max_bytes: int) -> None:
        self.max_bytes = max_bytes
        self._descriptor: int | None = new_memfd(memory_for(max_bytes))
        self._lock = threading.Lock()

    @contextmanager
    def borrow(self) -> Iterator[int]:
        """Gives a descriptor that stays valid even if `close` is called meanwhile."""
        with self._lock:
            if self._descriptor is None:
                raise StateError("the recording was stopped, and its replay buffer is gone")
            descriptor = os.dup(self._descriptor)
        try:
            yield descriptor
        finally:
            os.close(descriptor)

    def seconds_held(self) -> float | None:
        try:
            with self.borrow() as descriptor, closing(PacketRing(descriptor)) as ring:
                return round(ring.seconds_held(), 3)
        except (StateError, OSError):
            return None

    def close(self) -> None:
        with self._lock:
            if self._descriptor is not None:
                os.close(self._descriptor)
                self._descriptor = None
