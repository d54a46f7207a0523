"""Finds the picture that was on screen at a given time."""

import contextlib
import os
import re
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

import av
import numpy as np
from av.container import InputContainer

from recorder.config.formats import FORMATS
from recorder.config.paths import index_path
from recorder.errors import OutputError, RecorderError, UsageError
from recorder.footage.index import Row, first_frame, read_rows
from recorder.media.frame import Bytes
from recorder.media.packet import START_TAG

_ROUNDING = 0.001  # Matroska counts in milliseconds.
_SLACK = 0.05  # between a grab and the stamps around it
_CLOCK_SLACK = 1.0  # If the wall clock runs this far ahead of the file, the machine was asleep.


@contextlib.contextmanager
def _opened(video: str) -> Iterator[InputContainer]:
    if os.path.exists(video) and not os.path.isfile(video):
        raise UsageError(f"{video} is not a video file; a folder needs a datetime")
    try:
        with open(video, "rb") as file, av.open(file, "r", metadata_errors="replace") as container:
            if not container.streams.video:
                raise OutputError(f"{video} holds no video")
            yield container
    except RecorderError:
        raise
    except (OSError, av.FFmpegError) as error:
        raise OutputError(f"cannot read {video}: {error.strerror}") from None


class _Decoded(NamedTuple):
    frame: av.VideoFrame
    end: float | None  # where the video ends, if this is its last frame


def _decode(container: InputContainer, video: str, time: float) -> _Decoded:
    """Returns the frame that shows at that time, or the last one."""
    stream, shown = container.streams.video[0], None
    container.seek(int((time + _ROUNDING) / (stream.time_base or 1)), stream=stream)
    for frame in container.decode(stream):
        if shown is not None and frame.time > time + _ROUNDING:
            return _Decoded(shown, None)
        shown = frame
    if shown is None:
        raise UsageError(f"{video} ends before {time:g} s")
    return _Decoded(shown, max((container.duration or 0) / av.time_base, shown.time))


def _at_time(video: str, time: float) -> av.VideoFrame:
    with _opened(video) as container:
        frame, end = _decode(container, video, time)
    if end is not None and time > end + _ROUNDING:
        raise UsageError(f"{video} ends at {end:.3f} s, before {time:g} s")
    return frame


def _rows_around(video: str, wall: float) -> tuple[Row, Row | None] | None:
    """The frames before and after that moment. None if it is before the first, or in a pause."""
    last, after, paused, damaged = None, None, False, False
    for row in read_rows(video):
        if row is None:
            damaged = True
        elif row.wall <= wall and row.type == "frame":
            last, damaged = row, False
        elif row.wall <= wall and row.type in ("pause", "resume"):
            paused = row.type == "pause"
            if last and not paused:  # The last frame goes on showing, from this moment on.
                last = Row("frame", last.time, row.wall - (row.time - last.time))
        elif row.type == "frame":
            after = row
            break
    if damaged:
        raise UsageError(f"{index_path(video)} is damaged around that moment")
    return (last, after) if last and not paused else None


def _outdated(video: str) -> UsageError:
    return UsageError(f"{index_path(video)} is the index of another video than {video}")


def _at_moment(video: str, wall: float) -> av.VideoFrame | None:
    """Returns None if the video does not show that moment."""
    with _opened(video) as container:
        first = first_frame(video)
        tags = {key.lower(): value for key, value in container.metadata.items()}
        if first.start != tags.get(START_TAG):
            raise _outdated(video)
        if not (rows := _rows_around(video, wall)):
            return None
        last, after = rows
        time = last.time + wall - last.wall
        if after and time > after.time + _CLOCK_SLACK:
            return None
        frame, end = _decode(container, video, last.time)
        if end is not None and last.time > end + _ROUNDING:
            raise UsageError(f"{video} was cut short at {end:.3f} s, before that moment")
        # A GIF stores no frame that repeats the one before.
        if abs(frame.time - last.time) > _ROUNDING and container.format.name != "gif":
            raise _outdated(video)
        if after:
            return frame
        later, end = _decode(container, video, time)
    if end is not None and time > end + _SLACK:
        return None
    if later.time > frame.time:
        raise UsageError(f"{index_path(video)} ends before that moment")
    return frame


def _in_folder(folder: str, when: datetime) -> av.VideoFrame | None:
    """A file that cannot be used hides no other. It is named only if none shows the moment."""
    wall, starts, problems = when.timestamp(), {}, []
    for name in sorted(os.listdir(folder), reverse=True):
        video = os.path.join(folder, name)
        if name.rpartition(".")[2].lower() in FORMATS:
            try:
                starts[video] = first_frame(video).wall
            except RecorderError as problem:
                problems.append(problem)
    found, settled = {}, set()
    for video in sorted(starts, key=starts.__getitem__, reverse=True):
        # Of each series, only the last usable file that had begun by then can show the moment.
        series = re.sub(r"-[-\d]{10}_[-\d]{8}Z\.\w+$", "", video)
        if starts[video] <= wall and series not in settled:
            try:
                if frame := _at_moment(video, wall):
                    found[video] = frame
                settled.add(series)
            except RecorderError as problem:
                problems.insert(0, problem)
    if len(found) > 1:
        raise UsageError(f"several videos show {when}; give one: {', '.join(sorted(found))}")
    if not found and problems:
        more = f" (and {len(problems) - 1} more cannot be used)" if problems[1:] else ""
        raise UsageError(f"no usable file in {folder} shows {when}: {problems[0]}{more}")
    if not starts:
        raise UsageError(f"{folder} holds no recordings")
    return next(iter(found.values()), None)


def frame_at(path: str | os.PathLike[str], when: float | timedelta | datetime) -> Bytes:
    """The picture at `when`, as (height, width, 3) RGB.

    `when` is a time in the file, or a datetime (local time if it is naive). For a datetime, the
    recording must have been made with `index`, and `path` may be a folder of segments.
    """
    path = os.fspath(path)
    if isinstance(when, datetime):
        frame = (
            _in_folder(path, when) if os.path.isdir(path) else _at_moment(path, when.timestamp())
        )
        if frame is None:
            raise UsageError(
                f"{path} does not show {when}: that is before it, after it, or in a pause"
            )
    else:
        time = when.total_seconds() if isinstance(when, timedelta) else float(when)
        if not 0 <= time < 1e9:
            raise UsageError(f"when {when!r}: expected seconds from the start, or a datetime")
        frame = _at_time(path, time)
    exact = "BILINEAR", "ACCURATE_RND", "FULL_CHR_H_INT"
    flags = sum(av.video.reformatter.Interpolation[name] for name in exact)
    return np.array(frame.reformat(format="rgb24", interpolation=flags).to_ndarray(), np.uint8)
