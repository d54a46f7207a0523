"""A recording that goes from one file into the next, each of which plays alone."""

import math
import time
from abc import ABC, abstractmethod
from contextlib import ExitStack
from dataclasses import dataclass

from recorder.media.clock import segment_at
from recorder.media.packet import Item, Packet, Tracks, is_frame
from recorder.outputs.base import Excerpt, Writer, heard_at


@dataclass
class Part:
    """One file of a recording that has several, with the stretch of time that it holds."""

    name: str
    writer: Writer
    start: float
    end: float

    @property
    def duration(self) -> float:
        return round(self.end - self.start, 6)


class MultiFileWriter(ABC):
    """Begins a new file at the keyframe on each multiple of the length, or with a new header."""

    def __init__(self, tracks: Tracks, length: float) -> None:
        self._tracks = tracks._replace(video=tracks.video._replace(header_may_change=False))
        self._length = length
        self._header_changed_at = math.inf
        self._open: dict[int, Part] = {}  # Each stays open until the audio has passed its end.
        self._reached = [0] * tracks.total  # the part that each track is in
        self._early: list[Item] = []  # These items belong to a file whose keyframe has not come.
        self._closed_bytes = 0

    @abstractmethod
    def _open_file(self, wall: float) -> tuple[str, Writer]:
        """Opens the next file, and returns its name and its writer."""

    @abstractmethod
    def _close_file(self, part: Part, discard: bool) -> None: ...

    @property
    def bytes(self) -> int:
        return self._closed_bytes + self.open_bytes()

    def open_bytes(self) -> int:
        return sum(part.writer.bytes for part in list(self._open.values()))

    def _begin(self, number: int, start: float, wall: float) -> None:
        name, file = self._open_file(wall)
        self._open[number] = Part(name, Excerpt(file, self._tracks, start), start, start)

    def _number_at(self, time: float) -> int:
        return segment_at(time, self._length) + (time >= self._header_changed_at)

    def write(self, item: Item) -> None:
        if is_frame(item):
            self._write_frame(item)
        else:
            self._route(item)
        while (oldest := next(iter(self._open))) < min(self._reached):
            self._finish(oldest)

    def follow(self) -> None:
        for part in self._open.values():
            part.writer.follow()

    def _write_frame(self, frame: Packet) -> None:
        video = self._tracks.video
        if frame.header is not None and frame.header != video.header:
            self._tracks = self._tracks._replace(video=video._replace(header=frame.header))
            self._header_changed_at = frame.time
            if not self.bytes:  # The first file is still empty, so a new one takes its place.
                self._header_changed_at = math.inf
                self._finish(0)
                self._begin(0, frame.time, time.time())
        number = self._number_at(frame.time)
        if frame.keyframe and number > self._reached[0]:
            self._begin(number, frame.time, frame.info.wall if frame.info else time.time())
            self._reached[0] = number
        part = self._open[self._reached[0]]
        part.writer.write(frame)
        part.end = frame.end
        early, self._early = self._early, []
        for item in early:
            self._route(item)

    def _route(self, item: Item) -> None:
        is_audio = isinstance(item, Packet)
        at = heard_at(item, self._tracks) if isinstance(item, Packet) else item.time
        number = self._number_at(at)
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
        part = self._open.pop(number)
        try:
            self._close_file(part, discard)
        finally:
            self._closed_bytes += part.writer.bytes

    def close(self, discard: bool) -> None:
        with ExitStack() as steps:  # The steps run in reverse, even if one of them raises.
            for number in reversed(self._open):
                steps.callback(self._finish, number, discard)
            last = self._open[max(self._open)].writer if self._open else None
            if last and last.bytes:
                for item in self._early:
                    last.write(item)
