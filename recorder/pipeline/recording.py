"""One recording, from opening its parts to the one way down that every ending takes."""

import errno
import os
import queue
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from typing import Any

from recorder.encode.choice import open_encoder
from recorder.encode.video import VideoSettings
from recorder.errors import RecorderError, StateError, explain
from recorder.options import Options
from recorder.pipeline.capture import Capture
from recorder.pipeline.converter import open_converter
from recorder.pipeline.outputs import Outputs
from recorder.pipeline.timing import Pacer
from recorder.pipeline.worker import Worker
from recorder.results import RecordingStatus
from recorder.sinks.base import Full
from recorder.sources import open_source
from recorder.sources.base import Source, SourceEnded
from recorder.wakeup import Wakeup

_FROZEN_SOURCE_SECONDS = 1.0


def _reason(error: Exception) -> str:
    if isinstance(error, SourceEnded):
        return error.reason
    if getattr(error.__cause__, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return "disk_full"
    return "error"


class Recording:
    """`run` is the render thread. Any thread may call the other public methods."""

    def __init__(
        self, name: str, output: str | None, options: Options, emit: Callable[..., None]
    ) -> None:
        self.error: RecorderError | None = None
        self._options = options
        self._emit = emit
        self._status = RecordingStatus(name=name, pid=os.getpid())
        self._outputs = Outputs(output, options, self._fail)
        self._source: Source | None = None
        self._capture: Capture | None = None
        self._worker: Worker | None = None
        self._notes: list[str] = []
        self._wakeup = Wakeup()
        self._commands: queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]]]
        self._commands = queue.SimpleQueue()
        self._lock = threading.Lock()  # guards the reason, the error and the queue's end
        self._discard = False

    def status(self) -> RecordingStatus:
        status, outputs = self._status, self._outputs
        status.output = outputs.path
        status.frames, duration, status.bytes = outputs.progress()
        status.notes = self._notes + (self._source.notes if self._source else [])
        if self._capture and self._worker:
            status.dropped = dict(self._capture.dropped)
            status.dropped["encoder"] += self._worker.unfilled
            if status.state in ("recording", "paused"):
                duration = self._capture.timeline.at(time.monotonic())
        status.duration = round(duration, 3)
        return status

    def stop(self, reason: str, discard: bool = False) -> None:
        with self._lock:
            if self._status.reason is None:
                self._status.reason, self._discard = reason, discard
                timer = threading.Timer(_FROZEN_SOURCE_SECONDS, self._interrupt)
                timer.daemon = True
                timer.start()
        self._wakeup.set()

    def _interrupt(self) -> None:
        if self._source:
            self._source.interrupt()

    def _fail(self, error: Exception) -> None:
        if isinstance(error, Full):
            self.stop("max_size")
        elif isinstance(error, SourceEnded) and (self._status.reason or not error.fault):
            self.stop(error.reason)
        elif self.error is None:
            self.error = explain(error)
            self.stop(_reason(error))
            self._status.reason = _reason(error)  # also where it failed while stopping

    def pause(self) -> Future[RecordingStatus]:
        return self._on_render_thread(self._pause)

    def resume(self) -> Future[RecordingStatus]:
        return self._on_render_thread(self._resume)

    def _pause(self) -> RecordingStatus:
        assert self._capture
        if not self._capture.timeline.paused:
            self._capture.flush(look=True)
            self._capture.timeline.pause(time.monotonic())
            self._enter("paused", "paused")
        return self.status()

    def _resume(self) -> RecordingStatus:
        assert self._capture
        if self._capture.timeline.paused:
            self._capture.timeline.resume(time.monotonic())
            self._enter("recording", "resumed")
        return self.status()

    def _enter(self, state: str, event: str) -> None:
        self._status.state = state
        self._emit(event)

    def _on_render_thread(self, command: Callable[[], Any]) -> Future[Any]:
        future: Future[Any] = Future()
        with self._lock:
            if self._status.reason:
                raise self._over()
            self._commands.put((command, future))
        self._wakeup.set()
        return future

    def _over(self) -> StateError:
        return StateError(f"recording {self._status.name!r} has ended ({self._status.reason})")

    def _run_commands(self) -> None:
        while not self._commands.empty():
            command, future = self._commands.get()
            if not self._status.reason:
                with self._guard():
                    future.set_result(command())
            if not future.done():
                future.set_exception(self._over())

    @contextmanager
    def _guard(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._fail(error)

    def run(self) -> None:
        with self._guard(), ExitStack() as parts:
            with self._guard():
                capture = self._open(parts)
                while not self._outputs.begun(0.1) and not self.error:
                    pass
                if self._outputs.progress()[0]:
                    # Only now, or compiling the shaders for the first frame would cost others.
                    capture.timeline.resume(time.monotonic())
                    self._enter("recording", "started")
                self._loop(capture)
            self._status.state = "stopping"
            self._run_commands()
            self._flush()
        self._status.state = "failed" if self.error else "stopped"
        self._status.error = str(self.error) if self.error else None

    def _open(self, parts: ExitStack) -> Capture:
        """`parts` closes in reverse: ring and encoder, sinks, OpenGL objects, the source."""
        options, status, outputs = self._options, self._status, self._outputs
        self._source = source = open_source(options)
        parts.callback(source.close)
        status.source = source.description
        status.width, status.height = frame = (options.size or source.canvas.size).even

        converter = open_converter(options.convert, frame, source.x_display, self._notes)
        parts.callback(converter.close)
        pacer = Pacer(options.fps, options.cfr)
        settings = VideoSettings(
            frame, options.fps, pacer.time_base, options.quality, options.effort
        )
        encoder = open_encoder(outputs.codec, options.encoder, settings, self._notes)
        status.convert, status.encoder = converter.kind, encoder.name

        outputs.open([encoder.template])
        parts.callback(lambda: outputs.close(self._discard))
        self._worker = Worker(converter.pictures(), encoder, outputs, options.cfr, self._fail)
        parts.callback(self._worker.join)
        parts.callback(converter.finish)
        heartbeat = 0.0 if options.cfr else outputs.heartbeat
        self._capture = Capture(
            source, converter, self._worker, outputs, pacer, heartbeat, options.duration
        )
        return self._capture

    def _loop(self, capture: Capture) -> None:
        assert self._source
        layouts = self._source.layouts
        while not self._status.reason:
            if not capture.step(self._wakeup):
                self.stop("duration")
            if self._source.layouts != layouts:
                layouts = self._source.layouts
                self._emit("resized", size=str(self._source.canvas.size))
            self._run_commands()

    def _flush(self) -> None:
        if self._capture and not self._discard:
            with self._guard():
                self._capture.flush(look=self.error is None)
                return
            self._capture.flush(look=False)  # the last look found the source gone
