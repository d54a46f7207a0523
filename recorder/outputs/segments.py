"""A recording as a row of files of one length, each of which plays alone."""

from collections import deque
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass

from recorder.media.packet import Item, Packet, Tracks, is_frame
from recorder.outputs.base import Sink
from recorder.outputs.excerpt import Excerpt, heard_at
from recorder.outputs.hls import Playlist
from recorder.outputs.series import Series


def segment_at(time: float, length: float) -> int:
    return int(time / length + 1e-9)


@dataclass
class _Segment:
    sink: Sink
    start: float
    end: float


class SegmentSink:
    """The first frame at or after each multiple of `length` must be a keyframe."""

    def __init__(
        self,
        path: str,
        series: Series,
        length: float,
        tracks: Tracks,
        open_next: Callable[[], Sink],
        emit: Callable[..., None],
        playlist: Playlist | None = None,
    ) -> None:
        """The files of a `playlist` share one clock. Other files each begin at zero."""
        self.path = path
        self._series = series
        self._length = length
        self._tracks = tracks
        self._open_next = open_next
        self._emit = emit
        self._playlist = playlist
        self._open: dict[int, _Segment] = {}  # a file stays open until the sound has left it too
        self._reached = [0] * tracks.total
        self._early: list[Item] = []  # for a file whose keyframe has not come yet
        self._kept: deque[str] = deque()  # the closed files of this run
        self._closed_bytes = 0
        series.prune(0)
        self._begin(0, 0.0)

    @property
    def bytes(self) -> int:
        return self._closed_bytes + self._open_bytes()

    def _open_bytes(self) -> int:
        return sum(segment.sink.bytes for segment in list(self._open.values()))

    def _begin(self, number: int, start: float) -> None:
        sink = self._open_next()
        try:
            self._series.opened(sink.path)
        except BaseException:
            sink.close(discard=True)
            raise
        sink = sink if self._playlist else Excerpt(sink, self._tracks, start)
        self._open[number] = _Segment(sink, start, start)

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
        segment.sink.write(frame)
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
                self._open[before].sink.write(item._replace(duration=priming))
            self._reached[item.track] = number = max(number, before)
        self._open[number].sink.write(item)

    def _finish(self, number: int, discard: bool = False) -> None:
        segment = self._open.pop(number)
        sink, duration = segment.sink, round(segment.end - segment.start, 6)
        sink.close(discard)
        self._closed_bytes += sink.bytes
        self._series.closed(sink.path)
        if sink.bytes and not discard:
            self._kept.append(sink.path)
            if self._playlist:
                self._playlist.add(sink.path, duration)
            self._emit("segment", output=sink.path, duration=duration)

    def _prune(self) -> None:
        for path in self._series.prune(self._open_bytes()):
            if self._kept and self._kept[0] == path:
                self._kept.popleft()
                if self._playlist:
                    self._playlist.drop_oldest()

    def close(self, discard: bool) -> None:
        with ExitStack() as steps:  # last first, and each whatever the others raise
            steps.callback(self._series.close)
            if self._playlist:
                steps.callback(self._playlist.close, discard)
            steps.callback(self._prune)
            if discard:
                self._series.discard(list(self._kept))
            for number in reversed(self._open):
                steps.callback(self._finish, number, discard)
            for item in self._early if self._open else ():
                self._open[max(self._open)].sink.write(item)
