"""A recording of pictures that the calling program gives, inside that program's own process."""

import atexit
import math
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from datetime import timedelta
from numbers import Real
from time import monotonic
from typing import Any, Self

from msgspec.structs import replace

from recorder.config import layers, parsers, paths
from recorder.config.option import parsed
from recorder.config.options import Options
from recorder.config.resolve import applicable, resolve_recording
from recorder.config.resolve_footage import resolve_save
from recorder.convert.base import Converter
from recorder.encode.table import input_format
from recorder.errors import RecorderError, StateError, UsageError
from recorder.media.geometry import Size
from recorder.pipeline.feed import Feed
from recorder.pipeline.pipeline import Pipeline
from recorder.pipeline.state import Lifecycle
from recorder.process.replay import ReplayMemory
from recorder.results import Mark, Reason, RecordingStatus, Saved
from recorder.sources.base import Source
from recorder.system import logs

_CLOSEST_FRAMES = 0.001  # Matroska counts in milliseconds.
_LONGEST_STEP = 30 * 86400


class HostedRecorder:
    """Runs a pipeline for `FrameRecorder` or `GLRecorder`.

    Whoever holds the lock is the render thread: the caller, or between its calls the clock thread.
    """

    def __init__(self, output: str | os.PathLike[str] | None, given: dict[str, Any]) -> None:
        path, settings = paths.output(output), layers.for_own_frames(given)
        options = Options.parse(applicable(path, settings, layers.asked_for(given)))
        logs.be_verbose_if(options.verbose)
        spec = resolve_recording(path, options)
        # A repeat right after each change would take the tick of the caller's next frame.
        self._spec = replace(spec, timing=replace(spec.timing, repeat_changes=False))
        self._fps = options.fps  # as it was asked for: a GIF's own rate may be lower
        self._format = input_format(spec.video.codec)
        self._pipeline: Pipeline | None = None
        self._replay: ReplayMemory | None = None
        self._lifecycle, self._parts = Lifecycle(self._warn_of_early_end), ExitStack()
        self._lock = threading.RLock()
        # Always hold the lock itself. A Ctrl-C inside a Condition's `__enter__` leaves it locked.
        self._news = threading.Condition(self._lock)
        self._clock_thread = threading.Thread(target=self._keep_time, name="clock", daemon=True)
        self._by_clock: bool | None = None  # None until the first frame
        self._first_time = self._last_time = -math.inf  # of those that the caller gives
        self._closed, self._pid = False, os.getpid()
        self._callers: set[int] = set()  # the threads that are inside a call
        self._is_close_due = False

    def _open(self, size: Size, source: Source, converter: Converter) -> Pipeline:
        spec = self._spec
        with ExitStack() as parts:
            memory = None
            if spec.replay:
                self._replay = parts.enter_context(closing(ReplayMemory(spec.replay.max_bytes)))
                memory = parts.enter_context(self._replay.borrow())
            self._pipeline = Pipeline(
                spec, size, Feed(source), converter, self._lifecycle, memory, is_hosted=True
            )
            parts.callback(self._pipeline.close)
            self._parts.push(parts.pop_all())
        atexit.register(self._close_at_exit)
        return self._pipeline

    def _status(self) -> RecordingStatus:
        return (self._pipeline or self._lifecycle).status(type(self).__name__)

    @property
    def output(self) -> str | None:
        return self._status().output

    @property
    def frames(self) -> int:
        """The number of frames in the file so far."""
        return self._status().frames

    @property
    def dropped(self) -> int:
        """The number of changes that were lost because the encoder or the disk was too slow."""
        return sum(self._status().dropped.values())

    @property
    def reason(self) -> Reason | None:
        """Why the recording has ended by itself, such as "max_size". None while it runs."""
        return self._lifecycle.phase.reason

    def _warn_of_early_end(self) -> None:
        if self.reason and self.reason != Reason.DURATION and not self._lifecycle.phase.error:
            self._lifecycle.warnings.add(f"the recording has ended early: {self.reason.in_words}")

    def _raise_failure(self) -> None:
        if error := self._lifecycle.phase.error:
            raise error

    @contextmanager
    def _callers_turn(self) -> Iterator[None]:
        self._callers.add(threading.get_ident())
        try:
            with self._lock:
                if self._closed:
                    raise StateError(f"this {type(self).__name__} is closed")
                self._raise_failure()
                try:
                    yield
                except RecorderError:
                    self._raise_failure()  # If another thread has failed, that is the cause.
                    raise
        finally:
            self._callers.discard(threading.get_ident())
            if self._is_close_due:
                self.close()

    def _takes_frame_at(self, time: float | None) -> bool:
        if self._by_clock not in (None, time is None):
            raise UsageError("give a time with every frame or with none")
        if time is None:
            return not self.reason
        if not isinstance(time, Real) or not math.isfinite(time):
            raise UsageError(f"time {time!r}: expected a number of seconds")
        if self._spec.audio:
            raise UsageError(
                "time cannot be given in a recording with audio, which is timed by the clock"
            )
        if not self._last_time + _CLOSEST_FRAMES * 0.999 <= time:
            raise UsageError(
                f"time {time} is too early: it must be at least 1 ms after the previous frame's"
            )
        if self._by_clock is not None:
            if time - self._last_time > _LONGEST_STEP:
                raise UsageError(
                    f"time {time} is over 30 days after the previous frame's: give it in seconds"
                )
            if time - self._first_time >= (self._spec.timing.duration or math.inf) - 1e-9:
                self._end_at_the_duration()
        return not self.reason

    def _end_at_the_duration(self) -> None:
        """Repeats the last picture at the end of the duration, and stops the recording."""
        pipeline, timing = self._pipeline, self._spec.timing
        assert pipeline and timing.duration
        last_frame = timing.duration - float(1 / timing.fps)
        if not self.reason and self._first_time + last_frame >= self._last_time + _CLOSEST_FRAMES:
            pipeline.add_frame(last_frame, prepare=lambda: None)
        self._lifecycle.stop(Reason.DURATION)

    def _start(self, pipeline: Pipeline, time: float | None) -> None:
        # The first frame is slow, as it compiles shaders, and the program's time runs meanwhile.
        pipeline.start(since=monotonic(), has_given_times=time is not None)
        self._raise_failure()
        self._by_clock = time is None
        if time is None:
            self._clock_thread.start()
        else:
            self._first_time = self._last_time = float(time)

    def _add_frame(self, pipeline: Pipeline, time: float, prepare: Callable[[], object]) -> None:
        pipeline.add_frame(float(time) - self._first_time, prepare)
        self._last_time = float(time)

    def _keep_time(self) -> None:
        """Repeats the picture while none comes. Audio, streams, segments and a crash need that."""
        assert self._pipeline
        with self._lock, self._lifecycle.ending_on_error():
            while not (self._closed or self.reason):
                self._pipeline.step(lambda timeout, _: self._news.wait(timeout))

    def _started(self) -> Pipeline:
        if not self._pipeline or self._by_clock is None:
            raise StateError("there is no frame yet")
        return self._pipeline

    def mark(self, label: str | None = None, *, data: object = None) -> Mark:
        """Adds a chapter at this moment, or with given times, at the latest frame."""
        text = None if label is None else parsed("label", label, parsers.label)
        data = parsed("data", data, parsers.data)
        with self._callers_turn():
            pipeline = self._started()
            if self.reason:
                raise StateError(f"the recording has ended ({self.reason})")
            confirmed = pipeline.mark(type(self).__name__, text, data)
        return confirmed()

    def save(
        self,
        output: str | os.PathLike[str] | None = None,
        *,
        last: float | str | timedelta | None = None,
        overwrite: bool = False,
    ) -> Saved:
        """Writes the replay buffer, or its `last` stretch, to a file."""
        from recorder.footage.save import save_replay

        seconds = layers.seconds("last", last)
        name = type(self).__name__
        spec = resolve_save(name, self._spec, paths.output(output), seconds, overwrite)
        with self._callers_turn():
            (pipeline := self._started()).flush()
        assert self._replay
        with self._replay.borrow() as memory:
            return save_replay(memory, spec, pipeline.wait_for_replay())

    def _release(self) -> None:
        """Frees what a subclass holds. It is called once, after the last frame was submitted."""

    def close(self) -> None:
        """Ends the recording, and returns once the file is closed. An empty file is removed."""
        if threading.get_ident() in self._callers:
            # A signal's handler has interrupted another call, which must unwind first.
            self._is_close_due = True
            return
        with self._lock:
            if self._closed:
                return
            self._closed = True
            self._news.notify()
        atexit.unregister(self._close_at_exit)
        with self._parts:
            self._parts.callback(self._release)
            if self._by_clock and self._pipeline:
                self._clock_thread.join()
                with self._lifecycle.ending_on_error():
                    self._pipeline.finish()
        self._raise_failure()

    def _close_at_exit(self) -> None:
        if os.getpid() == self._pid:  # A forked child has none of our threads.
            self.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
