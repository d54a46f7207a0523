"""Finds the picture that was on screen at a given time."""

import contextlib
import json
import math
import os
import re
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import av
import numpy as np

from recorder.config.paths import index_path
from recorder.errors import OutputError, UsageError
from recorder.media.frame import Bytes
from recorder.media.packet import INDEX_FORMAT, INDEX_VERSION

_ROUNDING = 0.001  # Matroska counts in milliseconds
_SLACK = 0.05  # between a grab and the stamps around it


def _rows(path: str) -> Iterator[dict[str, Any]]:
    try:
        with open(path, "rb") as file:
            # A crash may have cut the last line short.
            rows = (json.loads(line) for line in file if line.rstrip().endswith(b"}"))
            header: dict[str, Any] = next(rows, {})
            if header.get("format") != INDEX_FORMAT:
                raise UsageError(f"{path} is not an index of a recording")
            if header["version"] > INDEX_VERSION:
                raise UsageError(f"{path} has index version {header['version']}: upgrade recorderd")
            yield from rows
    except FileNotFoundError:
        raise UsageError(
            f"there is no {path}: a datetime needs a recording made with --index"
        ) from None
    except json.JSONDecodeError as error:
        raise UsageError(f"{path} is damaged: {error}") from None


def _time_in(video: str, wall: float) -> float | None:
    """Returns the time in the file, or None if the video does not show that moment."""
    last, paused = None, False
    for row in _rows(index_path(video)):
        if row["wall"] > wall:
            if row["type"] == "frame":
                return None if paused or not last else float(last["time"])
        elif row["type"] == "frame":
            last = row
        elif row["type"] in ("pause", "resume"):
            paused = row["type"] == "pause"
    if paused or not last:
        return None
    with _opened(video) as container:
        end = max((container.duration or 0) / av.time_base, last["time"])
    return float(last["time"]) if wall - last["wall"] <= end - last["time"] + _SLACK else None


def _segments_at(folder: str, wall: float) -> list[str]:
    """Returns the last segment of each series that had begun by then."""
    found: dict[str, str] = {}
    for index in sorted(Path(folder).glob("*.jsonl"), reverse=True):
        series = re.sub(r"-[-\d]{10}_[-\d]{8}Z.*", "", index.name)
        if series not in found and next(_rows(str(index)), {"wall": math.inf})["wall"] <= wall:
            found[series] = str(index.with_suffix(""))
    return list(found.values())


def _locate(path: str, when: datetime) -> tuple[str, float]:
    wall = when.timestamp()
    videos = _segments_at(path, wall) if os.path.isdir(path) else [path]
    found = {video: time for video in videos if (time := _time_in(video, wall)) is not None}
    if len(found) > 1:
        raise UsageError(f"several videos show {when}; give one: {', '.join(sorted(found))}")
    if not found:
        raise UsageError(f"{path} does not show {when}: that is before it, after it, or in a pause")
    return found.popitem()


@contextlib.contextmanager
def _opened(video: str) -> Iterator[av.container.InputContainer]:
    try:
        with open(video, "rb") as file, av.open(file, "r") as container:
            yield container
    except (OSError, av.FFmpegError) as error:
        raise OutputError(f"cannot read {video}: {error.strerror}") from None


def _decode(video: str, time: float) -> Bytes:
    with _opened(video) as container:
        stream, shown = container.streams.video[0], None
        container.seek(int((time + _ROUNDING) / (stream.time_base or 1)), stream=stream)
        for frame in container.decode(stream):
            if shown is not None and frame.time > time + _ROUNDING:
                break
            shown = frame
        else:
            end = max((container.duration or 0) / av.time_base, shown.time if shown else 0)
            if shown is None or time > end + _ROUNDING:
                raise UsageError(f"{video} ends at {end:.3f} s, before {time:g} s")
    assert shown is not None
    exact = "BILINEAR", "ACCURATE_RND", "FULL_CHR_H_INT"
    flags = sum(av.video.reformatter.Interpolation[name] for name in exact)
    return np.array(shown.reformat(format="rgb24", interpolation=flags).to_ndarray(), np.uint8)


def frame_at(path: str | os.PathLike[str], when: float | timedelta | datetime) -> Bytes:
    """The picture at `when`, as (height, width, 3) RGB.

    `when` is a time in the file, or a datetime (local time if it is naive). For a datetime, the
    recording must have been made with `index`, and `path` may be a folder of segments.
    """
    video = os.fspath(path)
    if isinstance(when, datetime):
        video, time = _locate(video, when)
    else:
        time = when.total_seconds() if isinstance(when, timedelta) else float(when)
    if not 0 <= time < 1e9:
        raise UsageError(f"when {when!r}: expected seconds from the start, or a datetime")
    return _decode(video, time)
