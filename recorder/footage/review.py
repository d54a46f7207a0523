"""Writes the page that plays recordings, with where things happened in them."""

import html
import json
import os
import re
import string
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any, NamedTuple

from recorder.config import paths
from recorder.config.destinations import Destination
from recorder.errors import UsageError
from recorder.footage.archive import check_destination, list_folder, with_padded_numbers
from recorder.footage.review_data import ReviewEntry, describe, lines_of, readable
from recorder.footage.text_search import TextSearch
from recorder.footage.video import Video
from recorder.media.levels import InputLevel
from recorder.outputs.storage import write_whole

# The page's modules, each after those that it imports.
_SCRIPTS = (
    *("dom", "time", "footage", "player", "stills", "selection", "strip", "timeline"),
    *("moments", "search", "report", "library", "links", "controls", "main"),
)
_IMPORT_OR_EXPORT = re.compile(r"^import .*?;\n|^export ", re.MULTILINE | re.DOTALL)


class Page(NamedTuple):
    """A review page that has been written, and the reasons why videos on it cannot be played."""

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
        for path in (
            archive.paths if archive.is_series else sorted(archive.paths, key=with_padded_numbers)
        )
        if not path.lower().endswith(".gif")  # A browser cannot seek in one.
    ]
    if not entries:
        raise UsageError(f"{source} holds no recordings")
    return entries


def _script() -> str:
    """Joins the modules into one script, since a page from a file cannot load modules."""
    modules = (paths.packaged(f"review/{name}.js") for name in _SCRIPTS)
    return _IMPORT_OR_EXPORT.sub("", "\n".join(modules))


def write_page(
    entries: Sequence[ReviewEntry],
    destination: Destination,
    title: str,
    input: InputLevel | None = InputLevel.SHORTCUTS,
    progress: Callable[[str, float], None] = lambda *_: None,
    totals: Mapping[str, int] | None = None,
    search: TextSearch | None = None,
) -> Page:
    """Writes the review page. For a test run, `totals` counts all of its tests by outcome.

    With a `search`, the page gets the text that was on the screen.
    """
    check_destination(destination, [entry.path for entry in entries if entry.path])
    folder = os.path.realpath(os.path.dirname(destination.path))
    videos: list[dict[str, Any]] = []
    pool = ThreadPoolExecutor(min(8, len(os.sched_getaffinity(0))))
    try:
        for video in pool.map(lambda entry: describe(entry, folder, input), entries):
            progress("looking", len(videos) / len(entries))
            videos.append(video)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    for done, (entry, video) in enumerate(zip(entries, videos, strict=True)):
        if search and entry.path and "problem" not in video:
            video["lines"] = lines_of(search.chunks(entry.path, done, len(entries)))
    problems = [video["problem"] for video in videos if "problem" in video]
    if len(problems) == len(videos) and not totals:
        raise UsageError(f"none of the recordings can be used: {problems[0]}")
    links = (
        f'<li><a href="./{one["url"]}">{html.escape(one["title"])}</a></li>'
        for one in videos
        if "url" in one
    )
    data = json.dumps({"videos": videos, "totals": totals}, separators=(",", ":"))
    page = string.Template(paths.packaged("review/page.html")).substitute(
        title=html.escape(readable(title)),
        style=paths.packaged("review/style.css"),
        script=_script(),
        links="".join(links),
        data=data.replace("<", "\\u003c"),  # With no "<", no label can end the element around it.
    )
    return Page(write_whole(destination, page.encode()), problems)
