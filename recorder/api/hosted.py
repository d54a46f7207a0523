"""A recording of pictures that the calling program gives, inside that program's own process."""

import atexit
import logging
import math
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from datetime import timedelta
from numbers import Real
from time import monotonic
from typing import Any, Self

from msgspec.structs import replace

from recorder.config import layers, parsers, paths
from recorder.config.options import Options, parsed
from recorder.config.resolve import applicable, resolve_recording
from recorder.config.resolve_footage import resolve_save
from recorder.convert.base import Converter
from recorder.encode.table import input_format
from recorder.errors import RecorderError, StateError, UsageError
from recorder.media.clock import Pacer
from recorder.media.geometry import Size
from recorder.pipeline.feed import Feed
from recorder.pipeline.pipeline import MARK_TIMEOUT, Host, Pipeline
from recorder.pipeline.scheduler import Scheduler
from recorder.pipeline.state import Lifecycle
from recorder.process.replay import ReplayMemory
from recorder.results import Mark, Reason, Saved
from recorder.system import logs
from recorder.system.liveness import Watchdog
from recorder.system.logs import Warnings

_MIN_TICKS_A_SECOND = 90_000  # A caller's own times need finer ticks than the clock's.
_CLOSEST_FRAMES = 0.001  # Matroska counts in milliseconds.
_LONGEST_STEP = 30 * 86400

log = logging.getLogger(__name__)


class _Turn(threading.Condition):
    """Whoever holds it is the render thread: the caller, or between its calls the clock thread."""

    def __init__(self) -> None:
        # Hold it through this. A Ctrl-C inside a Condition's own `__enter__` leaves it locked.
        self.lock = threading.RLock()
        super().__init__(self.lock)

    def wait(self, timeout: float | None = None, descriptors: Sequence[int] = ()) -> bool:
        return super().wait(timeout)


class HostedRecorder:
    # None where only the caller can give a new picture. Otherwise a flush takes the latest first.
    _look_timeout: float | None = None

    def __init__(self, output: str | os.PathLike[str] | None, given: dict[str, Any]) -> None:
        path, settings = paths.output(output), layers.for_own_frames(given)
        options = Options.parse(applicable(path, settings, layers.asked_for(given)))
        if options.verbose:
            logs.be_verbose()
        spec = resolve_recording(path, options)
        # A repeat right after each change would take the tick of the caller's next frame.
        self._spec = replace(spec, timing=replace(spec.timing, repeat_changes=False))
        self._fps = options.fps  # as it was asked for: a GIF's own rate may be lower
        self._format = input_format(spec.video.codec)
        self._pipeline: Pipeline | None = None
        self._replay: ReplayMemory | None = None
        self._lifecycle, self._parts, self._turn = Lifecycle(), ExitStack(), _Turn()
        self._clock_thread = threading.Thread(target=self._keep_time, name="clock", daemon=True)
        self._by_clock: bool | None = None  # None until the first frame
        self._first_time = self._last_time = -math.inf  # of those that the caller gives
        self._began = 0.0  # on the monotonic clock
        self._marks, self._closed, self._pid = 0, False, os.getpid()
        self._callers: set[int] = set()  # the threads that are inside a call
        self._is_close_due = False

    def _clock(self) -> float:
        """Given times move the clock too, so that the footage's dates agree with its times."""
        if self._by_clock is False:
            return self._began + self._last_time - self._first_time
        return monotonic()

    def _encoded_size(self, size: Size) -> Size:
        return size.even if self._format == "nv12" else size

    def _open(self, size: Size, feed: Feed, converter: Converter) -> None:
        spec = self._spec
        subdivision = math.ceil(_MIN_TICKS_A_SECOND * Pacer(spec.timing.fps, False).time_base)
        with ExitStack() as parts:
            memory = None
            if spec.replay:
                self._replay = parts.enter_context(closing(ReplayMemory(spec.replay.max_bytes)))
                memory = parts.enter_context(self._replay.borrow())
            host = Host(
                lambda _: None, Warnings(), Watchdog(), self._end_with, replay_memory=memory
            )
            scheduler = Scheduler(spec.timing, subdivision)
            self._pipeline = Pipeline(spec, size, feed, converter, scheduler, host, self._clock)
            parts.callback(self._pipeline.close)
            self._parts.push(parts.pop_all())
        atexit.register(self._close_at_exit)

    @property
    def output(self) -> str | None:
        return self._pipeline.outputs.status().path if self._pipeline else None

    @property
    def frames(self) -> int:
        """How many are in the file so far."""
        return self._pipeline.outputs.status().frames if self._pipeline else 0

    @property
    def reason(self) -> Reason | None:
        """Why it has ended by itself, such as "max_size". It is None while it takes frames."""
        return self._lifecycle.phase.reason

    def _end_with(self, cause: Exception) -> None:
        had_ended = self.reason
        self._lifecycle.end_with(cause)
        if self.reason and not (had_ended or self._lifecycle.phase.error):
            log.warning("the recording has ended early: %s", self.reason.in_words)

    def _raise_failure(self) -> None:
        if error := self._lifecycle.phase.error:
            raise error

    @contextmanager
    def _callers_turn(self) -> Iterator[None]:
        self._callers.add(threading.get_ident())
        try:
            with self._turn.lock:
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
            raise UsageError("sound goes by the clock, so its frames cannot be given a time")
        if not self._last_time + _CLOSEST_FRAMES * 0.999 <= time:
            raise UsageError(f"time {time}: each must be at least 1 ms after the one before")
        if self._by_clock is not None:
            if time - self._last_time > _LONGEST_STEP:
                raise UsageError(
                    f"time {time}: it is over 30 days after the one before; give seconds"
                )
            if time - self._first_time >= (self._spec.timing.duration or math.inf) - 1e-9:
                self._end_at_the_duration()
        return not self.reason

    def _end_at_the_duration(self) -> None:
        """The last picture has stood until then."""
        pipeline, timing = self._pipeline, self._spec.timing
        assert pipeline and timing.duration
        last_frame = timing.duration - float(1 / timing.fps)
        if not self.reason and self._first_time + last_frame >= self._last_time + _CLOSEST_FRAMES:
            self._last_time = self._first_time + last_frame
            pipeline.capture.repeat(pipeline.scheduler.exactly_at(last_frame))
        self._lifecycle.request_stop(Reason.DURATION)

    def _offer_at(self, pipeline: Pipeline, time: float, prepare: Callable[[], object]) -> None:
        """`prepare` makes the source ready, after any repeats of the picture before."""
        if self._by_clock is None:
            prepare()
            pipeline.capture.offer_at(0)
            self._began = pipeline.run_clock()
            self._by_clock, self._first_time, self._last_time = False, time, time
            return
        before, self._last_time = self._last_time, time
        *repeats, tick = pipeline.scheduler.exactly_at(time - self._first_time)
        pipeline.capture.repeat(repeats)
        prepare()
        try:
            pipeline.capture.offer_at(tick)
        except UsageError:
            if not repeats:  # The input was refused, so the caller may try that time again.
                self._last_time = before
            raise

    def _begin_by_clock(self, pipeline: Pipeline) -> None:
        # The first frame is slow, as it compiles shaders, and the program's time runs meanwhile.
        given_at = pipeline.clock()
        pipeline.capture.begin(None)
        pipeline.run_clock(since=given_at)
        self._by_clock = True
        self._clock_thread.start()

    def _keep_time(self) -> None:
        """Repeats the picture while none comes, for the sound, a stream, segments and a crash."""
        pipeline = self._pipeline
        assert pipeline
        with self._turn.lock:
            try:
                while not (self._closed or self.reason):
                    pipeline.capture.repeat(pipeline.scheduler.bridge(pipeline.clock()))
                    if not pipeline.capture.step(self._turn):
                        self._lifecycle.request_stop(Reason.DURATION)
            except Exception as error:
                self._end_with(error)

    def _hand_over(self) -> None:
        """Passes on the pictures that a subclass still holds, as far as it can."""

    def _running(self) -> Pipeline:
        if not self._pipeline or self._by_clock is None:
            raise StateError("there is no frame yet")
        if self.reason:
            raise StateError(f"the recording has ended ({self.reason})")
        return self._pipeline

    def mark(self, label: str | None = None, *, data: object = None) -> Mark:
        """A chapter at this moment, or with given times, at the latest frame."""
        text = f"Mark {self._marks + 1}" if label is None else parsed("label", label, parsers.label)
        data, on_disk = parsed("data", data, parsers.data), threading.Event()
        with self._callers_turn():
            self._spec.check_room_for_mark(self._marks)
            pipeline = self._running()
            if self._by_clock:
                at = pipeline.mark(text, data, self._look_timeout, on_disk.set)
            else:
                pipeline.mark_at(at := self._last_time - self._first_time, text, data, on_disk.set)
            self._marks += 1
            self._hand_over()
        if self._spec.on_disk:
            on_disk.wait(MARK_TIMEOUT)
        return Mark(type(self).__name__, text, round(at, 6))

    def save(
        self,
        output: str | os.PathLike[str] | None = None,
        *,
        last: float | str | timedelta | None = None,
        overwrite: bool = False,
    ) -> Saved:
        """Writes the replay buffer, or its `last` stretch, to a file."""
        from recorder.footage.save import save_replay

        seconds = None if last is None else parsed("last", layers.plain(last), parsers.duration)
        name = type(self).__name__
        spec = resolve_save(name, self._spec, paths.output(output), seconds, overwrite)
        with self._callers_turn():
            if not (pipeline := self._pipeline) or not self._replay or self._by_clock is None:
                raise StateError("there is no frame yet")
            if self._by_clock and not self.reason:
                pipeline.capture.flush(self._look_timeout)
            self._hand_over()
            latest = float(pipeline.capture.last_tick * pipeline.scheduler.time_base)
        with self._replay.borrow() as memory:
            return save_replay(memory, spec, pipeline.wait_for_replay(latest))

    def _release(self) -> None:
        """Called once, when no more frames will be submitted."""

    def close(self) -> None:
        """Returns once the file is closed. With no frame in it, no file is left."""
        if threading.get_ident() in self._callers:
            # A signal's handler has interrupted another call, which must unwind first.
            self._is_close_due = True
            return
        with self._turn.lock:
            if self._closed:
                return
            self._closed = True
            self._turn.notify()
        atexit.unregister(self._close_at_exit)
        with self._parts:
            try:
                if self._by_clock and (pipeline := self._pipeline):
                    self._clock_thread.join()
                    pipeline.end_audio()
                    if self.reason in (None, Reason.DURATION):
                        pipeline.capture.flush(self._look_timeout, final=True)
            finally:
                self._release()
        self._raise_failure()

    def _close_at_exit(self) -> None:
        if os.getpid() == self._pid:  # A forked child has none of our threads.
            self.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
