"""What the review page knows of one video: when it was made, and what happened in it."""

import base64
import io
import json
import os
import shlex
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from typing import Any, NamedTuple
from urllib.parse import quote

import numpy as np
from PIL import Image

from recorder.errors import OutputError, RecorderError
from recorder.footage.activity import Interval, audible_intervals, merged, screen_events
from recorder.footage.effects import Effect, JoinedVideos
from recorder.footage.frames import to_rgb
from recorder.footage.gestures import Gesture, gestures, in_order
from recorder.footage.lookup import Cursor
from recorder.footage.selection import Span
from recorder.footage.text_file import Chunk
from recorder.footage.video import Video
from recorder.media.geometry import Size
from recorder.media.input import at_level
from recorder.media.levels import InputLevel
from recorder.outputs.series import parse_name, series_of
from recorder.results import FAILURE_MARK

_POSTER = Size(192, 108)
_SAME_SHADE = 40  # Encoding moves a colour by less than this.
_HALF_A_FRAME = 1 / 120
_BURST = 0.15  # The page's keys step over changes that are this close together as one.


class ReviewEntry(NamedTuple):
    """A video to show on the review page, or a test that has none."""

    path: str | None
    series: str | None = None
    title: str | None = None  # None is the file's name
    test: dict[str, Any] | None = None  # how the test went, as the pytest plugin describes it


def readable(name: str) -> str:
    return os.fsencode(name).decode(errors="replace")


def _poster(video: Video) -> str:
    marks = [mark for mark in video.marks if mark.label == FAILURE_MARK] or video.marks
    width, height = video.track.size.fitted_in(_POSTER).size
    frame = Cursor(video).picture_at(marks[-1].time if marks else video.duration / 2)
    small = frame.reformat(width, height, "rgb24", interpolation="AREA")
    Image.fromarray(small.to_ndarray()).save(jpeg := io.BytesIO(), "JPEG", quality=70)
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}"


def _rounded(rows: Sequence[Sequence[float]]) -> list[list[float]]:
    return [[round(value, 3) for value in row] for row in rows]


def _argument(path: str) -> str:
    return shlex.quote(f"./{path}" if path.startswith("-") else path)


def _moment(gesture: Gesture, effect: Effect | None) -> dict[str, Any]:
    has_data = gesture.data is not None
    fields = {
        "time": round(gesture.first.time, 3),
        "type": gesture.type,
        "name": gesture.name,
        "text": gesture.in_words(),
        "data": json.dumps(gesture.data, ensure_ascii=False, indent=2) if has_data else None,
        "position": gesture.position if gesture.button or gesture.scroll else None,
        "end": gesture.end_position,
    }
    for name, seconds in effect._asdict().items() if effect else ():
        fields[name] = seconds and round(seconds, 3)
    return {name: value for name, value in fields.items() if value is not None}


def _moments(video: Video, entry: ReviewEntry, input: InputLevel | None) -> list[dict[str, Any]]:
    shown = gestures(in_order([*video.marks, *at_level(video.inputs(), input)]))
    # Marks stand for actions only in an agent's run, which is neither a test nor a series.
    has_input = any(gesture.type != "mark" for gesture in shown)
    if not (has_input or (shown and not (entry.test or entry.series))):
        return [_moment(gesture, None) for gesture in shown]
    joined = JoinedVideos([video], input)
    return [
        _moment(gesture, effect.in_footage(joined))
        for gesture, effect in zip(shown, joined.effects(joined.gestures()), strict=True)
    ]


def _crashed_at(video: Video, changes: list[Interval]) -> float:
    """Returns the last time at which a crashed test's windows still show.

    They go with its process, and the screen is then blank, or as it was before the test.
    """
    cursor = Cursor(video)
    first, last = (to_rgb(cursor.picture_at(time)) for time in (0, video.duration))
    has_gone = np.ptp(last) < _SAME_SHADE or np.abs(first.astype(int) - last).max() < _SAME_SHADE
    return max(0.0, changes[-1].end - _HALF_A_FRAME) if changes and has_gone else video.duration


def _condition(video: Video) -> str | None:
    if video.is_cut_short:
        return "truncated"
    if video.is_unfinished:
        return "open" if video.is_being_written else "killed"
    return None


def _footage(video: Video, entry: ReviewEntry, input: InputLevel | None) -> dict[str, Any]:
    span = Span(video, 0.0, video.duration)
    changes = merged((Interval(time, time) for time in screen_events(span)), _BURST)
    has_crashed = entry.test and any(one["when"] == "crash" for one in entry.test["failures"])
    return {
        "crashedAt": _crashed_at(video, changes) if has_crashed else None,
        "codec": video.track.codec,
        "size": video.track.size,
        "duration": round(video.duration, 3),
        "origin": round(video.origin, 3),
        "condition": _condition(video),
        "stretches": _rounded(video.stretches),
        "changes": _rounded(changes),
        "audio": _rounded(merged(audible_intervals(span))),
        "moments": _moments(video, entry, input),
        "poster": None if entry.series else _poster(video),
    }


def describe(entry: ReviewEntry, folder: str, input: InputLevel | None) -> dict[str, Any]:
    """Returns the page's record of an entry. `folder` is the page's, with its links resolved.

    A video that cannot be read has the condition `unreadable`, and its `problem` says why.
    """
    found: dict[str, Any] = {"title": readable(entry.title or ""), "test": entry.test}
    if entry.path:
        parent, name = os.path.split(entry.path)
        relative = os.path.relpath(os.path.join(os.path.realpath(parent), name), folder)
        source = _argument(relative)
        if entry.series and (segment := parse_name(name)):
            source = _argument(os.path.dirname(relative) or ".")
            source += f" --name={shlex.quote(series_of(entry.series))}"
            found |= {"series": readable(series_of(entry.series)), "stamp": segment.stamp}
        found["title"] = readable(entry.title or name)
        found |= {"url": quote(os.fsencode(relative)), "source": readable(source)}
        try:
            with closing(Video(entry.path)) as video:
                found |= _footage(video, entry, input)
        except RecorderError as problem:
            # The page is shared, so it names no folder of this machine.
            cause = readable(str(problem).replace(entry.path, name))
            found |= {"condition": "unreadable", "problem": cause}
    return {name: value for name, value in found.items() if value}


def lines_of(chunks: Iterable[Chunk]) -> list[Any]:
    """Returns each line's text, its start and its end, and its box at the start."""
    rows = []
    with suppress(OutputError):  # The page says so when playback reaches the damage.
        for chunk in chunks:
            for line in map(chunk.line, range(len(chunk.lines))):
                start, end = line.times()
                rows.append([line.text, round(start, 3), round(end, 3), *line.box_at(start)])
    return sorted(rows, key=lambda row: row[1])
