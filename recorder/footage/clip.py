"""Makes a new file of a stretch of footage, or a picture of one moment."""

import itertools
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

import numpy as np

from recorder.config import moments
from recorder.config.formats import STILL_FORMATS
from recorder.config.spec import ClipSpec
from recorder.encode.still import encode_still
from recorder.errors import UsageError
from recorder.footage.activity import without_idle
from recorder.footage.archive import Archive, open_archives
from recorder.footage.fit import Progress, fitted
from recorder.footage.lookup import Cursor, exact_time
from recorder.footage.notes import annotations
from recorder.footage.painter import Painter
from recorder.footage.render import Renderer, captions_for
from recorder.footage.selection import Locator, NotCovered, Span, choose, jumps
from recorder.footage.shots import ROUNDING
from recorder.footage.video import Video
from recorder.media.geometry import sized
from recorder.outputs.storage import NewFile, write_whole
from recorder.results import Clip, Gap

_WRITING_LAG = 2.0  # A frame is on disk at most this long after it was on screen.
_CAPTION_REACH = 5.0


@contextmanager
def _archive(spec: ClipSpec, moment: moments.Moment | None) -> Iterator[Archive]:
    with ExitStack() as parts:
        archives = open_archives(spec.source, spec.series, spec.root)
        for archive in archives:
            parts.callback(archive.close)
        yield choose(archives, spec.source, moment)


def _parsed(spec: ClipSpec, text: str | None) -> moments.Moment | None:
    try:
        return None if text is None else moments.parse(text, os.path.isdir(spec.source))
    except ValueError as error:
        raise UsageError(f"{text!r}: {error}") from None


def _wait_for_the_disk(spec: ClipSpec, first: moments.Moment | None, last: moments.Moment) -> None:
    """A moment that has only just passed may not be in the file yet."""
    give_up = time.monotonic() + _WRITING_LAG
    while time.monotonic() < give_up:
        try:
            with _archive(spec, first or last) as archive:
                newest = next(archive.backwards(), None)
                if not newest or not newest[1].is_being_written:
                    return
                locator = Locator(archive, spec.source)
                place = locator.place(last, locator.place(first) if first else None, is_end=True)
                if place < (newest[0], newest[1].duration):
                    return
        except NotCovered as refusal:
            if refusal.wall is None or abs(time.time() - refusal.wall) > _WRITING_LAG:
                return
        time.sleep(0.1)


def _check_destination(spec: ClipSpec, archive: Archive) -> None:
    path = spec.destination.path
    if os.path.exists(path):
        name = os.path.basename(os.path.realpath(path))
        alike = [one for one in archive.paths if one == spec.source or one.endswith(name)]
        if any(os.path.exists(one) and os.path.samefile(one, path) for one in alike):
            raise UsageError(f"{path} is the source, which is never changed: choose another name")
    NewFile(spec.destination).close()  # It is refused now, and not after the work.


def _unreadable(archive: Archive, spans: list[Span]) -> list[str]:
    """The files in the stretch that could not be used, and those that it runs up against."""
    paths, is_unreadable = archive.paths, archive.problems.__contains__
    first, last = (paths.index(span.video.path) for span in (spans[0], spans[-1]))
    before = paths[:first][::-1] if spans[0].start <= 0 else []
    after = paths[last + 1 :] if spans[-1].end >= spans[-1].video.duration else []
    return [
        *itertools.takewhile(is_unreadable, before),
        *filter(is_unreadable, paths[first:last]),
        *itertools.takewhile(is_unreadable, after),
    ]


def _notes(spec: ClipSpec, archive: Archive, spans: list[Span]) -> list[str]:
    videos = list(dict.fromkeys(span.video for span in spans))
    notes = [f"left out: {archive.problems[path]}" for path in _unreadable(archive, spans)]
    notes += [
        f"{video.path} was cut short at {video.duration:.3f} s"
        for video in videos
        if video.is_cut_short
    ]
    for mask in spec.masks:
        if not any(mask.overlap(video.track.size.rect) for video in videos):
            raise UsageError(
                f"mask {mask} lies outside the picture, which is {videos[0].track.size}"
            )
    if spec.index and not all(video.clock for video in videos):
        raise UsageError(f"{spec.source} does not say when it was recorded, so it has no index")
    if spec.masks and any(one.type == "key" for video in videos for one in video.inputs()):
        notes.append("keys are left out, since they may have been typed under a mask")
    moment = _parsed(spec, spec.at or spec.start or spec.end)
    if isinstance(moment, moments.Instant | moments.OnClock):
        notes += [
            f"{video.path} does not list its pauses; if it had any, the times after them are wrong"
            for video in videos
            if video.may_hide_pauses
        ][:1]
    return notes


def _wall(span: Span, time: float) -> float | None:
    return round(span.video.clock.wall_at(time), 3) if span.video.clock else None


def _still(spec: ClipSpec, archive: Archive, moment: moments.Moment) -> Clip:
    number, time = Locator(archive, spec.source).place(moment, is_end=False, is_exact=True)
    video = archive.video(number)
    assert video
    if video.clock and isinstance(moment, moments.Instant | moments.OnClock):
        time = exact_time(video, time, video.clock.wall_at(time))
    span = Span(video, max(0.0, time - _CAPTION_REACH), time + 2 * ROUNDING)
    notes, size = _notes(spec, archive, [span]), sized(spec.size, video.track.size)
    captions = captions_for(annotations([span], size, spec), size) if spec.captions else None
    painter = Painter(size, "bgra", spec.masks, captions)
    bgrx, _ = painter.paint(Cursor(video).shot_at(time), span.end - span.start)
    content = encode_still(bgrx.view(np.uint32)[..., 0], spec.format)
    wall = _wall(span, time)
    path = write_whole(spec.destination, content)
    return Clip(path, 0.0, 1, len(content), *size, wall, wall, [], notes)


def _video(
    spec: ClipSpec,
    archive: Archive,
    start: moments.Moment | None,
    end: moments.Moment | None,
    progress: Progress,
) -> Clip:
    locator = Locator(archive, spec.source)
    spans = locator.spans(start, end)
    notes = _notes(spec, archive, spans)
    gaps = [
        Gap(round(jump.wall_before, 3), round(jump.wall_after, 3))
        for jump in jumps(spans)
        if abs(jump.wall_after - jump.wall_before) > ROUNDING
    ]
    gaps = sorted(gaps + [Gap(*gap) for gap in locator.edge_gaps], key=lambda gap: gap.start)
    first, last = _wall(spans[0], spans[0].start), _wall(spans[-1], spans[-1].end - ROUNDING / 4)
    if spec.skip_idle:
        spans = without_idle(spans, spec.skip_idle, lambda done: progress("looking", done))
    renderer = Renderer(spec, spans)
    if spec.fit:
        made = fitted(renderer, spec.fit, progress)
    else:
        made = renderer.render(None, lambda done: progress("writing", done))
    with closing(made.file):
        path = made.file.publish()
    duration = round(made.duration, 3)
    return Clip(path, duration, made.frames, made.file.bytes, *made.size, first, last, gaps, notes)


def make_clip(spec: ClipSpec, progress: Progress = lambda *_: None) -> Clip:
    start, end, at = (_parsed(spec, text) for text in (spec.start, spec.end, spec.at))
    if isinstance(last := at or end, moments.Instant | moments.OnClock):
        _wait_for_the_disk(spec, start, last)
    with _archive(spec, at or start or end) as archive:
        _check_destination(spec, archive)
        if spec.format in STILL_FORMATS.values():
            return _still(spec, archive, at or moments.Offset(0, from_end=True))
        return _video(spec, archive, start, end, progress)


def join(paths: list[str], spec: ClipSpec) -> None:
    """Writes those videos one after the other. The destination may be one of them."""
    with ExitStack() as parts:
        videos = [parts.enter_context(closing(Video(path))) for path in paths]
        renderer = Renderer(spec, [Span(video, 0.0, video.duration) for video in videos])
        parts.enter_context(closing(renderer.render(None, lambda _: None).file)).publish()
