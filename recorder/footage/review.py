"""Writes the page that plays recordings, with where things happened in them."""

import base64
import html
import io
import json
import os
import shlex
import string
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any, NamedTuple
from urllib.parse import quote

from PIL import Image

from recorder.config import paths
from recorder.config.destinations import Destination
from recorder.errors import RecorderError, UsageError
from recorder.footage.activity import Interval, audible_intervals, merged, screen_events
from recorder.footage.archive import check_destination, list_folder
from recorder.footage.gestures import Gesture, gestures, in_order
from recorder.footage.lookup import Cursor
from recorder.footage.selection import Span
from recorder.footage.video import Video
from recorder.media.geometry import Size
from recorder.media.input import at_level
from recorder.media.levels import InputLevel
from recorder.outputs.series import series_of
from recorder.outputs.storage import write_whole
from recorder.results import FAILURE_MARK

_POSTER = Size(288, 162)
_BURST = 0.15  # The page's keys step over changes that are this close together as one.
_MOST_DATA = 300


class ReviewEntry(NamedTuple):
    """A video to show on the review page."""

    path: str
    series: str | None = None
    title: str | None = None  # None is the file's name
    verdict: str | None = None  # of a test


class Page(NamedTuple):
    """A review page that has been written, and the reasons why videos are missing from it."""

    path: str
    problems: list[str]


def entries_of(source: str) -> list[ReviewEntry]:
    if not os.path.isdir(source):
        with closing(Video(source)) as video:  # A file that was named must be usable.
            if video.track.codec == "gif":
                raise UsageError(f"a browser cannot seek in {source}: `recorder clip` it to .mp4")
        return [ReviewEntry(source)]
    entries = [
        ReviewEntry(path, archive.name if archive.is_series else None)
        for archive in list_folder(source)
        for path in archive.paths
        if not path.lower().endswith(".gif")  # A browser cannot seek in one.
    ]
    if not entries:
        raise UsageError(f"{source} holds no recordings")
    return entries


def _readable(name: str) -> str:
    return os.fsencode(name).decode(errors="replace")


def _poster(video: Video, is_segment: bool) -> str:
    failures = [mark for mark in video.marks if mark.label == FAILURE_MARK]
    marks = failures or video.marks
    # A segment's first frame is its only one that is cheap to decode.
    time = 0.0 if is_segment else marks[-1].time if marks else video.duration / 2
    width, height = video.track.size.fitted_in(_POSTER).size
    frame = Cursor(video).picture_at(time).reformat(width, height, "rgb24", interpolation="AREA")
    Image.fromarray(frame.to_ndarray()).save(jpeg := io.BytesIO(), "JPEG", quality=70)
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}"


def _rounded(rows: Sequence[Sequence[float]]) -> list[list[float]]:
    return [[round(value, 3) for value in row] for row in rows]


def _relative(path: str, folder: str) -> str:
    parent, name = os.path.split(path)
    return os.path.relpath(os.path.join(os.path.realpath(parent), name), os.path.realpath(folder))


def _argument(path: str) -> str:
    return shlex.quote(f"./{path}" if path.startswith("-") else path)


def _describe(entry: ReviewEntry, folder: str, input: InputLevel | None) -> dict[str, Any]:
    relative = _relative(entry.path, folder)
    with closing(Video(entry.path)) as video:
        span = Span(video, 0.0, video.duration)
        changes = merged((Interval(time, time) for time in screen_events(span)), _BURST)
        events = in_order([*video.marks, *at_level(video.inputs(), input)])
        source = _argument(relative)
        if entry.series:
            source = _argument(os.path.dirname(relative) or ".")
            source += f" --name={shlex.quote(series_of(entry.series))}"
        return {
            "title": _readable(entry.title or os.path.basename(entry.path)),
            "url": f"./{quote(os.fsencode(relative))}",
            "source": _readable(source),
            "series": entry.series and _readable(series_of(entry.series)),
            "verdict": entry.verdict,
            "poster": _poster(video, bool(entry.series)),
            "size": video.track.size,
            "duration": round(video.duration, 3),
            "origin": round(video.origin, 3),
            "stretches": _rounded(video.stretches),
            "changes": _rounded(changes),
            "sounds": _rounded(merged(audible_intervals(span))),
            "moments": [_moment(gesture) for gesture in gestures(events)],
        }


def _moment(gesture: Gesture) -> dict[str, Any]:
    data = None if gesture.data is None else json.dumps(gesture.data, ensure_ascii=False)
    return {
        "time": round(gesture.first.time, 3),
        "type": gesture.type,
        "text": gesture.in_words(),
        "data": data and data[:_MOST_DATA],
    }


def write_page(
    entries: Sequence[ReviewEntry],
    destination: Destination,
    title: str,
    input: InputLevel | None = InputLevel.SHORTCUTS,
    progress: Callable[[str, float], None] = lambda *_: None,
) -> Page:
    """Writes the review page. An unreadable video is left out, and named in `problems`."""
    check_destination(destination, [entry.path for entry in entries])
    folder, videos, problems = os.path.dirname(destination.path), [], []
    pool = ThreadPoolExecutor(min(8, len(os.sched_getaffinity(0))))
    try:
        futures = [pool.submit(_describe, one, folder, input) for one in entries]
        for done, future in enumerate(futures):
            progress("looking", done / len(entries))
            try:
                videos.append(future.result())
            except RecorderError as problem:
                problems.append(str(problem))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    if not videos:
        raise UsageError(f"none of the recordings can be used: {problems[0]}")
    links = (f'<li><a href="{one["url"]}">{html.escape(one["title"])}</a></li>' for one in videos)
    page = string.Template(paths.packaged("review.html")).substitute(
        title=html.escape(_readable(title)),
        style=paths.packaged("review.css"),
        script=paths.packaged("review.js"),
        links="".join(links),
        # With no "<" in it, no label can end the element that holds it.
        data=json.dumps(videos, separators=(",", ":")).replace("<", "\\u003c"),
    )
    return Page(write_whole(destination, page.encode()), problems)
