"""A recording of a screen: it opens the source, and takes commands from other threads."""

import logging
import os
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec.structs import replace

from recorder import events
from recorder.config.destinations import Destination
from recorder.config.outputs import PipeSpec
from recorder.config.spec import RecordingSpec
from recorder.convert.choice import gpu_obstacle, open_converter
from recorder.encode.still import encode_png
from recorder.encode.table import encoded_size, input_format
from recorder.errors import RecorderError, StateError
from recorder.media.frame import PixelsNeeded
from recorder.media.geometry import sized
from recorder.media.input import InputEvent
from recorder.outputs.pipe import open_pipe
from recorder.outputs.storage import write_whole
from recorder.pipeline.feed import Feed, screen_overlays
from recorder.pipeline.pipeline import Pipeline
from recorder.pipeline.state import Lifecycle
from recorder.results import Mark, Reason, RecordingStatus, State
from recorder.sources.base import WARNINGS, CancelToken, Condition, ScreenSource
from recorder.sources.choice import choose_route, open_input, open_source
from recorder.sources.guides import Guides
from recorder.system import liveness
from recorder.system.wakeup import Wakeup

if TYPE_CHECKING:
    from recorder.filters.captions import CaptionOverlay
    from recorder.sources.x11.input import InputListener

T = TypeVar("T")
_READER_INTERVAL = 0.05
_ENTERED = {Condition.FROZEN: events.DisplayFrozen(), Condition.SUSPENDED: events.ShareSuspended()}
_LEFT = {Condition.FROZEN: events.DisplayBack(), Condition.SUSPENDED: events.ShareBack()}

log = logging.getLogger(__name__)


def _on_new_thread(work: Callable[[], T]) -> Future[T]:
    pool = ThreadPoolExecutor(1)
    future = pool.submit(work)
    pool.shutdown(wait=False)
    return future


class Recording:
    """Records a screen in `run`, the render thread. Any thread may call the other methods."""

    def __init__(
        self, name: str, spec: RecordingSpec, emit: events.Emit, replay_memory: int | None
    ) -> None:
        self._name, self._spec, self._replay_memory = name, spec, replay_memory
        self._lifecycle = Lifecycle(self._wake_to_stop, emit)
        self._token = CancelToken(self._lifecycle.wait_for)
        self._wakeup = Wakeup()
        self._guides = Guides()  # The render thread owns these.
        self._finished = threading.Event()
        self._commands: queue.SimpleQueue[tuple[Callable[[Pipeline], Any], Future[Any]]]
        self._commands = queue.SimpleQueue()
        self._commands_lock = threading.Lock()  # Nothing may be queued after the last is run.
        self._condition = Condition.LIVE  # as it was last reported. The render thread owns this.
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

    def status(self) -> RecordingStatus:
        source, pipeline, input = self._source, self._pipeline, self._spec.input
        status = (pipeline or self._lifecycle).status(self._name)
        is_running = pipeline is not None and not status.reason
        return replace(
            status,
            source=source.description if source else None,
            capture=source.route if source and pipeline else None,
            display_responding=not self._is_frozen() if is_running else None,
            input=input.level.value if input and self._input else None,
        )

    def _is_frozen(self) -> bool:
        return self._source is not None and self._source.condition is Condition.FROZEN

    def stop(self, reason: Reason, discard: bool = False) -> None:
        self._lifecycle.stop(reason, discard)

    def _wake_to_stop(self) -> None:
        self._token.cancel()
        self._wakeup.set()
        if self._source:
            timer = threading.Timer(liveness.STOP_GRACE, self._source.interrupt)
            timer.daemon = True
            timer.start()

    def give_up_if_hung(self) -> bool:
        """Returns True if a thread has hung so that `run` will never return."""
        with self._lifecycle.ending_on_error():
            self._lifecycle.watchdog.check()
            return False
        if self._finished.wait(3 * liveness.EXIT_GRACE):
            return False
        if self._pipeline:
            close = self._lifecycle.ending_on_error()(self._pipeline.close_outputs)
            (closing := threading.Thread(target=close, name="close", daemon=True)).start()
            closing.join(liveness.EXIT_GRACE)
        self._lifecycle.finish()
        return True

    def pause(self) -> Future[RecordingStatus]:
        return self._on_render_thread(partial(self._enter, State.PAUSED, events.Paused()))

    def resume(self) -> Future[RecordingStatus]:
        return self._on_render_thread(partial(self._enter, State.RECORDING, events.Resumed()))

    def mark(self, label: str | None, data: object, clock: float | None = None) -> Future[Mark]:
        added = self._on_render_thread(lambda it: it.mark(self._name, label, data, clock))

        def confirmed() -> Mark:
            wait_for_the_disk = added.result()
            notes = [WARNINGS[Condition.FROZEN]] if self._is_frozen() else []
            return replace(wait_for_the_disk(), notes=notes)

        return _on_new_thread(confirmed)

    def save_picture(self, destination: Destination) -> Future[str]:
        """Writes the latest frame as a PNG."""
        copied = self._on_render_thread(Pipeline.latest_picture)
        return _on_new_thread(lambda: write_whole(destination, encode_png(copied.result())))

    def flush_replay(self) -> Future[float]:
        """Brings the replay buffer up to this moment, and gives the moment's time in it."""

        def flush(pipeline: Pipeline) -> None:
            self._wait_for_input()
            pipeline.flush()

        flushed = self._on_render_thread(flush)

        def wait_until_buffered() -> float:
            wait([flushed], liveness.STOP_GRACE)  # What is in the buffer needs no render thread.
            if not self._pipeline:
                raise StateError(f"recording {self._name!r} has not begun")
            return self._pipeline.wait_for_replay()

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
        lifecycle = self._lifecycle
        with (
            lifecycle.ending_on_error(),
            lifecycle.watchdog.watching("the render thread") as progress,
            ExitStack() as parts,
        ):
            with lifecycle.ending_on_error():
                source = self._open_source(parts)  # It may wait for a display or a dialog.
                with progress:
                    self._record(self._open_pipeline(source, parts), progress)
            lifecycle.enter(State.STOPPING)
            with self._commands_lock:
                self._run_commands()
            with progress:
                if self._pipeline:
                    self._pipeline.finish()
                parts.close()
        lifecycle.finish()
        self._finished.set()

    def _wait_for_reader(self) -> None:
        self._token.announce("a reader of the pipe")
        self._token.wait(_READER_INTERVAL)

    def _open_source(self, parts: ExitStack) -> ScreenSource:
        if isinstance(output := self._spec.outputs[0], PipeSpec):
            # It stays open, or its reader would see the end before the beginning.
            parts.callback(os.close, open_pipe(output.path, self._wait_for_reader))
        parts.callback(self._guides.close)
        warnings = self._lifecycle.warnings
        self._source = open_source(self._spec.source, warnings, self._token, self._guides)
        parts.callback(self._source.close)
        self._lifecycle.wait_for(None)
        return self._source

    def _open_pipeline(self, source: ScreenSource, parts: ExitStack) -> Pipeline:
        spec, lifecycle, warnings = self._spec, self._lifecycle, self._lifecycle.warnings
        size = encoded_size(spec.video.codec, sized(spec.video.size, source.canvas.size))
        format = input_format(spec.video.codec)
        converter = open_converter(
            spec.video.convert, format, size, source.x_display, warnings, lifecycle.emit
        )
        parts.callback(converter.close)
        if converter.kind == "gpu":
            self._choose_route(source, gpu_obstacle(source.x_display))
        overlays = screen_overlays(spec.source)
        if spec.input and (listener := open_input(source, spec.input.level, warnings)):
            self._input = parts.enter_context(closing(listener))
            if spec.input.is_shown:
                from recorder.filters.captions import CaptionOverlay  # Only this needs Pillow.

                self._captions = CaptionOverlay(size)
                overlays.append(self._captions)
        self._token.check()  # This is the last moment at which a stop leaves OUT untouched.
        feed = Feed(source, overlays)
        self._pipeline = Pipeline(spec, size, feed, converter, lifecycle, self._replay_memory)
        parts.callback(self._pipeline.close)
        if self._input:
            self._input.start(partial(self._on_input, self._pipeline))
            parts.callback(self._input.finish)
        return self._pipeline

    def _choose_route(self, source: ScreenSource, obstacle: str | None) -> None:
        try:
            why = choose_route(source, self._spec.source.capture, obstacle)
            log.info("capture: %s, because %s", source.route, why)
        except PixelsNeeded as cause:
            source.move_to_memory(cause)

    def _on_input(self, pipeline: Pipeline, event: InputEvent) -> None:
        """This runs on the input thread."""
        if (annotation := pipeline.add_input(event)) and self._captions:
            self._captions.add(event.clock, annotation)
            self._wakeup.set()

    def _record(self, pipeline: Pipeline, progress: liveness.Progress) -> None:
        source, lifecycle = self._source, self._lifecycle
        assert source
        pipeline.start()
        self._guides.show(is_recording=True)
        layout_changes = source.layout_changes
        while not lifecycle.phase.reason:
            progress.beat()
            pipeline.step(self._wakeup.wait)
            if source.layout_changes != layout_changes:
                layout_changes = source.layout_changes
                lifecycle.emit(events.Resized(str(source.canvas.size)))
            if source.condition is not self._condition:
                before, self._condition = self._condition, source.condition
                self._run_or_hold(pipeline, lifecycle.phase.state)
                for event in filter(None, (_LEFT.get(before), _ENTERED.get(self._condition))):
                    lifecycle.emit(event)
            self._run_commands()

    def _run_commands(self) -> None:
        while not self._commands.empty():
            command, future = self._commands.get()
            if self._pipeline and not self._lifecycle.phase.reason:
                try:
                    future.set_result(command(self._pipeline))
                except StateError as refusal:
                    future.set_exception(refusal)
                except Exception as error:
                    self._lifecycle.fail(error)
            if not future.done():
                future.set_exception(self._has_ended())

    def _enter(self, state: State, event: events.Event, pipeline: Pipeline) -> RecordingStatus:
        if self._lifecycle.phase.state != state:
            self._run_or_hold(pipeline, state)
            self._lifecycle.enter(state, event)
            self._guides.show(is_recording=state == State.RECORDING)
        return self.status()

    def _run_or_hold(self, pipeline: Pipeline, state: State) -> None:
        """Time with no share is left out as a pause is, so that a replay keeps its footage."""
        pipeline.hold(is_held := state == State.PAUSED or self._condition is Condition.SUSPENDED)
        if is_held:
            self._wait_for_input()  # After a resume, it would be taken for the pause's.

    def _wait_for_input(self) -> None:
        if self._input:
            self._input.catch_up()
