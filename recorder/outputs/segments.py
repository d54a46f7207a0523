"""A recording as a row of files of one length, each of which plays alone."""

import os
import time
from contextlib import ExitStack
from dataclasses import dataclass

from recorder import events
from recorder.config.spec import Destination, FileSpec, IfExists, SegmentsSpec
from recorder.media.packet import Item, Packet, is_frame
from recorder.outputs.base import Excerpt, OutputContext, Writer, heard_at
from recorder.outputs.file import open_file
from recorder.outputs.series import Series


def segment_at(time: float, length: float) -> int:
    return int(time / length + 1e-9)


@dataclass
class _Segment:
    name: str  # in the ledger
    writer: Writer
    start: float
    end: float


class SegmentWriter:
    """The first frame at or after each multiple of the length must be a keyframe."""

    def __init__(self, spec: SegmentsSpec, context: OutputContext) -> None:
        self.path = spec.destination.path
        self._spec, self._tracks, self._emit = spec, context.tracks, context.emit
        self.series = Series(self.path, spec.series, spec.retention, context.warnings)
        self._hooks = context.hooks(self.series.make_room)
        self._open: dict[int, _Segment] = {}  # Each stays open until the audio has passed its end.
        self._reached = [0] * self._tracks.total  # the segment that each track is in
        self._early: list[Item] = []  # These items belong to a file whose keyframe has not come.
        self._written: list[str] = []  # the closed files of this run
        self._closed_bytes = 0
        try:
            self.series.prune(0)
            self._begin(0, 0.0, time.time())
        except BaseException:
            self.series.close()
            raise

    @property
    def bytes(self) -> int:
        return self._closed_bytes + self._open_bytes()

    def _open_bytes(self) -> int:
        return sum(segment.writer.bytes for segment in list(self._open.values()))

    def _begin(self, number: int, start: float, wall: float) -> None:
        spec, name = self._spec, self.series.open_next(self._spec.format, wall)
        destination = Destination(self.series.path(name), spec.destination.mode, IfExists.REFUSE)
        file = open_file(FileSpec(destination, spec.format, spec.index), self._tracks, self._hooks)
        self._open[number] = _Segment(name, Excerpt(file, self._tracks, start), start, start)

    def write(self, item: Item) -> None:
        if is_frame(item):
            self._write_frame(item)
        else:
            self._route(item)
        while (oldest := next(iter(self._open))) < min(self._reached):
            self._finish(oldest)
            self.series.prune(self._open_bytes())
        if self.series.is_over_size(self._open_bytes()):
            self.series.prune(self._open_bytes())

    def follow(self) -> None:
        for segment in self._open.values():
            segment.writer.follow()

    def _write_frame(self, frame: Packet) -> None:
        number = segment_at(frame.time, self._spec.length)
        if frame.keyframe and number > self._reached[0]:
            self._begin(number, frame.time, frame.info.wall if frame.info else time.time())
            self._reached[0] = number
        segment = self._open[self._reached[0]]
        segment.writer.write(frame)
        segment.end = frame.end
        early, self._early = self._early, []
        for item in early:
            self._route(item)

    def _route(self, item: Item) -> None:
        is_audio = isinstance(item, Packet)
        at = heard_at(item, self._tracks) if isinstance(item, Packet) else item.time
        number = segment_at(at, self._spec.length)
        if number > self._reached[0] or (is_audio and self._early):
            self._early.append(item)
            return
        number = max((one for one in self._open if one <= number), default=min(self._open))
        if isinstance(item, Packet):
            before = self._reached[item.track]
            if number > before:
                priming = min(item.duration, self._tracks.priming(item.track))
                self._open[before].writer.write(item._replace(duration=priming))
            self._reached[item.track] = number = max(number, before)
        self._open[number].writer.write(item)

    def _finish(self, number: int, discard: bool = False) -> None:
        segment = self._open.pop(number)
        writer, duration = segment.writer, round(segment.end - segment.start, 6)
        try:
            writer.close(discard)
        finally:
            self._closed_bytes += writer.bytes
            self.series.closed(segment.name)
        if writer.bytes and not discard:
            self._written.append(segment.name)
            if not self._open and not os.path.isdir(self.path):  # The folder was renamed.
                self.path = os.path.dirname(writer.path)
            self._emit(events.Segment(writer.path, duration))

    def close(self, discard: bool) -> None:
        # These steps run last first, and each runs whatever the others raise.
        with ExitStack() as steps:
            steps.callback(self.series.close)
            if discard:
                for name in self._written:
                    self.series.delete(name)
            elif self.bytes:
                steps.callback(self.series.prune, 0)
            for number in reversed(self._open):
                steps.callback(self._finish, number, discard)
            last = self._open[max(self._open)].writer if self._open else None
            if last and last.bytes:
                for item in self._early:
                    last.write(item)
