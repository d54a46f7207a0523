"""Adds to a video file what its index and trailer know: when it was made, and what happened."""

import bisect
import contextlib
import math
import os
from functools import cached_property

from recorder.config.paths import index_path, is_inside
from recorder.errors import UsageError
from recorder.footage.frames import ROUNDING
from recorder.footage.index import EmptyIndex, Index, IndexRow
from recorder.footage.video_file import VideoFile
from recorder.media.geometry import Size
from recorder.media.packet import INPUT_TYPES, Annotation, AnnotationType
from recorder.media.wall_clock import Anchor, Stretch, WallClock
from recorder.outputs.series import parse_name
from recorder.outputs.storage import is_being_written

_LONGEST_START = 10.0  # from the first frame until the file's clock runs
_LONGEST_CLOSE = 5.0


def check_inside(path: str, root: str | None) -> None:
    """Raises if the path is no ordinary file, or if a link leads it out of the folder `root`."""
    if root and not (is_inside(path, root) and is_inside(index_path(path), root)):
        raise UsageError(f"{path} leads out of {root}")
    if os.path.exists(path) and not os.path.isfile(path):
        raise UsageError(f"{path} is not a video file")


class Video(VideoFile):
    """One recording on disk, which may be closed, killed or still being written."""

    def __init__(
        self, path: str, root: str | None = None, pins: contextlib.ExitStack | None = None
    ) -> None:
        """Opens the video, which stays readable until `pins` is closed, even if it is deleted.

        With a `root`, it follows no link that leads out of that folder.
        """
        check_inside(path, root)
        self._pinned_index = _pinned(index_path(path), pins)
        super().__init__(path, _pinned(path, pins))

    @property
    def is_being_written(self) -> bool:
        return is_being_written(self.path)

    @property
    def has_trailer(self) -> bool:
        """Whether it was closed as it should be."""
        return bool(self._anchors)

    def checked_index(self) -> Index | None:
        """Opens the index, if there is one. Raises if it is damaged, or of another video."""
        if not (self._pinned_index or os.path.lexists(index_path(self.path))):
            return None
        try:
            index = Index(index_path(self.path), self._pinned_index)
        except EmptyIndex:
            return None
        first, start = index.first, self.tags.start_time
        assert first
        if isinstance(first, IndexRow):
            belongs = first.start == self.tags.start
        else:
            belongs = abs(first.wall - first.time - (start or 0)) < _LONGEST_START
            belongs |= bool(self._anchors[1:] and start and first.wall >= start)
        if not belongs:
            raise UsageError(f"{index.path} is the index of another video than {self.path}")
        return index

    @cached_property
    def index(self) -> Index | None:
        """The index, or None if it is missing or unusable. The video alone is used then."""
        with contextlib.suppress(UsageError):
            return self.checked_index()
        return None

    @property
    def frame_index(self) -> Index | None:
        """The index, unless it holds only the marks and pauses of a file that was not closed."""
        return self.index if self.index and isinstance(self.index.first, IndexRow) else None

    @property
    def stretches(self) -> list[Stretch]:
        return self.clock.stretches if self.clock else []

    @property
    def start(self) -> float | None:
        """When its first frame was on screen."""
        return self.tags.start_time or (self.clock.wall_at(0) if self.clock else None)

    @property
    def is_dated_by_name(self) -> bool:
        """Whether only a segment's name tells when it began, as with those of version 0.1."""
        return bool(self.clock and not (self.tags.start_time or self.lists_its_pauses))

    @cached_property
    def clock(self) -> WallClock | None:
        """The video's wall clock, or None if nothing says when it was recorded."""
        if not self.tags.keeps_time:
            return None
        if self._anchors:
            return WallClock(self._anchors, self.duration)
        name = parse_name(os.path.basename(self.path))
        start, resumes = self.tags.start_time or (name.stamp if name else None), []
        if index := self.index:
            resumes = index.annotations(AnnotationType.RESUME)
            unpaused = resumes[0].time if resumes else math.inf
            frames = [row for row in index.frames(0, 0) if row.time < unpaused]
            # The first frame is older than the file's clock.
            start = min((row.wall - row.time for row in frames[1:] or frames), default=start)
        if start is None:
            return None
        anchors = [Anchor(0.0, start), *(Anchor(one.time, one.wall) for one in resumes)]
        return WallClock(anchors, self.duration)

    @property
    def lists_its_pauses(self) -> bool:
        return bool(self._anchors or self.index)

    @property
    def may_hide_pauses(self) -> bool:
        """Whether it has no record of its pauses, and was last written well after its end."""
        if self.lists_its_pauses or self.start is None:
            return False
        with self.reading():
            return os.stat(self._readable).st_mtime > self.start + self.duration + _LONGEST_CLOSE

    @cached_property
    def marks(self) -> list[Annotation]:
        if self.index:
            return self.index.annotations(AnnotationType.MARK)
        clock = self.clock if self._chapters and self._anchors else None
        return [
            Annotation(AnnotationType.MARK, time, clock.wall_at(time) if clock else 0, None, label)
            for time, label in self._chapters
        ]

    def inputs(self, start: float = 0, end: float = math.inf) -> list[Annotation]:
        if not self.index:
            return []
        if start <= 0 and end >= self.duration:
            return self.index.annotations(*INPUT_TYPES)
        rows = (row for row in self.index.rows(start, end) if isinstance(row, Annotation))
        found = (row for row in rows if row.type in INPUT_TYPES and start <= row.time < end)
        return sorted(found, key=lambda row: row.time)

    @cached_property
    def resizes(self) -> list[tuple[float, Size]]:
        """The times at which the source changed its size, each with the new size."""
        if self._anchors or not self.index:
            return self._events.resizes
        rows = self.index.annotations(AnnotationType.RESIZE)
        return [(row.time, size) for row in rows if (size := _size_in(row))]

    def source_size_at(self, time: float) -> Size | None:
        """Returns the source's size before any scaling, or None if the file does not say."""
        sizes = [size for at, size in self.resizes if at <= time + ROUNDING]
        return sizes[-1] if sizes else self.tags.source_size

    def is_pointing_at(self, time: float) -> bool:
        """Returns whether the trailer says that the pointer was moving at that time."""
        moves = self._events.pointing
        after = bisect.bisect(moves, (time + ROUNDING, math.inf))
        return after > 0 and time <= moves[after - 1][1] + ROUNDING


def _size_in(row: Annotation) -> Size | None:
    match row.fields.get("size"):
        case [int(width), int(height)]:
            return Size(width, height)
    return None


def _pinned(path: str, pins: contextlib.ExitStack | None) -> str | None:
    """Returns another path to the file, which works even after the file is deleted."""
    if pins is not None:
        with contextlib.suppress(OSError):
            pins.callback(os.close, descriptor := os.open(path, os.O_PATH))
            return f"/proc/self/fd/{descriptor}"
    return None
