"""The last stretch of a recording, in memory, trimmed by whole keyframe groups."""

import bisect
import itertools
import threading
from collections import deque
from dataclasses import dataclass

from recorder.config.spec import ReplaySpec, SaveSpec
from recorder.media.packet import Annotation, Item, Packet, is_frame
from recorder.outputs.base import Excerpt, OutputContext, OutputStatus, heard_at
from recorder.outputs.file import open_file
from recorder.results import Saved

_CUT_SHORT = "the replay buffer is full, and holds less time: raise --replay-size"
_CATCH_UP_SECONDS = 2.0
_BYTES_AN_ITEM = 400  # what Python's objects take beside the data
_MIN_GROUPS = 8  # With this many GOPs, trimming one never costs much of the buffer.
_AUDIO_SLACK = 0.05  # An audio encoder holds back up to two packets.


@dataclass
class _Group:
    frames: list[Packet]
    bytes: int = 0


def _bytes(item: Item) -> int:
    return _BYTES_AN_ITEM + (len(item.data) if isinstance(item, Packet) else _BYTES_AN_ITEM)


class ReplayBuffer:
    """Any thread may write or read."""

    def __init__(self, spec: ReplaySpec, context: OutputContext) -> None:
        seconds, max_bytes, tracks = spec.seconds, spec.max_bytes, context.tracks
        self.bytes = 0
        self.frames = 0
        self._warnings = context.warnings
        self._seconds, self._max_bytes = seconds, max_bytes
        self._tracks = tracks
        self._keyframe_interval = min(max(seconds / 10, 1.0), 10.0)
        self._groups: deque[_Group] = deque()
        self._annotations: deque[Item] = deque()
        self._audio: list[deque[Item]] = [deque() for _ in tracks.audio]
        self._ends = [0.0] * tracks.total
        self._changed = threading.Condition()

    @property
    def seconds_held(self) -> float:
        with self._changed:
            return self._ends[0] - self._groups[0].frames[0].time if self._groups else 0.0

    def wants_keyframe(self, time: float) -> bool:
        if not self._groups:
            return True
        group = self._groups[-1]
        return (
            time - group.frames[0].time >= self._keyframe_interval
            or group.bytes > self._max_bytes / _MIN_GROUPS
        )

    def is_backed_up(self) -> bool:
        return False

    def wait_for_start(self, timeout: float) -> bool:
        return self.wait_for(0, timeout)

    def status(self) -> OutputStatus:
        held = round(self.seconds_held, 3)
        return OutputStatus(self.frames, self._ends[0], self.bytes, replay=held)

    def close(self, discard: bool) -> None:
        pass

    def write(self, item: Item) -> None:
        with self._changed:
            self.bytes += (size := _bytes(item))
            if isinstance(item, Annotation):
                self._annotations.append(item)
                return
            self._ends[item.track] = item.end
            if item.track:
                self._audio[item.track - 1].append(item)
            else:
                if item.keyframe:
                    self._groups.append(_Group([]))
                self._groups[-1].frames.append(item)
                self._groups[-1].bytes += size
                self.frames += 1
                self._trim()
            self._changed.notify_all()

    def _trim(self) -> None:
        while len(self._groups) > 1:
            start = self._groups[1].frames[0].time
            expired = start <= self._ends[0] - self._seconds
            if not expired and self.bytes <= self._max_bytes:
                return
            if expired:
                self._warnings.remove(_CUT_SHORT)
            else:
                self._warnings.add(_CUT_SHORT)
            self.bytes -= self._groups.popleft().bytes
            for items in (self._annotations, *self._audio):
                while items and self._time_of(items[0]) < start:
                    self.bytes -= _bytes(items.popleft())

    def _time_of(self, item: Item) -> float:
        if isinstance(item, Annotation) or is_frame(item):
            return item.time
        return heard_at(item, self._tracks)

    def wait_for(self, time: float, timeout: float | None) -> bool:
        """Waits until every track has come past `time`."""
        with self._changed:
            return self._changed.wait_for(
                lambda: (
                    self._ends[0] > time
                    and all(end > time - _AUDIO_SLACK for end in self._ends[1:])
                ),
                timeout,
            )

    def last(self, seconds: float | None, until: float) -> list[Item]:
        """Returns the items in order of time, from a keyframe to the frame at `until`."""
        with self._changed:
            starts = [group.frames[0].time for group in self._groups]
            first = max(0, bisect.bisect(starts, until - (seconds or self._seconds)) - 1)
            groups = itertools.islice(self._groups, first, None)
            frames = [frame for group in groups for frame in group.frames]
            others = [item for items in (self._annotations, *self._audio) for item in items]
        frames = [frame for frame in frames if frame.time <= until + 1e-9] or frames[:1]
        start, end = frames[0].time, frames[-1].end
        others = [item for item in others if start - 1e-9 <= self._time_of(item) < end]
        return [frames[0], *sorted([*frames[1:], *others], key=lambda item: item.time)]

    def save(self, spec: SaveSpec, until: float) -> Saved:
        self.wait_for(until, _CATCH_UP_SECONDS)
        items = self.last(spec.last, until)
        frames = [item for item in items if is_frame(item)]
        file = open_file(spec.file, self._tracks, live=False)
        writer, done = Excerpt(file, self._tracks, frames[0].time), False
        try:
            for item in items:
                writer.write(item)
            done = True
        finally:
            writer.close(discard=not done)
        duration = round(frames[-1].end - frames[0].time, 3)
        return Saved(writer.path, duration, len(frames), writer.bytes)
