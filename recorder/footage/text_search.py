"""Reads the text of videos, unless that has been done before, and searches it."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import cached_property
from typing import TYPE_CHECKING

from recorder.errors import OutputError, RecorderError, UsageError
from recorder.footage.archive import MAX_SKEW, Archive
from recorder.footage.frames import ROUNDING, planes_of
from recorder.footage.lookup import Cursor
from recorder.footage.text_file import Chunk, TextFile, fingerprint_of
from recorder.footage.video import Video
from recorder.media.levels import InputLevel, check_drawn
from recorder.media.wall_clock import Anchor, WallClock
from recorder.results import Match
from recorder.text.extra import model_file
from recorder.text.matching import Hit, Query

if TYPE_CHECKING:
    from recorder.text.reader import TextReader

# A chunk is written after this much work, and holds at most about this many places of lines.
_CHUNK_CPU_SECONDS, _CHUNK_MOVES = 10.0, 20_000
_FLICKER = 0.3  # A text that is back this soon was only hidden, as by a passing pointer.


def _continues(hit: Hit, later: Hit) -> bool:
    is_same_place = hit.last_box.grown(hit.box.height // 4).overlap(later.box)
    return later.start <= hit.end + _FLICKER and bool(is_same_place or hit.box.overlap(later.box))


def _merged(hits: Iterable[Hit]) -> list[Hit]:
    """Joins the hits that are one stay. A line is read anew whenever any part of it changes."""
    merged: list[Hit] = []
    recent: list[int] = []
    for hit in sorted(hits):
        recent = [number for number in recent if hit.start <= merged[number].end + _FLICKER]
        number = next((number for number in recent if _continues(merged[number], hit)), None)
        if number is None:
            recent.append(len(merged))
            merged.append(hit)
        elif hit.end > merged[number].end:
            merged[number] = merged[number]._replace(end=hit.end, last_box=hit.last_box)
    return merged


class TextSearch:
    """Gives the text of videos. It loads the model only if it meets one that has not been read."""

    def __init__(
        self,
        model: str | None = None,
        progress: Callable[[str, float], None] = lambda *_: None,
        allowed_input: InputLevel | None = InputLevel.KEYS,
    ) -> None:
        self._model_folder, self._progress, self._allowed_input = model, progress, allowed_input

    @cached_property
    def _model_name(self) -> str:
        file = model_file(self._model_folder)
        return f"{file.name}:{file.stat().st_size}"

    @cached_property
    def reader(self) -> "TextReader":
        from recorder.text.model import Model
        from recorder.text.reader import TextReader

        return TextReader(Model(self._model_folder))

    def query(self, text: str) -> Query:
        query = Query(text)
        if not query.phrase.isascii():
            self.reader.model.check_can_read(query.phrase)
        return query

    def chunks(self, path: str, done: int = 0, total: int = 1) -> Iterator[Chunk]:
        """Yields all of a video's text in order: first what is stored, and then what is not yet.

        For the progress, `done` of a `total` of videos have been read before it.
        """

        def progress(share: float) -> None:
            self._progress("reading", (done + share) / total)

        name, fingerprint, file = self._model_name, fingerprint_of(path), TextFile(path)
        last = None
        for chunk in file.chunks():
            is_same = chunk.fingerprint == fingerprint or _has_only_grown(path, chunk)
            if chunk.model != name or not is_same or (last and chunk.until <= last.until):
                break
            yield (last := chunk)
        if last and last.fingerprint == fingerprint and last.until >= last.duration:
            return
        with closing(Video(path)) as video:
            anchors = [Anchor(one.start, one.wall_start) for one in video.stretches]
            growing = video.tags.start if video.is_unfinished else None
            facts = video.duration, anchors, video.tags.drawn_input
            blank = Chunk(name, fingerprint, growing, 0, *facts, [], [])
            for chunk in self._read(video, blank, last, progress):
                file.add(chunk)
                yield chunk

    def _read(
        self, video: Video, blank: Chunk, last: Chunk | None, progress: Callable[[float], None]
    ) -> Iterator[Chunk]:
        from recorder.text.grey import GreyConverter

        def taken(until: float) -> Chunk:
            chunk = blank.with_lines([line for line in reader.take(until) if line.text])
            chunk.until = until
            return chunk

        reader, start = self.reader, last.until if last else 0.0
        reader.restart()
        grey = GreyConverter().convert
        if last:
            picture = grey(planes_of(Cursor(video).picture_at(start - 2 * ROUNDING)))
            lines = map(last.line, range(len(last.lines)))
            reader.recall(picture, [line for line in lines if line.times()[1] >= start])
            reader.update(picture, start)
        written_at = time.process_time()
        for frame in video.frames(start):
            if frame.time < start - ROUNDING or frame.is_repeat:
                continue
            is_due = time.process_time() - written_at > _CHUNK_CPU_SECONDS
            if (is_due or reader.moves > _CHUNK_MOVES) and frame.time > start:
                yield taken(start := round(frame.time, 6))
                written_at = time.process_time()
            reader.update(grey(planes_of(frame.picture())), round(frame.time, 6))
            progress(frame.time / video.duration)
        yield taken(max(video.duration, start + ROUNDING))

    def matches(
        self, query: Query, archive: Archive, numbers: range | None = None
    ) -> Iterator[tuple[int, list[Match]]]:
        """Yields each video's number with the matches that begin in it.

        A match that goes on in the next segment grows longer when that one is searched. A video
        that cannot be read is noted in the archive's `problems`.
        """
        numbers = range(len(archive.paths)) if numbers is None else numbers
        at_the_end: list[tuple[Hit, Match]] = []
        for done, number in enumerate(numbers):
            hits, chunk = self._hits(query, archive, archive.paths[number], done, len(numbers))
            clock = WallClock(chunk.anchors, chunk.duration) if chunk and chunk.anchors else None
            before, at_the_end, found = at_the_end, [], []
            for hit in hits:
                wall = clock.wall_at(hit.start) if clock else None
                duration = round(hit.end - hit.start, 6)
                if match := _continued(before, hit, wall):
                    match.duration = round(match.duration + duration, 6)
                else:
                    path, wall = archive.paths[number], wall and round(wall, 3)
                    found.append(
                        match := Match(path, hit.start, duration, wall, hit.box[:], hit.text)
                    )
                if chunk and clock and archive.is_series and hit.end >= chunk.duration - ROUNDING:
                    at_the_end.append((hit._replace(end=clock.wall_at(hit.end)), match))
            yield number, found

    def _hits(
        self, query: Query, archive: Archive, path: str, done: int, total: int
    ) -> tuple[list[Hit], Chunk | None]:
        hits, chunk = list[Hit](), None
        try:
            archive.check_inside_root(path)
        except RecorderError as problem:
            archive.problems[path] = problem
            return [], None
        try:
            for chunk in self.chunks(path, done, total):
                check_drawn(chunk.drawn_input, self._allowed_input, path)
                hits += _merged(query.hits(chunk.texts, chunk.line))
        except OutputError as problem:
            if os.path.exists(path):  # Otherwise retention has deleted it meanwhile.
                archive.problems[path] = problem
        return _merged(hits), chunk


def _continued(before: list[tuple[Hit, Match]], hit: Hit, wall: float | None) -> Match | None:
    """Returns the last segment's match that goes on as `hit`. Those hits end at Unix times."""
    for number, (earlier, _) in enumerate(before):
        is_gapless = wall is not None and not hit.start and abs(wall - earlier.end) <= MAX_SKEW
        if is_gapless and earlier.last_box.overlap(hit.box):
            return before.pop(number)[1]
    return None


def _has_only_grown(path: str, chunk: Chunk) -> bool:
    if not chunk.growing:
        return False
    try:
        with closing(Video(path)) as video:
            return video.tags.start == chunk.growing and chunk.until <= video.duration + ROUNDING
    except (OutputError, UsageError):
        return False
