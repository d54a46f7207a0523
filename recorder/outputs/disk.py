"""The output that gives a writer a thread and a queue, so that a slow disk holds nobody up."""

import math
import queue
import threading

from recorder import events
from recorder.media.packet import Annotation, Item, is_frame
from recorder.outputs.base import Output, OutputContext, OutputStatus, Writer
from recorder.outputs.multi_file import MultiFileWriter
from recorder.outputs.series import Series
from recorder.system import liveness
from recorder.system.logs import WarningKind

# Past this, capture drops frames. Packets are never dropped, since later ones depend on them.
MAX_BACKLOG_BYTES = 512 << 20
_STALLED = "the disk takes nothing, so footage waits in memory"
_FOLLOW_SECONDS, _BATCH_SECONDS = 1.0, 0.06


class DiskOutput(Output):
    """Queues each item for a writer, which runs on a thread of its own."""

    def __init__(
        self, writer: Writer, context: OutputContext, series: Series | None = None
    ) -> None:
        self._writer, self._context, self._series = writer, context, series
        self._queue: queue.SimpleQueue[Item | None] = queue.SimpleQueue()
        self._started = threading.Event()
        self._hurry = threading.Event()
        self._discard = False
        self._progress: liveness.Progress | None = None
        self._stalled = False
        self._queued_bytes = 0  # The encode thread owns this.
        # The writer thread owns the rest.
        self._written_bytes = 0
        self._frames, self._duration = 0, 0.0
        self._frame_gap = math.inf
        self._ended = False
        self._thread = threading.Thread(target=self._run, name="writer", daemon=True)
        self._thread.start()

    def write(self, item: Item) -> None:
        if is_frame(item):
            self._queued_bytes += len(item.data)
            self._report_stall()
        self._queue.put(item)
        if isinstance(item, Annotation):
            self._hurry.set()

    def _report_stall(self) -> None:
        stalled = bool(self._progress and self._progress.stall.seconds >= liveness.DISK_WARNING)
        if stalled and not self._stalled:
            self._context.warnings.add(_STALLED, WarningKind.PROBLEM)
            self._context.emit(events.OutputStalled(_STALLED))
        elif self._stalled and not stalled:
            self._context.warnings.remove(_STALLED)
        self._stalled = stalled

    def is_backed_up(self) -> bool:
        return not self._ended and self._queued_bytes - self._written_bytes > MAX_BACKLOG_BYTES

    def wait_for_start(self, timeout: float) -> bool:
        return self._started.wait(timeout)

    def status(self) -> OutputStatus:
        leaves_nothing = self._ended and (self._discard or not self._frames)
        path = None if leaves_nothing else self._writer.path
        written, series = self._writer.bytes, self._series
        status = OutputStatus(self._frames, self._duration, written, path, disk_used=written)
        if series and isinstance(self._writer, MultiFileWriter):
            used = series.closed_bytes + self._writer.open_bytes()
            return status._replace(oldest=series.oldest, disk_used=used)
        return status

    def close(self, discard: bool) -> None:
        self._discard = discard
        self._queue.put(None)
        self._hurry.set()
        if progress := self._progress:
            progress.deadline = progress.stall.seconds + liveness.THREAD_DEADLINE
        self._context.watchdog.join(self._thread)

    def _run(self) -> None:
        with self._context.watchdog.watching("the disk") as progress:
            self._progress = progress
            try:
                while item := self._next(progress):
                    with progress:
                        self._write(item, progress)
            except Exception as error:
                self._ended = True
                self._context.fail(error)
                self._started.set()
                while self._queue.get():
                    pass
            try:
                with progress:
                    self._writer.close(self._discard)
            except Exception as error:
                self._context.fail(error)
            self._ended = True

    def _next(self, progress: liveness.Progress) -> Item | None:
        # Waking for each frame of an animation would cost more than writing it.
        if self._queue.empty() and self._frame_gap < _BATCH_SECONDS:
            self._hurry.wait(_BATCH_SECONDS)
            self._hurry.clear()
            self._frame_gap = math.inf
        while True:
            try:
                return self._queue.get(timeout=_FOLLOW_SECONDS)
            except queue.Empty:
                with progress:
                    self._writer.follow()
                    if self._series:
                        self._series.notice_changes()

    def _write(self, item: Item, progress: liveness.Progress) -> None:
        self._writer.write(item)
        if isinstance(item, Annotation) and item.on_disk:
            item.on_disk()
        if not is_frame(item):
            return
        if self._series:
            self._series.notice_changes()
        self._written_bytes += len(item.data)
        self._frames += bool(item.data)
        self._frame_gap, self._duration = item.end - self._duration, item.end
        if not self._started.is_set():
            # Ending the recording would lose what waits in memory, and the disk may come back.
            # So the disk has a deadline only while somebody waits: at the start and at the close.
            progress.deadline = math.inf
            self._started.set()
