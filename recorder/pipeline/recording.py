"""One recording of a screen: its commands, its status, and the one way down for every ending."""

import os
import queue
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec.structs import replace

from recorder import events
from recorder.config.spec import Destination, PipeSpec, RecordingSpec
from recorder.convert.choice import open_converter
from recorder.encode.png import encode_png
from recorder.encode.table import input_format
from recorder.errors import RecorderError, StateError
from recorder.filters.fit import Scaler
from recorder.filters.overlay import sprites_drawn
from recorder.media.frame import Pixels
from recorder.media.geometry import sized
from recorder.media.input import InputEvent
from recorder.outputs.pipe import open_pipe
from recorder.outputs.storage import write_whole
from recorder.pipeline.feed import Feed, screen_overlays
from recorder.pipeline.pipeline import MARK_TIMEOUT, Host, Pipeline
from recorder.pipeline.scheduler import Scheduler, Stage
from recorder.pipeline.state import Lifecycle
from recorder.results import Mark, Reason, RecordingStatus, State
from recorder.sources.base import WARNINGS, CancelToken, Condition, ScreenSource
from recorder.sources.choice import open_input, open_source, open_texture_source
from recorder.system import liveness
from recorder.system.logs import WarningKind, Warnings
from recorder.system.wakeup import Wakeup

if TYPE_CHECKING:
    from recorder.filters.captions import CaptionOverlay
    from recorder.sources.x11.input import InputListener

T = TypeVar("T")
# How long a command waits for a fresh picture before it makes do with the last one.
_LOOK_TIMEOUT = 0.5
_HELD_UP = "capture was held up for over a second, so changes may be missing"
_READER_INTERVAL = 0.05


def _on_new_thread(work: Callable[[], T]) -> Future[T]:
    pool = ThreadPoolExecutor(1)
    future = pool.submit(work)
    pool.shutdown(wait=False)
    return future


class Recording:
    """`run` is the render thread. Any thread may call the other public methods."""

    def __init__(
        self, name: str, spec: RecordingSpec, emit: events.Emit, replay_memory: int | None
    ) -> None:
        self._name, self._spec = name, spec
        self._host = Host(
            emit,
            Warnings(),
            liveness.Watchdog(),
            self._fail,
            lambda: bool(self.error),
            replay_memory,
        )
        self._lifecycle = Lifecycle()
        self._token = CancelToken(self._on_wait)
        self._wakeup = Wakeup()
        self._finished = threading.Event()
        self._commands: queue.SimpleQueue[tuple[Callable[[Pipeline], Any], Future[Any]]]
        self._commands = queue.SimpleQueue()
        self._commands_lock = threading.Lock()  # Nothing may be queued after the last is run.
        self._marks = 0  # The thread that takes the supervisor's requests owns this.
        self._is_suspended = False  # The render thread owns this.
        # The render thread sets these once.
        self._source: ScreenSource | None = None
        self._pipeline: Pipeline | None = None
        self._input: InputListener | None = None
        self._captions: CaptionOverlay | None = None

    @property
    def error(self) -> RecorderError | None:
        return self._lifecycle.phase.error

    @property
    def has_outputs(self) -> bool:
        return self._pipeline is not None

    @property
    def _is_frozen(self) -> bool:
        return self._source is not None and self._source.condition is Condition.FROZEN

    def status(self) -> RecordingStatus:
        phase, source, pipeline = self._lifecycle.phase, self._source, self._pipeline
        status = RecordingStatus(
            name=self._name,
            pid=os.getpid(),
            state=phase.state,
            waiting_for=phase.waiting_for,
            reason=phase.reason,
            error=str(phase.error) if phase.error else None,
            source=source.description if source else None,
            notes=self._host.warnings.current(),
            problems=self._host.warnings.current(WarningKind.PROBLEM),
        )
        if not pipeline:
            return status
        outputs, duration = pipeline.outputs.status(), None
        if phase.state in (State.RECORDING, State.PAUSED):
            duration = pipeline.scheduler.timeline.at(pipeline.clock())
        dropped = {str(stage): count for stage, count in pipeline.scheduler.dropped.items()}
        dropped[Stage.ENCODER] += pipeline.encode.unfilled
        return replace(
            status,
            output=outputs.path,
            duration=round(outputs.duration if duration is None else duration, 3),
            frames=outputs.frames,
            bytes=outputs.bytes,
            replay=outputs.replay,
            stream=outputs.stream,
            last_change=(changed := pipeline.capture.last_change) and round(changed, 3),
            display_responding=None if phase.reason else not self._is_frozen,
            oldest_footage=outputs.oldest,
            input=self._spec.input.level.value if self._spec.input and self._input else None,
            dropped=dropped,
            convert=pipeline.converter.kind,
            encoder=pipeline.encoder.name,
            width=pipeline.size.width,
            height=pipeline.size.height,
            audio=pipeline.audio.levels() if pipeline.audio else [],
        )

    def stop(self, reason: Reason, discard: bool = False) -> None:
        self._lifecycle.request_stop(reason, discard)
        self._wake_to_stop()

    def _fail(self, cause: Exception) -> None:
        self._lifecycle.end_with(cause)
        self._wake_to_stop()

    def _wake_to_stop(self) -> None:
        self._token.cancel()
        self._wakeup.set()
        if self._source:
            timer = threading.Timer(liveness.STOP_GRACE, self._source.interrupt)
            timer.daemon = True
            timer.start()

    def give_up_if_hung(self) -> bool:
        """Returns True if a thread has hung so that `run` will never return."""
        try:
            self._host.watchdog.check()
            return False
        except liveness.Hung as error:
            self._fail(error)
        if self._finished.wait(3 * liveness.EXIT_GRACE):
            return False
        if self._pipeline:
            closing = threading.Thread(target=self._close_outputs, name="close", daemon=True)
            closing.start()
            closing.join(liveness.EXIT_GRACE)
        self._lifecycle.finish()
        return True

    def _close_outputs(self) -> None:
        assert self._pipeline
        with self._ending_on_error():
            self._pipeline.outputs.close(self._lifecycle.phase.discard)

    def pause(self) -> Future[RecordingStatus]:
        return self._on_render_thread(self._pause)

    def resume(self) -> Future[RecordingStatus]:
        return self._on_render_thread(self._resume)

    def mark(self, label: str | None, data: object) -> Future[Mark]:
        self._spec.check_room_for_mark(self._marks)
        on_disk = threading.Event()
        label = label or f"Mark {self._marks + 1}"
        made = self._on_render_thread(partial(self._mark, label, data, on_disk))
        self._marks += 1

        def wait_until_safe() -> Mark:
            mark = made.result()
            if self._spec.on_disk:  # A mark that has been confirmed must survive a crash.
                on_disk.wait(MARK_TIMEOUT)
            return mark

        return _on_new_thread(wait_until_safe)

    def save_picture(self, destination: Destination) -> Future[str]:
        """The latest frame, as a PNG."""

        def copy(pipeline: Pipeline) -> Pixels:
            with sprites_drawn(frame := pipeline.capture.frame):
                return Scaler(pipeline.size, padded=True).fit(frame).pixels.copy()

        copied = self._on_render_thread(copy)
        return _on_new_thread(lambda: write_whole(destination, encode_png(copied.result())))

    def flush_replay(self) -> Future[float]:
        def flush(pipeline: Pipeline) -> None:
            self._wait_for_input()
            pipeline.capture.flush(_LOOK_TIMEOUT)

        flushed = self._on_render_thread(flush)

        def wait_until_buffered() -> float:
            wait([flushed], liveness.STOP_GRACE)  # What is in the buffer needs no render thread.
            if not (pipeline := self._pipeline):
                raise StateError(f"recording {self._name!r} has not begun")
            return pipeline.wait_for_replay(pipeline.scheduler.last_time)

        return _on_new_thread(wait_until_buffered)

    def _on_render_thread(self, command: Callable[[Pipeline], T]) -> Future[T]:
        future: Future[T] = Future()
        with self._commands_lock:
            phase = self._lifecycle.phase
            if phase.reason:
                raise self._has_ended()
            if phase.waiting_for:
                raise StateError(f"{self._name!r} still waits for {phase.waiting_for}")
            self._commands.put((command, future))
        self._wakeup.set()
        return future

    def _has_ended(self) -> StateError:
        return StateError(f"recording {self._name!r} has ended ({self._lifecycle.phase.reason})")

    # The rest runs on the render thread.

    def run(self) -> None:
        with (
            self._ending_on_error(),
            self._host.watchdog.watching("the render thread") as progress,
            ExitStack() as parts,
        ):
            with self._ending_on_error():
                source = self._open_source(parts)  # It may wait for a display or a dialog.
                with progress:
                    self._record(self._open_pipeline(source, parts), progress)
            self._lifecycle.enter(State.STOPPING)
            with self._commands_lock:
                self._run_commands()
            with progress:
                self._write_last_frame()
                parts.close()
        self._lifecycle.finish()
        self._finished.set()

    @contextmanager
    def _ending_on_error(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._fail(error)

    def _on_wait(self, awaited: str) -> None:
        self._lifecycle.wait_for(awaited)
        self._host.emit(events.Waiting(awaited))

    def _wait_for_reader(self) -> None:
        self._token.announce("a reader of the pipe")
        self._token.wait(_READER_INTERVAL)

    def _open_source(self, parts: ExitStack) -> ScreenSource:
        if isinstance(output := self._spec.outputs[0], PipeSpec):
            # It stays open, or its reader would see the end before the beginning.
            parts.callback(os.close, open_pipe(output.path, self._wait_for_reader))
        self._source = open_source(self._spec.source, self._host.warnings, self._token)
        parts.callback(lambda: self._source.close() if self._source else None)
        self._lifecycle.wait_for(None)
        return self._source

    def _open_pipeline(self, source: ScreenSource, parts: ExitStack) -> Pipeline:
        spec, warnings = self._spec, self._host.warnings
        format = input_format(spec.video.codec)
        padded = format == "nv12"
        size = sized(spec.video.size, source.canvas.size)
        size = size.even if padded else size
        converter = open_converter(
            spec.video.convert, format, size, source.x_display, warnings, self._host.emit
        )
        parts.callback(converter.close)
        if spec.source.texture and converter.kind == "gpu":
            self._source = source = open_texture_source(source, spec.source, warnings) or source
        overlays = screen_overlays(spec.source)
        if spec.input and (listener := open_input(source, spec.input.level, warnings)):
            self._input = parts.enter_context(closing(listener))
            if spec.input.is_shown:
                from recorder.filters.captions import CaptionOverlay  # Only this needs Pillow.

                self._captions = CaptionOverlay(size)
                overlays.append(self._captions)
        feed = Feed(source, overlays)
        self._token.check()  # This is the last moment at which a stop leaves OUT untouched.
        self._pipeline = Pipeline(spec, size, feed, converter, Scheduler(spec.timing), self._host)
        pipeline = self._pipeline
        parts.callback(lambda: pipeline.close(self._lifecycle.phase.discard))
        if self._input:
            self._input.start(partial(self._on_input, pipeline))
            parts.callback(self._input.finish)
        return pipeline

    def _on_input(self, pipeline: Pipeline, event: InputEvent) -> None:
        """This runs on the input thread."""
        if not (annotation := pipeline.annotation_for(event)):
            return
        if self._spec.input and self._spec.input.is_kept:
            pipeline.encode.annotate(annotation, pipeline.capture.last_tick)
        if self._captions:
            self._captions.add(event.clock, annotation)
            self._wakeup.set()

    def _record(self, pipeline: Pipeline, progress: liveness.Progress) -> None:
        source = self._source
        assert source
        pipeline.capture.begin(_LOOK_TIMEOUT)
        while not pipeline.outputs.wait_for_start(0.1) and not self.error:
            self._host.watchdog.pulse()
        if self.error:
            return
        # The clock starts only now, or compiling the first frame's shaders would cost later frames.
        pipeline.run_clock()
        self._enter(State.RECORDING, events.Started())
        layouts, is_frozen = source.layouts, False
        while not self._lifecycle.phase.reason:
            progress.beat()
            if not pipeline.capture.step(self._wakeup):
                self.stop(Reason.DURATION)
            if source.layouts != layouts:
                layouts = source.layouts
                self._host.emit(events.Resized(str(source.canvas.size)))
            if self._is_frozen != is_frozen:
                is_frozen = not is_frozen
                self._host.emit(events.DisplayFrozen() if is_frozen else events.DisplayBack())
            if (source.condition is Condition.SUSPENDED) != self._is_suspended:
                self._is_suspended = not self._is_suspended
                self._run_or_hold(pipeline, self._lifecycle.phase.state)
                self._host.emit(
                    events.ShareSuspended() if self._is_suspended else events.ShareBack()
                )
            if pipeline.scheduler.was_held_up:
                self._host.warnings.add(_HELD_UP)
            self._run_commands()

    def _run_commands(self) -> None:
        while not self._commands.empty():
            command, future = self._commands.get()
            if self._pipeline and not self._lifecycle.phase.reason:
                with self._ending_on_error():
                    future.set_result(command(self._pipeline))
            if not future.done():
                future.set_exception(self._has_ended())

    def _enter(self, state: State, event: events.Event) -> None:
        self._lifecycle.enter(state)
        self._host.emit(event)

    def _run_or_hold(self, pipeline: Pipeline, state: State) -> None:
        """Time with no share is left out as a pause is, so that a replay keeps its footage."""
        holds = state == State.PAUSED or self._is_suspended
        if holds and not pipeline.scheduler.timeline.paused:
            pipeline.pause(_LOOK_TIMEOUT)
            self._wait_for_input()  # After a resume, it would be taken for the pause's.
        elif pipeline.scheduler.timeline.paused and not holds:
            pipeline.resume(_LOOK_TIMEOUT)

    def _wait_for_input(self) -> None:
        if self._input:
            self._input.catch_up()

    def _pause(self, pipeline: Pipeline) -> RecordingStatus:
        if self._lifecycle.phase.state == State.RECORDING:
            self._run_or_hold(pipeline, State.PAUSED)
            self._enter(State.PAUSED, events.Paused())
        return self.status()

    def _resume(self, pipeline: Pipeline) -> RecordingStatus:
        if self._lifecycle.phase.state == State.PAUSED:
            self._run_or_hold(pipeline, State.RECORDING)
            self._enter(State.RECORDING, events.Resumed())
        return self.status()

    def _mark(self, label: str, data: object, on_disk: threading.Event, pipeline: Pipeline) -> Mark:
        at = round(pipeline.mark(label, data, _LOOK_TIMEOUT, on_disk.set), 6)
        self._host.emit(events.Mark(label, at, data))
        return Mark(self._name, label, at, [WARNINGS[Condition.FROZEN]] if self._is_frozen else [])

    def _write_last_frame(self) -> None:
        pipeline = self._pipeline
        if not pipeline:
            return
        pipeline.end_audio()
        if self._lifecycle.phase.discard or pipeline.capture.last_tick < 0:
            return
        if not self.error:
            with self._ending_on_error():
                pipeline.capture.flush(liveness.STOP_GRACE, final=True)
                return
        pipeline.capture.flush(None, final=True)  # There is no source left to look at.
