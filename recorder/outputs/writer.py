"""Gives a sink a thread and a queue, so that a slow disk never holds the encoder."""

import queue
import sys
import threading
from collections.abc import Callable

from recorder.media.packet import Item, is_frame
from recorder.outputs.base import Sink

# Past this, capture drops frames. Packets are never dropped: later ones depend on them.
MAX_BACKLOG_BYTES = 512 << 20


class Writer:
    def __init__(self, sink: Sink, on_error: Callable[[Exception], None]) -> None:
        self.sink = sink
        self.begun = threading.Event()  # the first packet is written, or never will be
        self.frames = 0  # this and the next two belong to the thread
        self.duration = 0.0
        self._taken_bytes = 0
        self._given_bytes = 0
        self._on_error = on_error
        self._queue: queue.SimpleQueue[Item | None] = queue.SimpleQueue()
        self._discard = False
        self._thread = threading.Thread(target=self._run, name="writer", daemon=True)
        self._thread.start()

    @property
    def backed_up(self) -> bool:
        return self._given_bytes - self._taken_bytes > MAX_BACKLOG_BYTES

    def write(self, item: Item) -> None:
        if is_frame(item):
            self._given_bytes += len(item.data)
        self._queue.put(item)

    def close(self, discard: bool) -> None:
        self._discard = discard
        self._queue.put(None)
        self._thread.join()

    def _run(self) -> None:
        try:
            while item := self._queue.get():
                self.sink.write(item)
                if is_frame(item):
                    self._taken_bytes += len(item.data)
                    self.frames += bool(item.data)
                    self.duration = item.end
                    if self.frames == 1:
                        self.begun.set()
        except Exception as error:
            self._taken_bytes = sys.maxsize  # nothing waits for this sink any more
            self._on_error(error)
            self.begun.set()
            while self._queue.get():
                pass
        try:
            self.sink.close(self._discard)
        except Exception as error:
            self._on_error(error)
