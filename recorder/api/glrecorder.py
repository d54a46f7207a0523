"""Records an OpenGL program's own frames, through the ring and the worker."""

import contextlib
import math
import os
import queue
import time as clock
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import ExitStack
from typing import Any, Self

from recorder.config import layers, paths
from recorder.config.options import ENCODING_KEYS, Options
from recorder.config.resolve import resolve_recording
from recorder.config.spec import FileSpec
from recorder.encode.base import EncoderSettings
from recorder.encode.table import open_encoder
from recorder.errors import CaptureError, RecorderError, StateError, UsageError, explain
from recorder.gl.readback import Readback
from recorder.gl.windowing import Context, shared_context
from recorder.media.clock import Pacer
from recorder.media.frame import Picture
from recorder.media.packet import Tracks
from recorder.outputs.base import OutputContext, SizeLimitReached
from recorder.outputs.table import Outputs
from recorder.pipeline.worker import Worker
from recorder.system.liveness import Watchdog
from recorder.system.logs import Warnings

_TICKS_A_SECOND = 90_000  # about
_CLOSEST_FRAMES = 0.001  # Matroska counts in milliseconds
_POLL_SECONDS = 0.002


class GLRecorder:
    """Make it, call `capture` and close it while the program's context is current."""

    def __init__(
        self, output: str | os.PathLike[str] | None = None, *, size: tuple[int, int], **options: Any
    ) -> None:
        """Takes `fps` and the options that concern the encoder and the file."""
        chosen = Options.parse(layers.merged(options, ENCODING_KEYS))
        self.dropped = 0
        self._ended: Exception | None = None
        self._closed = False
        self._pacer = Pacer(chosen.fps, constant=False)
        # Fine ticks for explicit times, a whole number of which make one of the pacer's.
        self._fine = math.ceil(_TICKS_A_SECOND * self._pacer.time_base)
        self._time_base = self._pacer.time_base / self._fine
        self._zero: float | None = None
        self._explicit = False
        self._last_time = -math.inf
        self._collected: queue.SimpleQueue[Picture | None] = queue.SimpleQueue()
        spec = resolve_recording(paths.output(output), chosen)
        if not isinstance(spec.outputs[0], FileSpec):
            raise UsageError("a GLRecorder writes .mp4, .mkv or .webm")
        with ExitStack() as parts:
            self._ring = parts.enter_context(Readback(size, "nv12"))
            frame_ticks = round(1 / chosen.fps / self._time_base)
            video = EncoderSettings(
                self._ring.layout.size,
                *(chosen.fps, self._time_base, chosen.quality, chosen.effort, frame_ticks),
            )
            encoder = open_encoder(spec.video.codec, chosen.encoder, video, Warnings())
            self._outputs = Outputs(
                spec.outputs,
                OutputContext(
                    Tracks(encoder.track), lambda _: None, Warnings(), Watchdog(), self._end
                ),
            )
            parts.callback(self._outputs.close, discard=False)
            context = None
            with contextlib.suppress(CaptureError):
                context = shared_context()
                parts.callback(context.close)
            shares: Future[bool] = Future()
            self._worker = Worker(
                self._pictures(context, shares), encoder, self._outputs, False, self._end
            )
            self.collects_on_worker = shares.result()
            self._parts = parts.pop_all()

    @property
    def output(self) -> str | None:
        return self._outputs.status().path

    @property
    def frames(self) -> int:
        """How many are in the file so far."""
        return self._outputs.status().frames

    def _pictures(self, context: Context | None, shares: Future[bool]) -> Iterator[Picture]:
        """Runs on the worker thread."""
        try:
            if context:
                context.make_current()
        except CaptureError:
            context = None
        finally:
            shares.set_result(context is not None)
        if context is None:
            yield from iter(self._collected.get, None)
            return
        try:
            for frame in self._ring.collect():
                yield Picture(frame.array, frame.tag)
        finally:
            context.release()

    def _end(self, cause: Exception) -> None:
        self._ended = self._ended or cause

    def _failure(self) -> RecorderError | None:
        return (
            None
            if self._ended is None or isinstance(self._ended, SizeLimitReached)
            else explain(self._ended)
        )

    def capture(self, time: float | None = None, **source: Any) -> bool:
        """Record the bound read framebuffer, or an input as `Readback.trigger` takes it.

        With `time`, in seconds, it waits for the encoder and drops nothing. Without, it stamps
        the frame by the clock, never waits, and returns whether the frame was taken.
        """
        if self._closed:
            raise StateError("this GLRecorder is closed")
        if failure := self._failure():
            raise failure
        now = clock.monotonic() if time is None else float(time)
        if self._zero is not None and self._explicit != (time is not None):
            raise UsageError("give a time with every frame or with none")
        if time is not None and not self._last_time + _CLOSEST_FRAMES * 0.999 <= now < math.inf:
            raise UsageError(f"time {time}: each must be at least 1 ms after the one before")
        elapsed = 0.0 if self._zero is None else now - self._zero
        if time is not None:
            taken = self._wait_for_room()
            tick = round(elapsed / self._time_base)
        elif elapsed < self._pacer.next_look:
            return False
        else:
            self._collect_here(0)
            taken = (
                not self._ended and not self._outputs.is_backed_up() and self._ring.wait_for_slot()
            )
            self.dropped += not taken
            self._pacer.look(elapsed)
            tick = self._pacer.stamp(self._pacer.tick_at(elapsed)) * self._fine
        if taken:
            self._ring.trigger(tick, **source)
            self._last_time = now
            if self._zero is None:
                self._zero, self._explicit = now, time is not None
        elif failure := self._failure():
            raise failure
        return taken

    def _collect_here(self, timeout: float | None) -> None:
        if not self.collects_on_worker:
            while frame := self._ring.take(timeout):
                self._collected.put(Picture(frame.array, frame.tag))

    def _wait_for_room(self) -> bool:
        while not self._ended:
            self._collect_here(0)
            if self._outputs.is_backed_up():
                clock.sleep(_POLL_SECONDS)
            elif self._ring.wait_for_slot(_POLL_SECONDS):
                return True
        return False

    def _show_last_frame_until_now(self) -> None:
        if self._zero is not None and not self._explicit:
            tick = self._pacer.tick_at(clock.monotonic() - self._zero)
            if tick > self._pacer.last_tick and self._wait_for_room():
                self._ring.repeat(tick * self._fine)

    def close(self) -> None:
        """Returns once the file is closed. With no frame in it, no file is left."""
        if self._closed:
            return
        self._closed = True
        with self._parts:
            try:
                if self._ring.is_current:
                    self._show_last_frame_until_now()
                    self._collect_here(None)
            finally:
                self._ring.finish()
                self._collected.put(None)
                self._worker.join()
        if failure := self._failure():
            raise failure

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
