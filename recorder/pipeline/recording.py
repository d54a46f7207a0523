"""One recording: its state, its commands, and the one way down that every ending takes."""

import os
import queue
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from msgspec.structs import replace

from recorder import events
from recorder.config.spec import RecordingSpec, SaveSpec
from recorder.errors import RecorderError, StateError
from recorder.outputs.replay import ReplayBuffer
from recorder.pipeline.capture import Capture
from recorder.pipeline.frame_log import stamped
from recorder.pipeline.parts import Parts
from recorder.pipeline.state import Lifecycle
from recorder.results import Mark, Reason, RecordingStatus, Saved, State
from recorder.sources.base import Opening
from recorder.system import liveness
from recorder.system.wakeup import Wakeup


class Recording:
    """`run` is the render thread. Any thread may call the other public methods."""

    def __init__(self, name: str, spec: RecordingSpec, emit: events.Emit) -> None:
        self._name, self._spec, self._emit = name, spec, emit
        self._lifecycle = Lifecycle()
        self._parts = Parts(spec, emit, self._fail)
        self._opening = Opening(self._on_wait)
        self._wakeup = Wakeup()
        self._commands: queue.SimpleQueue[tuple[Callable[[Capture], Any], Future[Any]]]
        self._commands = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._marks = 0
        self._saving: list[threading.Thread] = []

    @property
    def error(self) -> RecorderError | None:
        return self._lifecycle.phase.error

    @property
    def has_outputs(self) -> bool:
        return self._parts.outputs is not None

    def give_up_if_hung(self) -> bool:
        try:
            self._parts.watchdog.check()
        except liveness.Hung as error:
            self._fail(error)
            return True
        return False

    def status(self) -> RecordingStatus:
        parts, phase = self._parts, self._lifecycle.phase
        status = RecordingStatus(
            name=self._name,
            pid=os.getpid(),
            state=phase.state,
            waiting_for=phase.waiting_for,
            reason=phase.reason,
            error=str(phase.error) if phase.error else None,
            notes=parts.notes
            + (parts.source.notes if parts.source else [])
            + parts.warnings.current(),
            audio=parts.sound.levels() if parts.sound else [],
            **parts.facts,
        )
        if parts.outputs and parts.capture and parts.worker:
            frames, duration, size, path, replay, stream = parts.outputs.status()
            dropped = dict(parts.capture.dropped)
            dropped["encoder"] += parts.worker.unfilled
            if phase.state in (State.RECORDING, State.PAUSED):
                duration = parts.capture.timeline.at(time.monotonic())
            status = replace(
                status,
                frames=frames,
                duration=round(duration, 3),
                bytes=size,
                output=path,
                replay=replay,
                stream=stream,
                dropped=dropped,
            )
        return status

    def _on_wait(self, awaited: str) -> None:
        self._lifecycle.wait_for(awaited)
        self._emit(events.Waiting(awaited))

    def stop(self, reason: Reason, discard: bool = False) -> None:
        self._lifecycle.request_stop(reason, discard)
        self._wake_to_stop()

    def _fail(self, error: Exception) -> None:
        self._lifecycle.end_with(error)
        self._wake_to_stop()

    def _wake_to_stop(self) -> None:
        with self._lock:
            self._parts.discard = self._lifecycle.phase.discard
        timer = threading.Timer(liveness.STOP_GRACE, self._interrupt)
        timer.daemon = True
        timer.start()
        self._opening.cancel()
        self._wakeup.set()

    def _interrupt(self) -> None:
        if self._parts.source:
            self._parts.source.interrupt()

    def pause(self) -> Future[RecordingStatus]:
        return self._on_render_thread(self._pause)

    def resume(self) -> Future[RecordingStatus]:
        return self._on_render_thread(self._resume)

    def mark(self, label: str | None = None) -> Future[Mark]:
        if self._marks == self._spec.max_marks:
            raise StateError(f"an MP4 holds {self._marks} chapters: for more, use .mkv or --index")
        self._marks += 1
        return self._on_render_thread(partial(self._mark, label or f"Mark {self._marks}"))

    def save(self, spec: SaveSpec) -> Future[Saved]:
        saved: Future[Saved] = Future()
        flushed = self._on_render_thread(lambda capture: capture.flush(look=True))

        def write() -> None:
            try:
                wait([flushed], liveness.STOP_GRACE)
                if not (capture := self._parts.capture) or not self._parts.outputs:
                    raise StateError(f"recording {self._name!r} has not begun")
                (replay,) = (
                    one for one in self._parts.outputs.members if isinstance(one, ReplayBuffer)
                )
                result = replay.save(spec, capture.last_time)
                self._emit(events.Saved(result.output, result.duration))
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
            capture.outputs.write(stamped("pause", capture.timeline.at(now), now))
            self._enter(State.PAUSED, events.Paused())
        return self.status()

    def _resume(self, capture: Capture) -> RecordingStatus:
        if capture.timeline.paused:
            self._let_sound_run(capture, now := capture.resume())
            capture.outputs.write(stamped("resume", capture.timeline.at(now), now))
            self._enter(State.RECORDING, events.Resumed())
        return self.status()

    def _let_sound_run(self, capture: Capture, now: float) -> None:
        if self._parts.sound:
            self._parts.sound.resume(now, capture.timeline.at(now))

    def _mark(self, label: str, capture: Capture) -> Mark:
        # On a frame of its own, or what is drawn right after it could come before it in the file.
        capture.flush(look=True)
        at = (
            capture.timeline.at(time.monotonic())
            if self._spec.timing.constant_rate
            else capture.last_time
        )
        capture.outputs.write(stamped("mark", at, time.monotonic(), label=label))
        self._emit(events.Mark(label, round(at, 6)))
        return Mark(self._name, label, round(at, 6))

    def _enter(self, state: State, event: events.Event) -> None:
        self._lifecycle.enter(state)
        self._emit(event)

    def _on_render_thread(self, command: Callable[[Capture], Any]) -> Future[Any]:
        future: Future[Any] = Future()
        with self._lock:
            if self._lifecycle.phase.reason:
                raise self._over()
            if self._lifecycle.phase.waiting_for:
                raise StateError(
                    f"{self._name!r} still waits for {self._lifecycle.phase.waiting_for}"
                )
            self._commands.put((command, future))
        self._wakeup.set()
        return future

    def _over(self) -> StateError:
        return StateError(f"recording {self._name!r} has ended ({self._lifecycle.phase.reason})")

    def _run_commands(self) -> None:
        while not self._commands.empty():
            command, future = self._commands.get()
            if self._parts.capture and not self._lifecycle.phase.reason:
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
                capture = self._parts.open(stack, self._opening)
                self._lifecycle.wait_for(None)
                while not capture.outputs.wait_for_start(0.1) and not self.error:
                    pass
                if not self.error:
                    # Only now, or compiling the shaders for the first frame would cost others.
                    capture.timeline.resume(now := time.monotonic())
                    self._let_sound_run(capture, now)
                    self._enter(State.RECORDING, events.Started())
                self._loop(capture)
            self._lifecycle.enter(State.STOPPING)
            self._run_commands()
            self._flush()
        for thread in self._saving:
            thread.join()
        self._lifecycle.finish()

    def _loop(self, capture: Capture) -> None:
        source = self._parts.source
        assert source
        layouts = source.layouts
        while not self._lifecycle.phase.reason:
            if not capture.step(self._wakeup):
                self.stop(Reason.DURATION)
            if source.layouts != layouts:
                layouts = source.layouts
                self._emit(events.Resized(str(source.canvas.size)))
            self._run_commands()

    def _flush(self) -> None:
        if self._parts.sound:
            self._parts.sound.pause(time.monotonic())
        if (capture := self._parts.capture) and not self._parts.discard:
            with self._guard():
                capture.flush(look=self.error is None, final=True)
                return
            capture.flush(look=False, final=True)  # the last look found the source gone
