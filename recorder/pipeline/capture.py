"""The render thread's work: look at the source when it is worth it, and submit what changed."""

import math
import sys
import time

from recorder.config.spec import TimingSpec
from recorder.convert.converter import Converter
from recorder.media.clock import Pacer, Timeline
from recorder.media.geometry import Rect, simplified
from recorder.outputs.table import Outputs
from recorder.pipeline.frame_log import FrameLog
from recorder.pipeline.worker import HANG_SECONDS, Worker
from recorder.sources.base import Source
from recorder.system.wakeup import Wakeup

_LONGEST_SLEEP = 0.5  # so that a lost display is noticed during a pause too
_USUAL_GRAB = 0.02


class Capture:
    def __init__(
        self,
        source: Source,
        converter: Converter,
        worker: Worker,
        outputs: Outputs,
        pacer: Pacer,
        timing: TimingSpec,
        log: FrameLog | None,
    ) -> None:
        """Submits the first frame. The timeline stands at zero until it is resumed."""
        self.dropped = {"capture": 0, "encoder": 0, "disk": 0}
        self._source = source
        self._converter = converter
        self._worker = worker
        self.outputs = outputs
        self._pacer = pacer
        self._log = log
        self._heartbeat, segment = timing.heartbeat or 0.0, timing.segment
        self._timing, limit = timing, timing.duration
        self._segment_ticks = pacer.tick_at(segment) if segment else sys.maxsize
        self._next_cut = self._segment_ticks
        self._final_tick = pacer.tick_before(limit) if limit else None
        self._limit = limit or math.inf
        self._unsent: list[Rect] = []  # changes that have had no slot yet
        self._unsent_tick, self._unsent_clock = 0, 0.0
        self._held_up_by = "encoder"
        self._starved_since: float | None = None
        self._idle_until = 0.0  # the last time in the file when nothing was waiting for us

        self.timeline = Timeline()
        source.capture(time.monotonic(), at_once=True)
        self._note_changes(0)
        pacer.look(0)
        self._submit(0)
        source.while_stalled(self._beat)

    @property
    def last_time(self) -> float:
        """Of the last frame that was submitted."""
        return self._pacer.time_of(self._pacer.last_tick)

    def step(self, wakeup: Wakeup) -> bool:
        """Capture, or sleep until there may be cause to. False once the time limit is reached."""
        now, timeline, pacer = time.monotonic(), self.timeline, self._pacer
        if timeline.at(now) >= self._limit:
            return False
        self._cut_up_to(pacer.tick_at(timeline.at(now)))
        poll_at = self._source.poll(now)
        dirty = poll_at <= now
        wanted = 0.0 if dirty or self._unsent else pacer.heartbeat_due(self._heartbeat)
        due = timeline.clock_at(max(wanted, pacer.next_look))
        if due <= now:
            self._look(now, dirty)
            return True
        end = min(self._limit, pacer.time_of(self._next_cut))
        until = min(due, timeline.clock_at(end), now + _LONGEST_SLEEP)
        until = until if dirty else min(until, poll_at)
        wakeup.wait(until - time.monotonic(), [] if dirty else [self._source.fileno()])
        self._idle_until = timeline.at(min(until, time.monotonic()))
        return True

    def _beat(self) -> None:
        """The file goes on while a server is frozen or grabbed, or its sound would be held back."""
        at, pacer = self.timeline.at(time.monotonic()), self._pacer
        if max(pacer.heartbeat_due(self._heartbeat), pacer.next_look) <= at < self._limit:
            self._cut_up_to(tick := pacer.tick_at(at))
            if tick > pacer.last_tick:
                self._submit(tick)

    def resume(self) -> float:
        """Returns the clock's reading. What only the pause showed is not in the file."""
        self._source.capture(time.monotonic(), at_once=True)
        self._note_changes(self._pacer.tick_at(self.timeline.at(0)))
        self.timeline.resume(now := time.monotonic())
        return now

    def _look(self, now: float, dirty: bool) -> None:
        pacer = self._pacer
        if dirty:
            self._source.capture(now)
        # A grab that waited for a frozen server shows the screen as it is now.
        at = self.timeline.at(max(now, time.monotonic() - _USUAL_GRAB))
        if at >= self._limit:
            return
        tick = min(pacer.tick_at(at), self._next_cut - 1)
        if self._note_changes(tick):
            self.dropped["capture"] += pacer.slots_missed(self._idle_until, at)
        pacer.look(at)
        if self._unsent or at + 1e-6 >= pacer.heartbeat_due(self._heartbeat):
            self._submit(tick)

    def _note_changes(self, tick: int) -> bool:
        changed = self._source.canvas.take_changes()
        if changed:
            self.dropped[self._held_up_by] += bool(self._unsent)
            frame = self._source.canvas.size.rect
            self._unsent = changed if frame in changed else simplified(self._unsent + changed)
            self._unsent_tick, self._unsent_clock = tick, time.monotonic()
        return bool(changed)

    def _submit(self, tick: int, wait: bool = False) -> None:
        """With no free slot the picture stays unsent, so the last change of a burst arrives."""
        if self.outputs.is_backed_up() and not wait:
            self._held_up_by = "disk"
            return
        while not self._converter.reserve(0.1 if wait else 0):
            self._held_up_by = "encoder"
            self._starved_since = self._starved_since or time.monotonic()
            if time.monotonic() - self._starved_since > HANG_SECONDS:
                raise self._worker.hung()
            if not wait or not self._worker.alive:
                return
        self._starved_since = None
        stamp = self._pacer.stamp(self._unsent_tick if self._unsent else tick)
        if self._log:
            since = self.timeline.at(now := time.monotonic()) - self._pacer.time_of(stamp)
            clock = self._unsent_clock if self._unsent else now - max(0.0, since)
            self._log.add(stamp, clock, self._source.canvas, self._unsent)
        self._converter.submit(self._source.canvas.pixels, self._unsent, stamp)
        self._heartbeat = (
            0.0 if self._unsent and self._timing.repeat_changes else self._timing.heartbeat or 0.0
        )
        self._unsent = []

    def flush(self, look: bool, final: bool = False) -> None:
        """Submit the screen as it is, out of turn, so that the file reaches to this moment."""
        pacer, now = self._pacer, time.monotonic()
        tick = pacer.tick_at(self.timeline.at(now))
        if self._final_tick is not None and tick > self._final_tick:
            tick, look = self._final_tick, False
        self._cut_up_to(tick)
        if self._final_tick is None or pacer.last_tick < self._final_tick:
            if look and not self.timeline.paused:
                self._source.capture(now, at_once=True)
                self._note_changes(tick)
            if final or pacer.last_tick < tick or self._wait_for_next_tick():
                self._reach(tick)
        pacer.look(self.last_time)

    def _wait_for_next_tick(self) -> bool:
        """Frames out of turn must not run ahead of the clock. False if that would take long."""
        due = self.timeline.clock_at(self._pacer.time_of(self._pacer.last_tick + 1))
        if not self._unsent or (wait := due - time.monotonic()) > _USUAL_GRAB:
            return False
        time.sleep(max(0.0, wait))
        return True

    def _reach(self, tick: int) -> None:
        if self._unsent:
            self._submit(tick, wait=True)
        if self._pacer.last_tick < tick:
            self._submit(tick, wait=True)

    def _cut_up_to(self, tick: int) -> None:
        """A frame on each side of a cut makes each segment exactly as long as was asked."""
        while self._next_cut <= tick:
            self._reach(self._next_cut - 1)
            self._reach(self._next_cut)
            self._next_cut += self._segment_ticks
