"""A recording from its first frame to its closed files, whatever its pictures come from."""

import logging
import math
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partial

from msgspec.structs import replace

from recorder import events
from recorder.audio.loop import AudioLoop
from recorder.config.spec import RecordingSpec
from recorder.convert.base import Converter
from recorder.encode.audio import AudioEncoder
from recorder.errors import OutputError
from recorder.filters.fit import Scaler
from recorder.filters.overlay import sprites_drawn
from recorder.media.clock import GapClock, wall_time
from recorder.media.frame import Pixels
from recorder.media.geometry import Rect, Size
from recorder.media.input import InputEvent
from recorder.media.packet import Annotation, AnnotationType, Tracks
from recorder.outputs.replay import ReplayBuffer
from recorder.outputs.table import Outputs
from recorder.pipeline.capture import CaptureLoop, Wait
from recorder.pipeline.encode import EncodeLoop
from recorder.pipeline.feed import Feed
from recorder.pipeline.lanes import open_encoders, open_lanes
from recorder.pipeline.scheduler import Bottleneck, Scheduler
from recorder.pipeline.state import Lifecycle
from recorder.results import Mark, Reason, RecordingStatus, State
from recorder.sources.base import ScreenSource
from recorder.system import liveness

# A longer freeze is left out of the file, since filling it would hold up the footage after it.
_LONGEST_GAP, _LONGEST_GAP_IN_SEGMENTS, _SHORTEST_GAP = 60.0, 10, 10.0
_FILLED_HEARTBEAT = 0.2
_START_INTERVAL = 0.1
_HELD_UP = "capture was held up for over a second, so changes may be missing"

log = logging.getLogger(__name__)


class Pipeline:
    """Joins a feed and a converter to the encoders, the audio and the outputs.

    Only the render thread may call a method, unless its docstring says otherwise.
    """

    def __init__(
        self,
        spec: RecordingSpec,
        size: Size,
        feed: Feed,
        converter: Converter,
        lifecycle: Lifecycle,
        replay_memory: int | None,
        is_hosted: bool = False,
    ) -> None:
        """In a hosted one, a program gives the frames. Any time may pass between two of them."""
        self._spec, self._size, self._lifecycle = spec, size, lifecycle
        self._feed, self._converter = feed, converter
        self._marks, self._began = 0, 0.0
        self._given_time: float | None = None  # of the latest frame, if the frames bring their own
        timing = spec.timing
        gap = min(_LONGEST_GAP, _LONGEST_GAP_IN_SEGMENTS * (timing.segment or _LONGEST_GAP))
        gap_clock = GapClock(max(gap, _SHORTEST_GAP), self._cut_gap, self._note_leap)
        self._clock: Callable[[], float] = self._hosted_clock if is_hosted else gap_clock
        encoders = open_encoders(spec, size, is_hosted, lifecycle)
        self._encoder = encoder = encoders[spec.outputs[0]]
        if timing.constant_rate and encoder.is_cheap and not timing.repeat_changes:
            # The encode thread fills the gaps between frames, so we need not wake at each tick.
            timing = replace(timing, heartbeat=_FILLED_HEARTBEAT)
        self._scheduler = Scheduler(timing, encoder.settings.time_base)
        self._timeline = self._scheduler.timeline
        # These close in reverse, so that each part has drained into the next before that closes.
        with ExitStack() as parts:
            self._audio = audio = spec.audio and AudioLoop(
                spec.audio,
                partial(AudioEncoder, mono=spec.audio.mono),
                lifecycle.emit,
                lifecycle.warnings,
                self._clock,
            )
            if audio:
                parts.callback(audio.close)
            drawn = spec.input.drawn if spec.input else None
            contexts = {
                output: lifecycle.output_context(
                    Tracks(its.track, audio.tracks if audio else (), drawn), replay_memory
                )
                for output, its in encoders.items()
            }
            self._outputs = outputs = Outputs(contexts, spec.unattended)
            parts.callback(self.close_outputs)
            if audio:
                audio.start(outputs.write, timing.duration, lifecycle.watchdog, lifecycle.fail)
                parts.callback(audio.finish)
            lanes = open_lanes(encoders, outputs.members, timing)
            self._encode = EncodeLoop(converter.pictures(), lanes, outputs, lifecycle)
            parts.callback(self._encode.join)
            parts.callback(converter.finish)
            self._parts = parts.pop_all()
        self._capture = CaptureLoop(
            feed, self._scheduler, converter, self._clock, outputs.is_backed_up, self._while_waiting
        )

    def start(self, since: float | None = None, has_given_times: bool = False) -> None:
        """Records the first frame, and waits until it is in the file. Then time begins to run.

        It runs from now, or from `since`. With `has_given_times`, only `add_frame` moves it.
        """
        self._feed.capture(self._clock(), liveness.FLUSH_DEADLINE)
        self._capture.submit(self._scheduler.first_frame())
        self._converter.drain()
        with self._lifecycle.ending_on_error():
            while not self._outputs.wait_for_start(_START_INTERVAL):
                self._while_waiting()
        if not self._lifecycle.phase.error:
            self._began = self._run_clock(since)
            self._given_time = 0.0 if has_given_times else None
            self._lifecycle.enter(State.RECORDING, events.Started())

    def step(self, wait: Wait) -> None:
        """Waits for news from the source, and records it."""
        if not self._capture.step(wait):
            self._lifecycle.stop(Reason.DURATION)
        if self._scheduler.was_held_up:
            self._lifecycle.warnings.add(_HELD_UP)

    def offer_frame(self, has_room: bool) -> bool:
        """Records a frame that cannot wait. Returns False if it is left out."""
        if not self._scheduler.admits(self._clock()):
            return False
        if self._outputs.is_backed_up() or not has_room:
            self._scheduler.dropped[Bottleneck.DISK if has_room else Bottleneck.ENCODER] += 1
            return False
        self._capture.flush(0, may_wait=False)
        return True

    def add_frame(self, time: float, prepare: Callable[[], object]) -> None:
        """Records a frame at this time in the file. It waits, and drops nothing.

        `prepare` makes the source ready. It is called after any repeats of the picture before.
        """
        self._given_time = time
        *repeats, tick = self._scheduler.exactly_at(time)
        self._capture.submit(repeats)
        prepare()
        self._capture.wait_for_the_disk()
        self._feed.capture(self._clock())
        self._capture.submit([tick])

    def hold(self, is_held: bool) -> None:
        """Stops time in the file, or lets it run again. It does nothing if that is so already."""
        if is_held and not self._timeline.paused:
            self._end_audio()  # It takes hold now, however long the last picture then takes.
            self._timeline.pause(now := self._capture.flush(liveness.FLUSH_DEADLINE))
            self._annotate(AnnotationType.PAUSE, self._timeline.at(now), now)
        elif self._timeline.paused and not is_held:
            # The grab comes first, so that what only the pause showed is not in the file.
            has_changed = self._feed.capture(self._clock(), liveness.FLUSH_DEADLINE)
            now = self._run_clock(has_changed=has_changed)
            self._annotate(AnnotationType.RESUME, self._timeline.at(now), now)

    def flush(self) -> None:
        """Makes the outputs reach to this moment."""
        if self._given_time is None and not self._lifecycle.phase.reason:
            self._capture.flush(liveness.FLUSH_DEADLINE)
        self._converter.drain()

    def mark(
        self, name: str, label: str | None, data: object, clock: float | None = None
    ) -> Callable[[], Mark]:
        """Adds a mark, now or at an earlier `clock`.

        Any thread may call the result, which waits until the mark is on disk.
        """
        self._spec.check_room_for_mark(self._marks)
        self._marks += 1
        label, on_disk = label or f"Mark {self._marks}", threading.Event()
        if clock is None:
            self.flush()  # With no frame of its own, what is drawn next could come before it.
            now, at = self._clock(), self._given_time
        else:
            now, at = clock, self._timeline.time_of_past(clock) or 0.0
        if at is None:
            is_constant = self._spec.timing.constant_rate
            at = self._timeline.at(now) if is_constant else self._scheduler.last_time
        fields = {} if data is None else {"data": data}
        self._annotate(AnnotationType.MARK, at, now, label, on_disk.set, fields)
        mark = Mark(name, label, round(at, 6))
        self._lifecycle.emit(events.Mark(label, mark.time, data))

        def confirmed() -> Mark:
            if self._spec.on_disk:  # A mark that has been confirmed must survive a crash.
                on_disk.wait(liveness.MARK_DEADLINE)
            return mark

        return confirmed

    def latest_picture(self) -> Pixels:
        frame, source = self._feed.frame, self._feed.source
        if frame.is_texture and isinstance(source, ScreenSource):
            frame = replace(frame, image=source.canvas.pixels())
        with sprites_drawn(frame):
            return Scaler(self._size, padded=True).fit(frame).pixels.copy()

    def finish(self) -> None:
        """Ends the audio, and records the last frame. `close` must follow."""
        self._end_audio()
        phase = self._lifecycle.phase
        if phase.discard or self._capture.last_tick < 0 or self._given_time is not None:
            return
        if not phase.error:
            with self._lifecycle.ending_on_error():
                self._capture.flush(liveness.STOP_GRACE, may_wait=False)
                return
        self._capture.flush(None, may_wait=False)  # There is no source left to ask.

    def close(self) -> None:
        """Returns once all frames are encoded and all files are closed."""
        self._parts.close()

    def close_outputs(self) -> None:
        """Any thread may call this, to save the files from a render thread that hangs."""
        self._outputs.close(self._lifecycle.phase.discard)

    def wait_for_replay(self) -> float:
        """For any thread: waits until the buffer has the latest frame. Returns its time there."""
        tick = self._capture.last_tick
        self._encode.wait_for(tick, liveness.REPLAY_DEADLINE / 2)
        (buffer,) = (one for one in self._outputs.members.values() if isinstance(one, ReplayBuffer))
        return buffer.catch_up(float(tick * self._scheduler.time_base), liveness.REPLAY_DEADLINE)

    def add_input(self, event: InputEvent) -> Annotation | None:
        """For any thread: notes a click or a key. Returns None if the file does not show it."""
        at = self._timeline.time_of_past(event.clock)
        if at is None or at >= (self._spec.timing.duration or math.inf):
            return None
        position = event.position
        if position and self._size not in (event.size, event.size.even):
            position = Rect(*position, 1, 1).fitted(event.size, self._size)[:2]
        fields = event.fields | {"position": position}
        annotation = Annotation(event.type, at, wall_time(event.clock), event.clock, fields=fields)
        if self._spec.input and self._spec.input.is_kept:
            self._encode.annotate(annotation, self._capture.last_tick)
        return annotation

    def status(self, name: str) -> RecordingStatus:
        """Any thread may call this."""
        status, outputs = self._lifecycle.status(name), self._outputs.status()
        is_running = status.state in (State.RECORDING, State.PAUSED)
        dropped = {str(cause): count for cause, count in self._scheduler.dropped.items()}
        dropped[Bottleneck.ENCODER] += self._encode.unfilled
        return replace(
            status,
            output=outputs.path,
            duration=round(self._timeline.at(self._clock()) if is_running else outputs.duration, 3),
            frames=outputs.frames,
            bytes=outputs.bytes,
            replay=outputs.replay,
            stream=outputs.stream,
            last_change=(changed := self._capture.last_change) and round(changed, 3),
            oldest_footage=outputs.oldest,
            disk_used=outputs.disk_used,
            dropped=dropped,
            convert=self._converter.kind,
            encoder=self._encoder.name,
            width=self._size.width,
            height=self._size.height,
            audio=self._audio.levels() if self._audio else [],
        )

    def _hosted_clock(self) -> float:
        """Given times move the clock too, so that the footage's dates agree with its times."""
        return time.monotonic() if self._given_time is None else self._began + self._given_time

    def _run_clock(self, since: float | None = None, has_changed: bool = False) -> float:
        self._scheduler.resume(now := self._clock() if since is None else since, has_changed)
        if self._audio:
            self._audio.resume(now, self._timeline.at(now))
        return now

    def _end_audio(self) -> None:
        if self._audio:
            self._audio.pause(self._clock())

    def _cut_gap(self, start: float, end: float) -> None:
        """The render thread or the audio thread calls it, whichever wakes first."""
        if self._timeline.paused:
            return
        at = self._timeline.at(start)
        self._timeline.skip(start, end)
        if self._audio:
            self._audio.skip(start, end, at)
        self._annotate(AnnotationType.PAUSE, at, start)
        self._annotate(AnnotationType.RESUME, at, end)
        log.warning("the recording was frozen for %.0f s, which are left out of it", end - start)

    def _note_leap(self, clock: float, leap: float) -> None:
        """To a reader of the footage, a leap of the wall clock is a pause."""
        if not self._timeline.paused:
            at, wall, tick = self._timeline.at(clock), wall_time(clock), self._capture.last_tick
            self._encode.annotate(Annotation(AnnotationType.PAUSE, at, wall - leap, clock), tick)
            self._encode.annotate(Annotation(AnnotationType.RESUME, at, wall, clock), tick)

    def _while_waiting(self) -> None:
        self._lifecycle.watchdog.pulse()
        if not self._encode.alive:
            raise OutputError(f"encoder {self._encoder.name} has ended")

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
        self._encode.annotate(annotation, self._capture.last_tick)
