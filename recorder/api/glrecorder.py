"""Records an OpenGL program's own frames."""

import logging
import math
import os
import time as clock
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from typing import Any, Self

from msgspec.structs import replace

from recorder.config import layers, parsers, paths
from recorder.config.options import ENCODING_KEYS, Options, parsed
from recorder.config.resolve import resolve_recording
from recorder.config.spec import FileSpec, TimingSpec
from recorder.convert.gpu import GpuConverter
from recorder.encode.table import input_format
from recorder.errors import CaptureError, RecorderError, StateError, UsageError
from recorder.gl.driver import Driver
from recorder.gl.inputs import Inputs
from recorder.gl.state import StateGuard, forget_errors
from recorder.gl.windowing import Context, current_context, shared_context
from recorder.media.clock import Pacer
from recorder.media.frame import Damage, Frame, Texture
from recorder.media.geometry import Size
from recorder.pipeline.capture import Feed
from recorder.pipeline.pipeline import Host, Pipeline
from recorder.pipeline.scheduler import Scheduler
from recorder.pipeline.state import Lifecycle
from recorder.results import Reason
from recorder.system import logs
from recorder.system.liveness import Watchdog
from recorder.system.logs import Warnings

_MIN_TICKS_A_SECOND = 90_000  # A caller's own times need finer ticks than the clock's.
_CLOSEST_FRAMES = 0.001  # Matroska counts in milliseconds.
_LONGEST_STEP = 30 * 86400
log = logging.getLogger(__name__)


def _encode_context(parts: ExitStack) -> Context | None:
    """A context for the encode thread, if the driver gives one that another thread can use."""

    def try_it() -> None:
        context.make_current()
        context.release()

    try:
        context = shared_context()
        parts.callback(context.close)
        with ThreadPoolExecutor(1) as other_thread:
            other_thread.submit(try_it).result()
    except CaptureError as error:
        log.warning("frames are mapped on the caller's thread: %s", error)
        return None
    return context


class _CallerSource:
    """Its owner sets `read`, and then offers the frame to the capture loop."""

    read: Callable[[], Texture]

    def fileno(self) -> int:
        return -1

    def poll(self, now: float) -> float:
        return math.inf

    def capture(self, now: float, timeout: float | None = None) -> Frame:
        texture = self.read()
        return Frame(texture, texture.size, Damage([texture.size.rect]), now)


class GLRecorder:
    """Make it, call `capture` and close it while the program's context is current."""

    def __init__(
        self, output: str | os.PathLike[str] | None = None, *, size: tuple[int, int], **options: Any
    ) -> None:
        """Takes `fps` and the options that concern the encoder and the file."""
        chosen = Options.parse(layers.merged(options, ENCODING_KEYS))
        if chosen.verbose:
            logs.be_verbose()
        spec = resolve_recording(paths.output(output), chosen)
        if not isinstance(spec.outputs[0], FileSpec):
            raise UsageError("a GLRecorder writes .mp4, .mkv or .webm")
        spec = replace(spec, timing=TimingSpec(chosen.fps))  # The caller decides when frames come.
        frame: Size = parsed("size", size, parsers.size)
        format = input_format(spec.video.codec)
        encoded = frame.even if format == "nv12" else frame
        self.dropped = 0
        self._closed = False
        self._zero: float | None = None  # the time of the first frame
        self._explicit = False  # whether the caller gives the times
        self._last_time = -math.inf
        self._lifecycle = Lifecycle()
        self._source = _CallerSource()
        self._context = current_context()
        if self._context:
            forget_errors()
        driver = Driver.current()
        self._guard = StateGuard(driver)
        subdivision = math.ceil(_MIN_TICKS_A_SECOND * Pacer(chosen.fps, False).time_base)
        host = Host(lambda _: None, Warnings(), Watchdog(), self._end_with)
        with ExitStack() as parts:
            encode_context = _encode_context(parts)
            self.collects_on_worker = encode_context is not None
            with self._guard:
                self._inputs = Inputs(driver, frame)
                self._converter = GpuConverter(encoded, encode_context, format)
            parts.callback(self._delete_gl_objects)
            feed, scheduler = Feed(self._source, []), Scheduler(spec.timing, subdivision)
            self._pipeline = Pipeline(
                spec, encoded, feed, self._converter, scheduler, host, cuts_gaps=False
            )
            parts.callback(self._pipeline.close)
            self._parts = parts.pop_all()

    @property
    def output(self) -> str | None:
        return self._pipeline.outputs.status().path

    @property
    def frames(self) -> int:
        """How many are in the file so far."""
        return self._pipeline.outputs.status().frames

    @property
    def reason(self) -> Reason | None:
        """Why it has ended by itself, such as "max_size". It is None while it takes frames."""
        return self._lifecycle.phase.reason

    def _end_with(self, cause: Exception) -> None:
        had_ended = self.reason
        self._lifecycle.end_with(cause)
        if self.reason and not (had_ended or self._lifecycle.phase.error):
            log.warning("the recording has ended early: %s", self.reason.in_words)

    def _is_current(self) -> bool:
        return current_context() == self._context

    def _raise_failure(self) -> None:
        if error := self._lifecycle.phase.error:
            raise error

    def capture(self, time: float | None = None, **source: Any) -> bool:
        """Records the bound read framebuffer, or an input as `Readback.trigger` takes it.

        With `time`, in seconds, it waits for the encoder and drops nothing. Without, it stamps
        the frame by the clock, never waits, and returns whether the frame was taken.
        """
        if self._closed:
            raise StateError("this GLRecorder is closed")
        if not self._is_current():
            raise StateError("the context that made this GLRecorder is not current on this thread")
        self._raise_failure()
        if self._zero is not None and self._explicit != (time is not None):
            raise UsageError("give a time with every frame or with none")
        if time is not None and not self._last_time + _CLOSEST_FRAMES * 0.999 <= time < math.inf:
            raise UsageError(f"time {time}: each must be at least 1 ms after the one before")
        if time is not None and self._zero is not None and time - self._last_time > _LONGEST_STEP:
            raise UsageError(f"time {time}: it is over 30 days after the one before; give seconds")
        if self.reason:
            return False
        self._source.read = partial(self._inputs.read, **source)
        try:
            return self._offer_now() if time is None else self._offer_at(float(time))
        except RecorderError:
            self._raise_failure()  # If another thread has failed, that is the cause.
            raise

    def _repeat(self, ticks: list[int]) -> None:
        if ticks:
            with self._guard:  # It binds the caller's framebuffer again, for the capture after it.
                self._pipeline.capture.repeat(ticks)

    def _offer_at(self, time: float) -> bool:
        zero = time if self._zero is None else self._zero
        *repeats, tick = self._pipeline.scheduler.exactly_at(time - zero)
        self._repeat(repeats)
        with self._guard:
            self._pipeline.capture.offer_at(tick)
        self._zero, self._explicit, self._last_time = zero, True, time
        return True

    def _offer_now(self) -> bool:
        loop, now = self._pipeline.capture, clock.monotonic()
        if self._zero is None:
            with self._guard:
                loop.begin(None)
            loop.scheduler.timeline.resume(now)
            self._zero = now
            return True
        if not loop.wants_frame(now):
            return False
        self._repeat(loop.scheduler.bridge(now))
        with self._guard:
            taken = loop.look(now, has_news=True)
        self.dropped += not taken
        return taken

    def _delete_gl_objects(self) -> None:
        if self._is_current():  # Otherwise they have gone, or will go, with their context.
            forget_errors()
            self._converter.close()
            self._inputs.close()

    def close(self) -> None:
        """Returns once the file is closed. With no frame in it, no file is left."""
        if self._closed:
            return
        self._closed = True
        with self._parts:
            if self._is_current() and not self._lifecycle.phase.reason:
                with self._guard:
                    if self._zero is not None and not self._explicit:
                        self._pipeline.capture.flush(None, final=True)
                    self._converter.map_here(math.inf)
        self._raise_failure()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
