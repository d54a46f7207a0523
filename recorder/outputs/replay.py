"""The last stretch of a recording, trimmed by whole GOPs, in memory that outlives the process."""

import math
import pickle
import threading
from collections import deque
from fractions import Fraction

from recorder.config.outputs import ReplaySpec
from recorder.errors import OutputError
from recorder.media.packet import Annotation, Item
from recorder.media.ring import NO_TRACK, PacketRing, RingEntry
from recorder.outputs.base import Output, OutputContext, OutputStatus, heard_at

_CUT_SHORT = "the replay buffer is full, and holds less time: raise --replay-size"
_BEGUN_ANEW = "the replay buffer begins anew, because the encoder or its settings have changed"
_MIN_GOPS = 8  # With this many, trimming one never costs much of the buffer.
_AUDIO_SLACK = 0.05  # An audio encoder holds back up to two packets.
_ROUNDING = 1e-9


class ReplayBuffer(Output):
    """Writes packets into the ring, after any that an earlier process has left there."""

    def __init__(self, spec: ReplaySpec, context: OutputContext) -> None:
        assert context.replay_memory is not None
        self._spec, self._tracks, self._warnings = spec, context.tracks, context.warnings
        self._ring = ring = PacketRing(context.replay_memory)
        if not ring.header or pickle.loads(ring.header) != self._tracks:
            if ring.header:
                self._warnings.add(_BEGUN_ANEW)
            ring.begin_anew(pickle.dumps(self._tracks))
        self._keyframe_interval = min(max(spec.seconds / 10, 1.0), 10.0)
        self._gops: deque[RingEntry] = deque()  # Each has the offset of the first item it needs.
        self._ahead: deque[RingEntry] = deque()  # audio and marks that came before their frames
        self._ends = [0.0] * self._tracks.total
        self._frames = 0
        self._changed = threading.Condition()
        for entry in ring.entries():
            self._note(entry)
        # This process counts from zero, so its times are shifted past those already in the ring.
        tick = self._tracks.video.time_base
        self._shift: Fraction = math.ceil(max(self._ends) / tick) * tick

    def wants_keyframe(self, time: float) -> bool:
        if not self._frames:
            return True
        gop = self._gops[-1]
        return (
            time + self._shift - gop.time >= self._keyframe_interval
            or self._ring.end - gop.offset > self._spec.max_bytes / _MIN_GOPS
        )

    def wait_for_start(self, timeout: float) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: self._frames > 0, timeout)

    def status(self) -> OutputStatus:
        with self._changed:
            held = self._ends[0] - self._gops[0].time if self._gops else 0.0
            duration = max(0.0, self._ends[0] - self._shift)
            size = self._ring.end - self._ring.start
            return OutputStatus(self._frames, duration, size, replay=round(held, 3))

    def write(self, item: Item) -> None:
        with self._changed:
            if isinstance(item, Annotation):
                item = item._replace(time=item.time + self._shift, on_disk=None)
                self._append(item, NO_TRACK, False, item.time, item.time)
                return
            item = item._replace(pts=item.pts + round(self._shift / item.time_base))
            if item.track == 0:
                self._append(item, 0, item.keyframe, item.time, item.end)
                self._frames += 1
                self._trim()
            elif not self._shift or item.time >= self._shift:  # Priming would overlap old audio.
                self._append(item, item.track, False, heard_at(item, self._tracks), item.end)
            self._changed.notify_all()

    def _append(self, item: Item, track: int, keyframe: bool, time: float, end: float) -> None:
        try:
            self._note(self._ring.append(pickle.dumps(item), track, keyframe, time, end))
        except BufferError as error:
            raise OutputError(str(error)) from None

    def _note(self, entry: RingEntry) -> None:
        if entry.track != NO_TRACK:
            self._ends[entry.track] = entry.end
        if entry.track != 0:
            self._ahead.append(entry)
            return
        while self._ahead and self._ahead[0].time < entry.time - _ROUNDING:
            self._ahead.popleft()
        if entry.keyframe:
            self._gops.append(entry._replace(offset=(self._ahead or [entry])[0].offset))

    def _trim(self) -> None:
        while len(self._gops) > 1:
            if self._gops[1].time <= self._ends[0] - self._spec.seconds:
                self._warnings.remove(_CUT_SHORT)
            elif self._ring.end - self._ring.start > self._spec.max_bytes:
                self._warnings.add(_CUT_SHORT)
            else:
                return
            self._gops.popleft()
            self._ring.trim(self._gops[0].offset)

    def catch_up(self, time: float, timeout: float) -> float:
        """Waits until every track has come past that time, and returns it as a time in the ring."""
        time += self._shift

        def has_caught_up() -> bool:
            return self._ends[0] > time and all(end > time - _AUDIO_SLACK for end in self._ends[1:])

        with self._changed:
            self._changed.wait_for(has_caught_up, timeout)
        return time
