"""Lists the videos of a file or a folder in order, and finds a moment in them.

A segment's name tells when it began, so only the files near a moment are ever opened.
"""

import bisect
import itertools
import math
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from recorder.config.destinations import Destination
from recorder.config.formats import CLIP_FORMATS
from recorder.config.paths import index_path
from recorder.errors import OutputError, RecorderError, UsageError
from recorder.footage.video import Video, check_inside
from recorder.media.wall_clock import Stretch
from recorder.outputs.series import parse_name, prefix_of
from recorder.outputs.storage import NewFile

_EXTENSIONS = tuple(f".{name}" for name in CLIP_FORMATS)
MAX_SKEW = 0.1  # Neighbouring segments' clocks agree more closely than this.
_MAX_NAME_SKEW = 1.1  # A name has whole seconds.
_MOST_OPEN = 4
# A pin takes two descriptors. Pinning the first videos is enough: retention deletes the oldest.
_MOST_PINNED = 200


class Place(NamedTuple):
    """A time in one of an archive's videos."""

    number: int  # of a video in its archive
    time: float


def local_time(wall: float) -> str:
    """Formats a Unix time as local time, in a form that `--from` takes."""
    return datetime.fromtimestamp(wall).astimezone().isoformat(" ", "milliseconds")


def max_skew(*videos: Video) -> float:
    """Returns how far the clocks of neighbouring videos may differ and still count as gapless."""
    return _MAX_NAME_SKEW if any(video.is_dated_by_name for video in videos) else MAX_SKEW


def index_problems(videos: Iterable[Video]) -> Iterator[str]:
    for video in videos:
        try:
            if not video.index:
                video.checked_index()
        except UsageError as problem:
            yield str(problem)


def check_destination(destination: Destination, sources: list[str]) -> None:
    """Raises before any work if the destination is unusable, or is a source or its index."""
    written = filter(os.path.exists, (destination.path, index_path(destination.path)))
    for path in written:
        read = filter(os.path.exists, (*sources, *map(index_path, sources)))
        if any(os.path.samefile(one, path) for one in read):
            raise UsageError(f"{path} is the source, which is never changed: choose another name")
    NewFile(destination).close()


def _last_written(path: str) -> float:
    try:
        return os.stat(path).st_mtime
    except OSError:
        return math.inf


def with_padded_numbers(name: str) -> str:
    """Pads each number in the name with zeros, so that part2 sorts before part10."""
    return re.sub(r"[0-9]+", lambda number: number[0].zfill(20), name)


class Archive:
    """One series of segments, or one file, or the loose videos of a folder."""

    def __init__(
        self, name: str, paths: list[str], stamps: list[int] | None, root: str | None = None
    ) -> None:
        """Opens no file yet. `stamps` are the times in the names of the segments."""
        self.name, self.paths, self.is_series = name, paths, stamps is not None
        self.problems: dict[str, RecorderError] = {}  # of the files that were needed, by path
        self._stamps, self._root = stamps, root
        self._videos: dict[str, Video] = {}
        self._pins: ExitStack | None = None

    def pin(self) -> None:
        """Keeps each video that is opened from now on readable until `close`, even if deleted."""
        self._pins = ExitStack()

    def check_inside_root(self, path: str) -> None:
        check_inside(path, self._root)

    def video(self, number: int) -> Video | None:
        """Opens a video. If the file is unusable, notes that in `problems` and returns None."""
        path = self.paths[number]
        if path not in self._videos and path not in self.problems:
            try:
                pins = self._pins if len(self._videos) < _MOST_PINNED else None
                self._videos[path] = Video(path, self._root, pins)
            except RecorderError as problem:
                self.problems[path] = problem
            if len(self._videos) > _MOST_OPEN and path in self._videos:
                self._videos[path].close()
        return self._videos.get(path)

    def videos(self, numbers: Iterable[int] | None = None) -> Iterator[tuple[int, Video]]:
        for number in range(len(self.paths)) if numbers is None else numbers:
            if video := self.video(number):
                yield number, video

    def backwards(self) -> Iterator[tuple[int, Video]]:
        return self.videos(reversed(range(len(self.paths))))

    def video_at(self, place: Place) -> Video:
        return self._videos[self.paths[place.number]]

    def wall_at(self, place: Place) -> float | None:
        clock = self.video_at(place).clock
        return clock.wall_at(place.time) if clock else None

    def sort_by_start(self) -> None:
        starts = {video.path: video.start or 0 for _, video in self.videos()}
        self.paths.sort(key=lambda path: (starts.get(path, 0), with_padded_numbers(path)))

    def _numbers_near(self, wall: float) -> list[int]:
        if not (stamps := self._stamps):
            return list(range(len(self.paths)))
        after = bisect.bisect(stamps, wall)
        earlier = itertools.islice(self.videos(reversed(range(after))), 2)
        later = itertools.islice(self.videos(range(after, len(stamps))), 1)
        numbers = {number for number, _ in (*earlier, *later)}
        if self._ends:
            numbers |= {
                number
                for number, (stamp, end) in enumerate(zip(stamps, self._ends, strict=True))
                if wall <= end and (stamp <= wall or end < stamp - 1)
            }
        return sorted(numbers)

    @cached_property
    def _ends(self) -> list[float]:
        """Returns when each file was last written. It is empty unless the clock has gone back.

        After such a step, each name is one second past the one before and later than its file's
        end, so the names no longer tell which file shows a moment.
        """
        stamps = self._stamps or []
        went_back = any(
            stamp == before + 1 and _last_written(path) < stamp - 1
            for before, stamp, path in zip(stamps, stamps[1:], self.paths[1:], strict=False)
        )
        return [_last_written(path) for path in self.paths] if went_back else []

    def stretches_near(self, wall: float) -> list[tuple[int, Stretch]]:
        near = self.videos(self._numbers_near(wall))
        return [(number, one) for number, video in near for one in video.stretches]

    def places_at(self, wall: float) -> list[Place]:
        """Returns the places that show a moment: two if the clock went back or videos overlap."""
        near = self.stretches_near(wall)
        showing = [(number, one) for number, one in near if one.wall_start <= wall < one.wall_end]
        if len(showing) == 2:
            (_, one), (_, other) = showing
            both = (self._videos[self.paths[number]] for number, _ in showing)
            if one.wall_end - other.wall_start < max_skew(*both):
                del showing[0]
        if showing:
            return [Place(number, one.start + wall - one.wall_start) for number, one in showing]
        for number, one in near:
            video = self._videos[self.paths[number]]
            # The first frame was on screen a moment before the file's clock began to run.
            if not one.start and (video.start or math.inf) <= wall < one.wall_start:
                return [Place(number, 0.0)]
            if one.end == video.duration and 0 <= wall - one.wall_end <= MAX_SKEW / 2:
                return [Place(number, one.end)]
        return []

    def edge_near(self, wall: float, reach: float) -> list[Place]:
        """Finds where footage begins within `reach`, or where it ended if `reach` is negative."""
        near = self.stretches_near(wall)
        starts = [Place(n, one.start) for n, one in near if 0 <= one.wall_start - wall <= reach]
        ends = [Place(n, one.end) for n, one in near if reach <= one.wall_end - wall <= 0]
        return starts[:1] if reach > 0 else ends[-1:]

    def extent(self) -> tuple[float, float] | None:
        """Returns the first and the last moment that the archive shows."""
        firsts = (one for _, video in self.videos() for one in video.stretches)
        lasts = (one for _, video in self.backwards() for one in video.stretches[::-1])
        first, last = next(firsts, None), next(lasts, None)
        return (first.wall_start, last.wall_end) if first and last else None

    def coverage(self, wall: float) -> str:
        """Describes what the archive shows, for a user who asked for a moment that it lacks."""
        if not (extent := self.extent()):
            words = "it does not say when it was recorded, so give seconds from its start"
            return "; ".join([words, *index_problems(video for _, video in self.videos())][:2])
        words = "it covers {} to {}".format(*map(local_time, extent))
        near = [one for _, one in self.stretches_near(wall)]
        ends = [one.wall_end for one in near if one.wall_end <= wall]
        starts = [one.wall_start for one in near if one.wall_start >= wall]
        if ends and starts:
            words += f", with a pause or a gap from {local_time(max(ends))} "
            words += f"to {local_time(min(starts))}"
        return words

    def close(self, but: Video | None = None) -> None:
        for video in self._videos.values():
            if video is not but:
                video.close()
        if self._pins:
            self._pins.close()


def open_archives(source: str, series: str | None = None, root: str | None = None) -> list[Archive]:
    """Returns an archive for each series in a folder, or else one of the file or all videos."""
    if not os.path.isdir(source):
        archive = Archive(source, [source], None, root)
        if not archive.video(0):
            raise archive.problems[source]
        return [archive]
    archives = list_folder(source, root)
    archives = [one for one in archives if one.is_series] or archives
    if series:
        names = ", ".join(one.name for one in archives if one.is_series) or "none"
        archives = [one for one in archives if one.is_series and one.name == prefix_of(series)]
        if not archives:
            raise UsageError(f"{source} has no series {series!r}; it has: {names}")
    if not archives:
        raise UsageError(f"{source} holds no recordings")
    if not archives[0].is_series:
        archives[0].sort_by_start()
    return archives


def list_folder(folder: str, root: str | None = None) -> list[Archive]:
    """Returns an archive for each series in a folder, and then one of its other videos."""
    try:
        names = sorted(name for name in os.listdir(folder) if name.lower().endswith(_EXTENSIONS))
    except OSError as error:
        raise OutputError(f"cannot read {folder}: {error.strerror}") from None
    series: dict[str, list[tuple[int, str]]] = defaultdict(list)
    loose = []
    for name in (name for name in names if not name.startswith(".")):
        if parsed := parse_name(name):
            series[parsed.prefix].append((parsed.stamp, os.path.join(folder, name)))
        else:
            loose.append(os.path.join(folder, name))
    archives = [
        Archive(prefix, [path for _, path in files], [stamp for stamp, _ in files], root)
        for prefix, files in series.items()
    ]
    return archives + ([Archive(folder, loose, None, root)] if loose else [])
