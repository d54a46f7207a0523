"""Makes a new file of a stretch of footage, or a picture of one moment."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import TYPE_CHECKING

import numpy as np

from recorder.config import moments
from recorder.config.destinations import Destination, IfExists
from recorder.config.formats import STILL_FORMATS
from recorder.config.spec import ClipSpec
from recorder.encode.h264_levels import size_warning
from recorder.encode.still import encode_still
from recorder.errors import RecorderError
from recorder.footage.activity import without_idle
from recorder.footage.annotations import annotations
from recorder.footage.archive import Archive, check_destination, open_archives
from recorder.footage.clip_checks import check_masks_hold, check_stretch, notes_on
from recorder.footage.fit import Progress, fitted
from recorder.footage.frames import ROUNDING
from recorder.footage.lookup import Cursor, exact_time
from recorder.footage.painter import Painter
from recorder.footage.render import Renderer, captions_for
from recorder.footage.selection import Locator, NotCovered, Span, choose, jumps, parse_moment
from recorder.footage.text_search import TextSearch
from recorder.footage.video import Video
from recorder.media.geometry import sized
from recorder.outputs.storage import NewFile, remove_index, write_whole
from recorder.results import Clip, Gap
from recorder.system.clipboard import clipboard_command, copy_to_clipboard
from recorder.text.extra import model_file

if TYPE_CHECKING:
    from recorder.footage.redaction import Redaction

_WRITING_LAG = 2.0  # A frame is on disk at most this long after it was on screen.
_CAPTION_REACH = 5.0
# A clip may end while a secret is half typed. So this much footage around it is read too.
_REDACTION_CONTEXT = 10.0


@contextmanager
def _archive(
    spec: ClipSpec, moment: moments.Moment | None, search: TextSearch
) -> Iterator[Archive]:
    with ExitStack() as parts:
        archives = open_archives(spec.source, spec.series, spec.root)
        for archive in archives:
            parts.callback(archive.close)
            archive.pin()  # Retention may delete a segment meanwhile.
        yield choose(archives, spec.source, moment, search)


def _wait_for_the_disk(
    spec: ClipSpec, first: moments.Moment | None, last: moments.Moment, search: TextSearch
) -> None:
    """Waits until the moment `last`, which may only just have passed, is in the file."""
    give_up = time.monotonic() + _WRITING_LAG
    while time.monotonic() < give_up:
        try:
            with _archive(spec, first or last, search) as archive:
                newest = next(archive.backwards(), None)
                if not newest or not newest[1].is_being_written:
                    return
                _, place = Locator(archive, spec.source, search).ends(first, last)
                if place < (newest[0], newest[1].duration):
                    return
        except NotCovered as refusal:
            if refusal.wall is None or abs(time.time() - refusal.wall) > _WRITING_LAG:
                return
        time.sleep(0.1)


def _copy_of(video: Video, destination: Destination) -> str:
    with closing(NewFile(destination)) as file:
        video.copy_to(file.draft_path)
        file.sync()
        file.publish()
    if destination.if_exists == IfExists.REPLACE:
        remove_index(file.path)
    return file.path


def _wall(span: Span, time: float) -> float | None:
    return round(span.video.clock.wall_at(time), 3) if span.video.clock else None


@contextmanager
def _redaction(spec: ClipSpec, progress: Progress) -> Iterator["Redaction | None"]:
    """Also keeps the secrets out of errors, which may quote a mark."""
    if not spec.redact:
        yield None
        return
    model_file(spec.text_model)
    from recorder.footage.redaction import Redaction

    redaction = Redaction(spec.redact, spec.text_model, progress)
    try:
        yield redaction
    except RecorderError as error:
        error.args = tuple(redaction.cleaned(error.args))
        raise


def _still(
    spec: ClipSpec,
    archive: Archive,
    moment: moments.Moment,
    search: TextSearch,
    redaction: "Redaction | None",
) -> Clip:
    locator = Locator(archive, spec.source, search)
    place = locator.place(moment, is_exact=True)
    video, time = archive.video_at(place), place.time
    if video.clock and isinstance(moment, moments.Instant | moments.OnClock):
        time = exact_time(video, time, video.clock.wall_at(time))
    span = Span(video, max(0.0, time - _CAPTION_REACH), time + 2 * ROUNDING)
    check_stretch(spec, [span])
    notes = notes_on(spec, archive, [span], moment)
    size = sized(spec.size, spec.region.size if spec.region else video.track.size)
    if redaction:
        redaction.read(locator.around([span], _REDACTION_CONTEXT))
    events = annotations([span], size, spec, redaction) if spec.captions else []
    painter = Painter(size, "bgra", spec, captions_for(events, size) if events else None)
    frame, covered = Cursor(video).frame_at(time), []
    if redaction:
        (frame,) = redaction.with_covers(video, [frame])
    bgrx, _ = painter.paint(frame, span.end - span.start)
    if redaction:
        redaction.check_picture(bgrx)
        covered = redaction.covered([Span(video, time, time)], spec.region)
        notes += redaction.notes()
    content = encode_still(bgrx.view(np.uint32)[..., 0], spec.format)
    wall = _wall(span, time)
    path = write_whole(spec.destination, content)
    return Clip(path, 0.0, 1, len(content), *size, wall, wall, [], notes, covered)


def _gaps(stretches: list[list[Span]], locators: list[Locator]) -> list[Gap]:
    """Returns where footage is missing. What lies between two stretches was not asked for."""
    gaps = [
        Gap(round(jump.wall_before, 3), round(jump.wall_after, 3))
        for spans in stretches
        for jump in jumps(spans)
        if abs(jump.wall_after - jump.wall_before) > ROUNDING
    ]
    gaps += [Gap(*gap) for locator in locators for gap in locator.edge_gaps]
    return sorted(gaps, key=lambda gap: gap.start)


def _video(
    spec: ClipSpec,
    archive: Archive,
    ends: list[tuple[moments.Moment | None, moments.Moment | None]],
    search: TextSearch,
    redaction: "Redaction | None",
    progress: Progress,
) -> Clip:
    locators = [Locator(archive, spec.source, search) for _ in ends]
    stretches = [locator.spans(*pair) for locator, pair in zip(locators, ends, strict=True)]
    spans = [span for stretch in stretches for span in stretch]
    check_stretch(spec, spans)
    check_masks_hold(spec, spans)
    notes: list[str] = []
    for stretch, (start, end) in zip(stretches, ends, strict=True):
        notes += [one for one in notes_on(spec, archive, stretch, start or end) if one not in notes]
    gaps = _gaps(stretches, locators)
    first, last = _wall(spans[0], spans[0].start), _wall(spans[-1], spans[-1].end - ROUNDING / 4)
    if redaction:
        for stretch in stretches:
            redaction.read(locators[0].around(stretch, _REDACTION_CONTEXT))
    if spec.skip_idle:
        longest = spec.skip_idle * spec.speed
        spans = without_idle(spans, longest, lambda done: progress("looking", done))
    renderer = Renderer(spec, spans, redaction)
    video = spans[0].video
    if spec.fit and video.bytes <= spec.fit and renderer.would_only_encode_again:
        note = f"{video.path} fits already, so it is copied as it is, with all its tracks and tags"
        facts = round(video.duration, 3), video.count_frames(), video.bytes, *video.track.size
        return Clip(_copy_of(video, spec.destination), *facts, first, last, gaps, [note])
    if spec.fit:
        made = fitted(renderer, spec.fit, progress)
    else:
        made = renderer.render(progress=lambda done: progress("writing", done))
    covered = []
    with closing(made.file):
        if redaction:
            redaction.check(made.file.draft_path)
            covered = redaction.covered(spans, spec.region, spec.speed)
            notes += redaction.notes()
        path = made.file.publish()
    if renderer.codec == "h264" and (warning := size_warning(made.size)):
        notes.append(warning)
    duration = round(made.duration, 3)
    return Clip(
        path, duration, made.frames, made.file.bytes, *made.size, first, last, gaps, notes, covered
    )


def make_clip(spec: ClipSpec, progress: Progress = lambda *_: None) -> Clip:
    at = parse_moment(spec.at, spec.source)
    search = TextSearch(spec.text_model, progress, spec.allowed_input)
    ends = [
        (parse_moment(start, spec.source), parse_moment(end, spec.source))
        for start, end in spec.stretches
    ]
    if spec.copy:
        clipboard_command()
    with ExitStack() as parts:
        redaction = parts.enter_context(_redaction(spec, progress))
        for start, end in ends:
            if isinstance(last := at or end, moments.Instant | moments.OnClock):
                _wait_for_the_disk(spec, start, last, search)
        archive = parts.enter_context(_archive(spec, at or ends[0][0] or ends[0][1], search))
        check_destination(spec.destination, archive.paths)
        if spec.format in STILL_FORMATS.values():
            made = _still(spec, archive, at or moments.Offset(0, from_end=True), search, redaction)
        else:
            made = _video(spec, archive, ends, search, redaction, progress)
    if spec.copy:
        copy_to_clipboard(made.output)
    return made


def join(parts: list[tuple[str, float]], spec: ClipSpec) -> None:
    """Writes videos, each from a time on, into one file, which may replace one of them."""
    with ExitStack() as opened:
        videos = [(opened.enter_context(closing(Video(path))), start) for path, start in parts]
        renderer = Renderer(spec, [Span(video, start, video.duration) for video, start in videos])
        opened.enter_context(closing(renderer.render().file)).publish()
