"""One recording: its state, its commands, and the one way down that every ending takes."""

import errno
import os
import queue
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from recorder.config.formats import MP4_MOST_CHAPTERS
from recorder.config.options import Options
from recorder.errors import RecorderError, StateError, explain
from recorder.outputs.base import Full
from recorder.pipeline.capture import Capture
from recorder.pipeline.frame_log import stamped
from recorder.pipeline.outputs import Outputs
from recorder.pipeline.parts import Parts
from recorder.pipeline.plan import make_plan
from recorder.pipeline.saving import save_replay
from recorder.results import Mark, RecordingStatus, Saved
from recorder.sources.base import NoDisplay, Opening, SourceEnded
from recorder.system.wakeup import Wakeup

_FROZEN_SOURCE_SECONDS = 1.0


def _reason(error: Exception) -> str:
    if isinstance(error, SourceEnded):
        return error.reason
    if isinstance(error, NoDisplay):
        return "no_display"
    if getattr(error.__cause__, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return "disk_full"
    return "error"


class Recording:
    """`run` is the render thread. Any thread may call the other public methods."""

    def __init__(
        self,
        name: str,
        output: str | None,
        options: Options,
        emit: Callable[..., None],
        series: str,
        numbered: bool,
    ) -> None:
        self.error: RecorderError | None = None
        self._options, self._series = options, series
        self._emit = emit
        self._status = RecordingStatus(name=name, pid=os.getpid())
        self._outputs = Outputs(make_plan(output, options, numbered), options, self._fail, emit)
        self._parts = Parts(options, self._outputs, emit, self._fail)
        self._opening = Opening(self._on_wait)
        self._wakeup = Wakeup()
        self._commands: queue.SimpleQueue[tuple[Callable[[Capture], Any], Future[Any]]]
        self._commands = queue.SimpleQueue()
        self._lock = threading.Lock()  # guards the reason, the error and the queue's end
        self._marks = 0
        self._saving: list[threading.Thread] = []

    def status(self) -> RecordingStatus:
        status, outputs, parts = self._status, self._outputs, self._parts
        status.output, status.stream = outputs.path, outputs.stream_status()
        status.frames, duration, status.bytes = outputs.progress()
        status.notes = parts.notes + (parts.source.notes if parts.source else []) + outputs.notes()
        status.notes += parts.warnings.current()
        status.replay = round(outputs.replay.seconds_held, 3) if outputs.replay else None
        status.audio = parts.sound.levels() if parts.sound else []
        if parts.capture and parts.worker:
            status.dropped = dict(parts.capture.dropped)
            status.dropped["encoder"] += parts.worker.unfilled
            if status.state in ("recording", "paused"):
                duration = parts.capture.timeline.at(time.monotonic())
        status.duration = round(duration, 3)
        return status

    def _on_wait(self, awaited: str) -> None:
        self._status.waiting_for = awaited
        self._emit("waiting", waiting_for=awaited)

    def stop(self, reason: str, discard: bool = False) -> None:
        with self._lock:
            if self._status.reason is None:
                self._status.reason, self._parts.discard = reason, discard
                timer = threading.Timer(_FROZEN_SOURCE_SECONDS, self._interrupt)
                timer.daemon = True
                timer.start()
        self._opening.cancel()
        self._wakeup.set()

    def _interrupt(self) -> None:
        if self._parts.source:
            self._parts.source.interrupt()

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

    def mark(self, label: str | None = None) -> Future[Mark]:
        plan, options = self._outputs.plan, self._options
        only_chapters = plan.kind == "file" and not (options.index or options.replay)
        if only_chapters and plan.container == "mp4" and self._marks >= MP4_MOST_CHAPTERS:
            raise StateError(
                f"an MP4 holds {MP4_MOST_CHAPTERS} chapters: for more, use .mkv or --index"
            )
        self._marks += 1
        return self._on_render_thread(partial(self._mark, label or f"Mark {self._marks}"))

    def save(self, **params: Any) -> Future[Saved]:
        if not self._options.replay:
            raise StateError(f"recording {self._status.name!r} was started without --replay")
        saved: Future[Saved] = Future()
        flushed = self._on_render_thread(lambda capture: capture.flush(look=True))

        def write() -> None:
            try:
                wait([flushed], _FROZEN_SOURCE_SECONDS)  # what is buffered needs no display
                if not (capture := self._parts.capture):
                    raise StateError(f"recording {self._status.name!r} has not begun")
                result = save_replay(self._outputs, self._options, capture.last_time, **params)
                self._emit("saved", output=result.output, duration=result.duration)
                saved.set_result(result)
            except Exception as error:
                saved.set_exception(error)

        (thread := threading.Thread(target=write, name="save")).start()
        self._saving = [other for other in self._saving if other.is_alive()] + [thread]
        return saved

    def _pause(self, capture: Capture) -> RecordingStatus:
        if not capture.timeline.paused:
            capture.flush(look=True)
            capture.timeline.pause(now := time.monotonic())
            if self._parts.sound:
                self._parts.sound.pause(now)
            self._outputs.write(stamped("pause", capture.timeline.at(now), now))
            self._enter("paused", "paused")
        return self.status()

    def _resume(self, capture: Capture) -> RecordingStatus:
        if capture.timeline.paused:
            self._let_sound_run(capture, now := capture.resume())
            self._outputs.write(stamped("resume", capture.timeline.at(now), now))
            self._enter("recording", "resumed")
        return self.status()

    def _let_sound_run(self, capture: Capture, now: float) -> None:
        if self._parts.sound:
            self._parts.sound.resume(now, capture.timeline.at(now))

    def _mark(self, label: str, capture: Capture) -> Mark:
        # On a frame of its own, or what is drawn right after it could come before it in the file.
        capture.flush(look=True)
        at = capture.timeline.at(time.monotonic()) if self._options.cfr else capture.last_time
        self._outputs.write(stamped("mark", at, time.monotonic(), label=label))
        self._emit("mark", label=label, at=round(at, 6))
        return Mark(self._status.name, label, round(at, 6))

    def _enter(self, state: str, event: str) -> None:
        self._status.state = state
        self._emit(event)

    def _on_render_thread(self, command: Callable[[Capture], Any]) -> Future[Any]:
        future: Future[Any] = Future()
        with self._lock:
            if self._status.reason:
                raise self._over()
            if self._status.waiting_for:
                raise StateError(
                    f"{self._status.name!r} still waits for {self._status.waiting_for}"
                )
            self._commands.put((command, future))
        self._wakeup.set()
        return future

    def _over(self) -> StateError:
        return StateError(f"recording {self._status.name!r} has ended ({self._status.reason})")

    def _run_commands(self) -> None:
        while not self._commands.empty():
            command, future = self._commands.get()
            if self._parts.capture and not self._status.reason:
                with self._guard():
                    future.set_result(command(self._parts.capture))
            if not future.done():
                future.set_exception(self._over())

    @contextmanager
    def _guard(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._fail(error)

    def run(self) -> None:
        with self._guard(), ExitStack() as stack:
            with self._guard():
                capture = self._parts.open(stack, self._status, self._opening, self._series)
                while not self._outputs.wait_for_first_frame(0.1) and not self.error:
                    pass
                if not self.error:
                    # Only now, or compiling the shaders for the first frame would cost others.
                    capture.timeline.resume(now := time.monotonic())
                    self._let_sound_run(capture, now)
                    self._enter("recording", "started")
                self._loop(capture)
            self._status.state, self._status.waiting_for = "stopping", None
            self._run_commands()
            self._flush()
        for thread in self._saving:
            thread.join()
        self._status.state = "failed" if self.error else "stopped"
        self._status.error = str(self.error) if self.error else None

    def _loop(self, capture: Capture) -> None:
        source = self._parts.source
        assert source
        layouts = source.layouts
        while not self._status.reason:
            if not capture.step(self._wakeup):
                self.stop("duration")
            if source.layouts != layouts:
                layouts = source.layouts
                self._emit("resized", size=str(source.canvas.size))
            self._run_commands()

    def _flush(self) -> None:
        if self._parts.sound:
            self._parts.sound.pause(time.monotonic())
        if (capture := self._parts.capture) and not self._parts.discard:
            with self._guard():
                capture.flush(look=self.error is None, final=True)
                return
            capture.flush(look=False, final=True)  # the last look found the source gone
