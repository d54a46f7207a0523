"""Finds the picture that was on screen at a given time."""

import atexit
import os
import threading
from collections.abc import Iterator
from datetime import datetime, timedelta

import av

from recorder.errors import OutputError, UsageError
from recorder.footage.archive import Archive, list_folder, local_time, open_archives
from recorder.footage.frames import ROUNDING, LazyFrame, to_rgb
from recorder.footage.video import Video
from recorder.media.frame import Bytes

_WORTH_A_SEEK = 20.0  # Further ahead than this, there is most likely a nearer keyframe.


class Cursor:
    """Gives a video's pictures by time. Going forward, it decodes no frame twice."""

    def __init__(self, video: Video) -> None:
        self.video = video
        self._frames: Iterator[LazyFrame] = iter(())
        self._frame: LazyFrame | None = None

    def frame_at(self, time: float) -> LazyFrame:
        """Returns the frame that shows at that time, or the last one for a time past the end."""
        frame, time = self._frame, time + ROUNDING
        if not frame or not frame.time <= time < frame.end + _WORTH_A_SEEK:
            self._frames = self.video.frames(time - ROUNDING)
            frame = next(self._frames, None)
        while frame and frame.end <= time and (following := next(self._frames, None)):
            frame = following
        if not frame:
            raise OutputError(f"{self.video.path} was cut short before {time:.3f} s")
        self._frame = frame
        return frame

    def picture_at(self, time: float) -> av.VideoFrame:
        return self.frame_at(time).picture()


def exact_time(video: Video, time: float, wall: float) -> float:
    """Corrects `time` by the index: a frame is grabbed a little after its time in the file."""
    if not video.index or not video.clock:
        return time
    stretch = next(one for one in reversed(video.clock.stretches) if one.start <= max(time, 0))
    for row in video.index.frames(time, time):
        if stretch.start < row.time <= time + ROUNDING and row.wall > wall and row.changed:
            return row.time - 2 * ROUNDING
    return time


class _LastUsed:
    """Keeps the last video open, so that many look-ups in it are cheap."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self._key: tuple[object, ...] | None = None
        self._archives: list[Archive] = []
        self._cursor: Cursor | None = None
        self._cursor_key: tuple[object, ...] = ()

    def archives(self, path: str) -> list[Archive]:
        key = (os.getpid(), os.path.abspath(path), *map(_version, (path, f"{path}.jsonl")))
        if key != self._key or os.path.isdir(path):
            self._key = None
            self.close(keep_cursor=os.path.isdir(path))
            path = os.path.abspath(path)
            listed = list_folder(path) if os.path.isdir(path) else []
            self._archives, self._key = listed or open_archives(path), key
        return self._archives

    def cursor(self, video: Video) -> Cursor:
        key = (os.getpid(), video.path, _version(video.path), video.duration)
        if not self._cursor or key != self._cursor_key:
            if self._cursor and self._cursor.video is not video:
                self._cursor.video.close()
            self._cursor, self._cursor_key = Cursor(video), key
        return self._cursor

    def close(self, keep_cursor: bool = False) -> None:
        kept = self._cursor.video if self._cursor and keep_cursor else None
        for archive in self._archives:
            archive.close(but=kept)
        if self._cursor and not keep_cursor:
            self._cursor.video.close()
            self._cursor = None


def _version(path: str) -> tuple[int, ...] | None:
    try:
        found = os.stat(path)
    except OSError:
        return None
    return found.st_ino, found.st_size, found.st_mtime_ns


_last_used = _LastUsed()
atexit.register(_last_used.close)


def _find(archives: list[Archive], path: str, wall: float) -> tuple[Video, float]:
    found: list[tuple[Video, float]] = []
    for archive in archives:
        if archive.is_series or not found:  # The other videos may be clips of a series.
            found += [(archive.video_at(place), place.time) for place in archive.places_at(wall)]
    if found[1:]:
        paths = ", ".join(video.path for video, _ in found)
        raise UsageError(f"several videos show {local_time(wall)}; give one: {paths}")
    if not found:
        words = [archive.coverage(wall) for archive in archives]
        words += [str(problem) for one in archives for problem in one.problems.values()][:1]
        raise UsageError(f"{path} does not show {local_time(wall)}: {'; '.join(words)}")
    video, time = found[0]
    if not video.lists_its_pauses:
        video.checked_index()  # Only the index could list its pauses, so it must be intact.
    return video, exact_time(video, time, wall)


def frame_at(path: str | os.PathLike[str], when: float | timedelta | datetime) -> Bytes:
    """Returns the picture at `when`, as (height, width, 3) RGB.

    `when` is a time in the file, or a datetime (local time if it is naive). For a datetime, `path`
    may be a folder of segments.
    """
    path = os.fspath(path)
    if not isinstance(when, datetime):
        time = when.total_seconds() if isinstance(when, timedelta) else float(when)
        if not 0 <= time < 1e9:
            raise UsageError(f"when {when!r}: expected seconds from the start, or a datetime")
        if os.path.isdir(path):
            raise UsageError(f"{path} is a folder, so give the time as a datetime, not in seconds")
    with _last_used.lock:
        archives = _last_used.archives(path)
        if isinstance(when, datetime):
            video, time = _find(archives, path, when.timestamp())
        else:
            ((_, video),) = archives[0].videos()
            if time > video.duration + ROUNDING:
                raise UsageError(f"{path} ends at {video.duration:.3f} s, before {time:g} s")
        return to_rgb(_last_used.cursor(video).picture_at(time))
