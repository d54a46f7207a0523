"""Joins a feed and a converter to an encoder, the audio and the outputs."""

import logging
import math
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import cache
from typing import NamedTuple

from recorder.audio.loop import AudioLoop
from recorder.config.spec import OutputSpec, RecordingSpec
from recorder.convert.base import Converter
from recorder.encode.audio import AudioEncoder
from recorder.encode.base import Encoder, EncoderSettings
from recorder.encode.table import open_encoder
from recorder.errors import OutputError
from recorder.events import Emit
from recorder.media.clock import GapClock, wall_time
from recorder.media.geometry import Rect, Size
from recorder.media.input import InputEvent
from recorder.media.packet import Annotation, AnnotationType, Tracks
from recorder.outputs.base import OutputContext
from recorder.outputs.table import Outputs
from recorder.pipeline.capture import CaptureLoop
from recorder.pipeline.encode import EncodeLoop
from recorder.pipeline.feed import Feed
from recorder.pipeline.lanes import open_lanes
from recorder.pipeline.scheduler import Scheduler
from recorder.system.liveness import Watchdog
from recorder.system.logs import Warnings

# A longer freeze is left out of the file, since filling it would hold up the footage after it.
_LONGEST_GAP, _LONGEST_GAP_IN_SEGMENTS, _SHORTEST_GAP = 60.0, 10, 10.0
_CATCH_UP_TIMEOUT = 2.0
MARK_TIMEOUT = 2.0  # A stalled disk must not hold up the script that marks.

log = logging.getLogger(__name__)


class Host(NamedTuple):
    """How the threads of a pipeline report to whoever runs it."""

    emit: Emit
    warnings: Warnings
    watchdog: Watchdog
    fail: Callable[[Exception], None]
    has_failed: Callable[[], bool] = lambda: False
    replay_memory: int | None = None


def _open_encoders(
    spec: RecordingSpec, settings: EncoderSettings, host: Host
) -> dict[OutputSpec, Encoder]:
    """Outputs share an encoder unless they differ in their ceiling on the bit rate."""

    @cache
    def encoder_for(max_bitrate: int | None) -> Encoder:
        capped = settings._replace(max_bitrate=max_bitrate)
        return open_encoder(spec.video.codec, spec.video.encoder, capped, host.warnings, host.emit)

    return {output: encoder_for(spec.max_bitrate_for(output)) for output in spec.outputs}


class Pipeline:
    """The thread that makes it is the render thread. Only that one may call its methods."""

    def __init__(
        self,
        spec: RecordingSpec,
        size: Size,
        feed: Feed,
        converter: Converter,
        scheduler: Scheduler,
        host: Host,
        clock: Callable[[], float] | None = None,
    ) -> None:
        """With a `clock` of the caller's, no gap is cut: any time may pass between two calls."""
        self.size, self.converter, self.scheduler = size, converter, scheduler
        self._host = host
        self._discard = False
        video, timing = spec.video, spec.timing
        self._duration = timing.duration or math.inf
        limit = min(_LONGEST_GAP, _LONGEST_GAP_IN_SEGMENTS * (timing.segment or _LONGEST_GAP))
        limit = max(limit, _SHORTEST_GAP)
        self.clock = clock or GapClock(limit, self._cut_gap, self._note_step)
        settings = EncoderSettings(
            *(size, timing.fps, scheduler.time_base, video.quantiser, video.effort),
            frame_ticks=scheduler.frame_ticks,
            constant_rate=timing.constant_rate,
        )
        encoders = _open_encoders(spec, settings, host)
        self.encoder = encoders[spec.outputs[0]]
        if timing.constant_rate and self.encoder.is_cheap and not timing.repeat_changes:
            scheduler.leave_repeats_to_the_encoder()
        # These close in reverse, so that each part has drained into the next before that closes.
        with ExitStack() as parts:
            self.audio = (
                AudioLoop(spec.audio, AudioEncoder, host.emit, host.warnings, self.clock)
                if spec.audio
                else None
            )
            if self.audio:
                parts.callback(self.audio.close)
            tracks = Tracks(
                self.encoder.track,
                self.audio.tracks if self.audio else (),
                spec.input.drawn if spec.input else None,
            )
            contexts = {
                output: OutputContext(tracks._replace(video=encoder.track), *host)
                for output, encoder in encoders.items()
            }
            self.outputs = Outputs(contexts, spec.unattended)
            parts.callback(lambda: self.outputs.close(self._discard))
            if self.audio:
                self.audio.start(self.outputs.write, timing.duration, host.watchdog, host.fail)
                parts.callback(self.audio.finish)
            lanes = open_lanes(encoders, self.outputs.members, timing)
            self.encode = EncodeLoop(
                converter.pictures(), lanes, self.outputs, host.watchdog, host.fail
            )
            parts.callback(self.encode.join)
            parts.callback(converter.finish)
            self._parts = parts.pop_all()
        self.capture = CaptureLoop(
            feed, scheduler, converter, self.outputs.is_backed_up, self._while_waiting, self.clock
        )

    def _cut_gap(self, start: float, end: float) -> None:
        """The render thread or the audio thread calls it, whichever wakes first."""
        timeline = self.scheduler.timeline
        if timeline.paused:
            return
        at = timeline.at(start)
        timeline.skip(start, end)
        if self.audio:
            self.audio.skip(start, end, at)
        self._annotate(AnnotationType.PAUSE, at, start)
        self._annotate(AnnotationType.RESUME, at, end)
        log.warning("the recording was frozen for %.0f s, which are left out of it", end - start)

    def _note_step(self, clock: float, step: float) -> None:
        """To a reader of the footage, a leap of the wall clock is a pause."""
        if not self.scheduler.timeline.paused:
            at, wall = self.scheduler.timeline.at(clock), wall_time(clock)
            for type, its_wall in (
                (AnnotationType.PAUSE, wall - step),
                (AnnotationType.RESUME, wall),
            ):
                self.encode.annotate(Annotation(type, at, its_wall, clock), self.capture.last_tick)

    def _while_waiting(self) -> None:
        self._host.watchdog.pulse()
        if not self.encode.alive:
            raise OutputError(f"encoder {self.encoder.name} has ended")

    def run_clock(self, timeout: float | None = None, since: float | None = None) -> float:
        """Lets time run in the file, from now or `since`, and returns that reading of the clock."""
        now = self.capture.resume(timeout, since)
        if self.audio:
            self.audio.resume(now, self.scheduler.timeline.at(now))
        return now

    def pause(self, timeout: float) -> None:
        """It takes hold now, however long the display then takes over the last picture."""
        self.end_audio()
        self.scheduler.timeline.pause(now := self.capture.flush(timeout))
        self._annotate(AnnotationType.PAUSE, self.scheduler.timeline.at(now), now)

    def end_audio(self) -> None:
        if self.audio:
            self.audio.pause(self.clock())

    def resume(self, timeout: float) -> None:
        now = self.run_clock(timeout)
        self._annotate(AnnotationType.RESUME, self.scheduler.timeline.at(now), now)

    def mark(
        self, label: str, data: object, timeout: float | None, on_disk: Callable[[], object]
    ) -> float:
        """Returns the mark's time in the file."""
        # The mark gets a frame of its own. Else what is drawn right after it could come before it.
        self.capture.flush(timeout)
        now = self.clock()
        constant_rate = self.encoder.settings.constant_rate
        at = self.scheduler.timeline.at(now) if constant_rate else self.scheduler.last_time
        self.mark_at(at, label, data, on_disk)
        return at

    def mark_at(self, at: float, label: str, data: object, on_disk: Callable[[], object]) -> None:
        fields = {} if data is None else {"data": data}
        self._annotate(AnnotationType.MARK, at, self.clock(), label, on_disk, fields)

    def wait_for_replay(self, time: float) -> float:
        """From any thread. Returns that time as the buffer counts it, once it has come so far."""
        self.encode.wait_for(round(time / self.scheduler.time_base), _CATCH_UP_TIMEOUT / 2)
        return self.outputs.catch_up(time, _CATCH_UP_TIMEOUT)

    def annotation_for(self, event: InputEvent) -> Annotation | None:
        """From any thread. None if it came in a pause, or after the end."""
        at = self.scheduler.timeline.time_of_past(event.clock)
        if at is None or at >= self._duration:
            return None
        position = event.position
        if position and self.size not in (event.size, event.size.even):
            position = Rect(*position, 1, 1).fitted(event.size, self.size)[:2]
        fields = event.fields | {"position": position}
        return Annotation(event.type, at, wall_time(event.clock), event.clock, fields=fields)

    def _annotate(
        self,
        type: AnnotationType,
        at: float,
        clock: float,
        label: str | None = None,
        on_disk: Callable[[], object] | None = None,
        fields: Mapping[str, object] = {},
    ) -> None:
        annotation = Annotation(type, at, wall_time(clock), clock, label, on_disk, fields)
        self.encode.annotate(annotation, self.capture.last_tick)

    def close(self, discard: bool = False) -> None:
        self._discard = discard
        self._parts.close()
