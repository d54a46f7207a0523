"""One recording on disk, closed, killed or still being written: when it was, and what happened."""

import bisect
import contextlib
import fcntl
import math
import os
from functools import cached_property

from recorder.config.paths import index_path, is_inside
from recorder.errors import UsageError
from recorder.footage.frames import ROUNDING
from recorder.footage.index import EmptyIndex, Index, Row
from recorder.footage.video_file import VideoFile
from recorder.media.geometry import Size
from recorder.media.packet import INPUT_TYPES, Annotation, AnnotationType
from recorder.media.wall_clock import Anchor, WallClock
from recorder.outputs.series import parse_name

_LONGEST_START = 10.0  # from the first frame until the file's clock runs
_LONGEST_CLOSE = 5.0


class Video(VideoFile):
    def __init__(
        self, path: str, root: str | None = None, pins: contextlib.ExitStack | None = None
    ) -> None:
        """With a `root`, it follows no link that leads out of that folder.

        Until `pins` is closed, it can be read even if it is deleted.
        """
        if root and not (is_inside(path, root) and is_inside(index_path(path), root)):
            raise UsageError(f"{path} leads out of {root}")
        if os.path.exists(path) and not os.path.isfile(path):
            raise UsageError(f"{path} is not a video file")
        self._pinned_index = _pinned(index_path(path), pins)
        super().__init__(path, _pinned(path, pins))

    @property
    def is_being_written(self) -> bool:
        with contextlib.suppress(OSError), open(self.path, "rb") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False

    def checked_index(self) -> Index | None:
        """Raises if the file beside it is damaged, or belongs to another video."""
        if not (self._pinned_index or os.path.lexists(index_path(self.path))):
            return None
        try:
            index = Index(index_path(self.path), self._pinned_index)
        except EmptyIndex:
            return None
        first, start = index.first, self.tags.start_time
        assert first
        if isinstance(first, Row):
            belongs = first.start == self.tags.start
        else:
            belongs = abs(first.wall - first.time - (start or 0)) < _LONGEST_START
            belongs |= bool(self._anchors[1:] and start and first.wall >= start)
        if not belongs:
            raise UsageError(f"{index.path} is the index of another video than {self.path}")
        return index

    @cached_property
    def index(self) -> Index | None:
        """None also if it cannot be used. The video then speaks for itself."""
        with contextlib.suppress(UsageError):
            return self.checked_index()
        return None

    @property
    def has_frame_rows(self) -> bool:
        return self.index is not None and self.index.has_frames

    @property
    def start(self) -> float | None:
        """When its first frame was on screen."""
        return self.tags.start_time or (self.clock.wall_at(0) if self.clock else None)

    @property
    def goes_by_its_name(self) -> bool:
        """Whether only a segment's name tells when it began, as with those of version 0.1."""
        return bool(self.clock and not (self.tags.start_time or self.lists_its_pauses))

    @cached_property
    def clock(self) -> WallClock | None:
        """None if nothing says when it was recorded."""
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
        """When its source changed its size, and to what."""
        if self._anchors or not self.index:
            return self._events.resizes
        rows = self.index.annotations(AnnotationType.RESIZE)
        return [(row.time, size) for row in rows if (size := _size_in(row))]

    def source_size_at(self, time: float) -> Size | None:
        """None if the file does not say."""
        sizes = [size for at, size in self.resizes if at <= time + ROUNDING]
        return sizes[-1] if sizes else self.tags.source_size

    def is_pointing_at(self, time: float) -> bool:
        """Whether the trailer says that the pointer was on the move."""
        moves = self._events.pointing
        after = bisect.bisect(moves, (time + ROUNDING, math.inf))
        return after > 0 and time <= moves[after - 1][1] + ROUNDING


def _size_in(row: Annotation) -> Size | None:
    match row.fields.get("size"):
        case [int(width), int(height)]:
            return Size(width, height)
    return None


def _pinned(path: str, pins: contextlib.ExitStack | None) -> str | None:
    """Another path to that file, which outlasts its name."""
    if pins is not None:
        with contextlib.suppress(OSError):
            pins.callback(os.close, descriptor := os.open(path, os.O_PATH))
            return f"/proc/self/fd/{descriptor}"
    return None
