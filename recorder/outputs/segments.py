"""A recording as a row of files of one length, each of which plays alone."""

from collections import deque
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING

from recorder import events
from recorder.config.spec import Destination, FileSpec, IfExists, SegmentsSpec
from recorder.media.packet import Item, Packet, is_frame
from recorder.outputs.base import Excerpt, OutputContext, Writer, heard_at
from recorder.outputs.file import open_file
from recorder.outputs.series import Series

if TYPE_CHECKING:
    from recorder.outputs.hls import Playlist


def segment_at(time: float, length: float) -> int:
    return int(time / length + 1e-9)


@dataclass
class _Segment:
    writer: Writer
    start: float
    end: float


class SegmentWriter:
    """The first frame at or after each multiple of `length` must be a keyframe."""

    def __init__(
        self, spec: SegmentsSpec, context: OutputContext, playlist: "Playlist | None" = None
    ) -> None:
        """The files of a `playlist` share one clock. Other files each begin at zero."""
        self.path = playlist.path if playlist else spec.destination.path
        self._spec, self._length, self._playlist = spec, spec.length, playlist
        self._tracks, self._emit = context.tracks, context.emit
        retention = spec.retention
        self._series = Series(
            spec.destination.path, spec.series, retention.keep_size, retention.keep_for
        )
        # A file stays open until the audio has passed its end too.
        self._open: dict[int, _Segment] = {}
        self._reached = [0] * self._tracks.total
        # These items belong to a file whose keyframe has not come yet.
        self._early: list[Item] = []
        self._kept: deque[str] = deque()  # the closed files of this run
        self._closed_bytes = 0
        try:
            self._series.prune(0)
            self._begin(0, 0.0)
        except BaseException:
            self._series.close()
            raise

    @property
    def bytes(self) -> int:
        return self._closed_bytes + self._open_bytes()

    def _open_bytes(self) -> int:
        return sum(segment.writer.bytes for segment in list(self._open.values()))

    def _begin(self, number: int, start: float) -> None:
        spec = self._spec
        path = self._series.next_path("ts" if self._playlist else spec.format)
        destination = Destination(path, spec.destination.mode, IfExists.NUMBER)
        writer = open_file(FileSpec(destination, spec.format, spec.index), self._tracks)
        try:
            self._series.opened(writer.path)
        except BaseException:
            writer.close(discard=True)
            raise
        writer = writer if self._playlist else Excerpt(writer, self._tracks, start)
        self._open[number] = _Segment(writer, start, start)

    def write(self, item: Item) -> None:
        if is_frame(item):
            self._write_frame(item)
        else:
            self._route(item)
        while (oldest := next(iter(self._open))) < min(self._reached):
            self._finish(oldest)
            self._prune()
        if self._series.over_size(self._open_bytes()):
            self._prune()

    def _write_frame(self, frame: Packet) -> None:
        number = segment_at(frame.time, self._length)
        if frame.keyframe and number > self._reached[0]:
            self._begin(number, frame.time)
            self._reached[0] = number
        segment = self._open[self._reached[0]]
        segment.writer.write(frame)
        segment.end = frame.end
        early, self._early = self._early, []
        for item in early:
            self._route(item)

    def _route(self, item: Item) -> None:
        time = heard_at(item, self._tracks) if isinstance(item, Packet) else item.time
        number = segment_at(time, self._length)
        if number > self._reached[0] or self._early:
            self._early.append(item)
            return
        number = max((one for one in self._open if one <= number), default=min(self._open))
        if isinstance(item, Packet):
            before = self._reached[item.track]
            if number > before and not self._playlist:
                priming = min(item.duration, self._tracks.priming(item.track))
                self._open[before].writer.write(item._replace(duration=priming))
            self._reached[item.track] = number = max(number, before)
        self._open[number].writer.write(item)

    def _finish(self, number: int, discard: bool = False) -> None:
        segment = self._open.pop(number)
        writer, duration = segment.writer, round(segment.end - segment.start, 6)
        writer.close(discard)
        self._closed_bytes += writer.bytes
        self._series.closed(writer.path)
        if writer.bytes and not discard:
            self._kept.append(writer.path)
            if self._playlist:
                self._playlist.add(writer.path, duration)
            self._emit(events.Segment(writer.path, duration))

    def _prune(self) -> None:
        for path in self._series.prune(self._open_bytes()):
            if self._kept and self._kept[0] == path:
                self._kept.popleft()
                if self._playlist:
                    self._playlist.drop_oldest()

    def close(self, discard: bool) -> None:
        # These steps run last first, and each runs whatever the others raise.
        with ExitStack() as steps:
            steps.callback(self._series.close)
            if self._playlist:
                steps.callback(self._playlist.close, discard)
            steps.callback(self._prune)
            if discard:
                self._series.discard(list(self._kept))
            for number in reversed(self._open):
                steps.callback(self._finish, number, discard)
            for item in self._early if self._open else ():
                self._open[max(self._open)].writer.write(item)
