"""The output that gives a writer a thread and a queue, so that a slow disk holds nobody up."""

import math
import queue
import threading
from fractions import Fraction

from recorder import events
from recorder.config.formats import FORMATS
from recorder.media.packet import Annotation, Item, Packet, is_frame
from recorder.outputs.base import OutputContext, OutputStatus, Writer
from recorder.outputs.row import segment_at
from recorder.outputs.series import Series
from recorder.system import liveness
from recorder.system.logs import WarningKind

# Past this, capture drops frames. Packets are never dropped, since later ones depend on them.
MAX_BACKLOG_BYTES = 512 << 20
_STALLED = "the disk takes nothing, so footage waits in memory"
_FOLLOW_SECONDS, _BATCH_SECONDS = 1.0, 0.06
_MAX_HIDDEN_SECONDS = 10
_LONGEST_HEARTBEAT = max(format.heartbeat for format in FORMATS.values())


class KeyframeAtBoundary:
    """For segments. They are an archive, so they need no other keyframes."""

    def __init__(self, length: float) -> None:
        self._length = length
        self._keyframe_at = 0.0

    def note(self, frame: Packet) -> None:
        if frame.keyframe:
            self._keyframe_at = frame.time

    def is_due(self, time: float) -> bool:
        return segment_at(time, self._length) > segment_at(self._keyframe_at, self._length)


class KeyframeAfterChange:
    """A cut that copies packets carries all since the keyframe before it, hidden but readable."""

    def __init__(self, fps: Fraction) -> None:
        # The keyframe must be asked for at the last frame before the time is up.
        self._delay = _MAX_HIDDEN_SECONDS - max(_LONGEST_HEARTBEAT, float(1 / fps)) - 0.1
        self._due_at = math.inf

    def note(self, frame: Packet) -> None:
        if frame.keyframe:
            self._due_at = math.inf
        elif frame.info and frame.info.damage:
            self._due_at = min(self._due_at, frame.time + self._delay)

    def is_due(self, time: float) -> bool:
        return time >= self._due_at


class DiskOutput:
    def __init__(
        self,
        writer: Writer,
        context: OutputContext,
        keyframes: KeyframeAtBoundary | KeyframeAfterChange | None = None,
        series: Series | None = None,
    ) -> None:
        self._writer, self._context, self._keyframes = writer, context, keyframes
        self._series = series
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
            if self._keyframes:
                self._keyframes.note(item)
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

    def wants_keyframe(self, time: float) -> bool:
        return self._keyframes is not None and self._keyframes.is_due(time)

    def is_backed_up(self) -> bool:
        return not self._ended and self._queued_bytes - self._written_bytes > MAX_BACKLOG_BYTES

    def wait_for_start(self, timeout: float) -> bool:
        return self._started.wait(timeout)

    def status(self) -> OutputStatus:
        leaves_nothing = self._ended and (self._discard or not self._frames)
        path = None if leaves_nothing else self._writer.path
        oldest = self._series.oldest if self._series else None
        return OutputStatus(self._frames, self._duration, self._writer.bytes, path, oldest=oldest)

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

    def _write(self, item: Item, progress: liveness.Progress) -> None:
        self._writer.write(item)
        if isinstance(item, Annotation) and item.on_disk:
            item.on_disk()
        if not is_frame(item):
            return
        self._written_bytes += len(item.data)
        self._frames += bool(item.data)
        self._frame_gap, self._duration = item.end - self._duration, item.end
        if not self._started.is_set():
            # To end the recording would lose what waits in memory, and the disk may come back.
            # So it has a deadline only while somebody waits for it: at the start and at the close.
            progress.deadline = math.inf
            self._started.set()
