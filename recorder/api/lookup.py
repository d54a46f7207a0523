"""Finds the picture that was on screen at a given time."""

import json
import os
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import av
import numpy as np

from recorder.errors import OutputError, UsageError
from recorder.media import Bytes
from recorder.sinks.index import FORMAT, VERSION, index_path

_ROUNDING = 0.001  # Matroska counts in milliseconds
_LAST_FRAME_SECONDS = 0.1


def _rows(path: str) -> Iterator[dict[str, Any]]:
    try:
        with open(path, "rb") as file:
            # A crash may have cut the last line short.
            rows = (json.loads(line) for line in file if line.rstrip().endswith(b"}"))
            header: dict[str, Any] = next(rows, {})
            if header.get("format") != FORMAT:
                raise UsageError(f"{path} is not an index of a recording")
            if header["version"] > VERSION:
                raise UsageError(f"{path} has index version {header['version']}: upgrade recorderd")
            yield from rows
    except FileNotFoundError:
        raise UsageError(
            f"there is no {path}: a datetime needs a recording made with --index"
        ) from None
    except json.JSONDecodeError as error:
        raise UsageError(f"{path} is damaged: {error}") from None


def _time_in(video: str, wall: float) -> float | None:
    """None if the video does not show that moment."""
    found, paused, seen_until = None, False, 0.0
    for row in _rows(index_path(video)):
        if row["wall"] > wall:
            if row["type"] == "frame":
                return None if paused else found
        elif row["type"] == "frame":
            found, seen_until = row["time"], row["wall"] + _LAST_FRAME_SECONDS
        elif row["type"] in ("pause", "resume"):
            paused = row["type"] == "pause"
    return found if wall <= seen_until and not paused else None


def _locate(path: str, when: datetime) -> tuple[str, float]:
    videos = [path]
    if os.path.isdir(path):
        indexes = sorted(Path(path).glob("*.jsonl"), reverse=True)
        videos = [str(index.with_suffix("")) for index in indexes]
    for video in videos:
        if (time := _time_in(video, when.timestamp())) is not None:
            return video, time
    raise UsageError(f"{path} does not show {when}: that is before it, after it, or in a pause")


def _decode(video: str, time: float) -> Bytes:
    with open(video, "rb") as file, av.open(file, "r") as container:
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
    try:
        return _decode(video, time)
    except (OSError, av.FFmpegError) as error:
        raise OutputError(f"cannot read {video}: {error.strerror}") from None
