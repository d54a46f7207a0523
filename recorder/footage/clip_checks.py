"""Refuses a clip that cannot be made as asked, and collects the notes for one that can."""

import itertools
from collections.abc import Iterator

from recorder.config.moments import Instant, Moment, OnClock
from recorder.config.spec import ClipSpec
from recorder.errors import UsageError
from recorder.footage.archive import Archive, index_problems
from recorder.footage.selection import Span, resizes
from recorder.footage.video import Video
from recorder.media.levels import InputLevel, check_drawn
from recorder.media.packet import KEY_TYPES


def _videos_of(spans: list[Span]) -> list[Video]:
    return list(dict.fromkeys(span.video for span in spans))


def check_stretch(spec: ClipSpec, spans: list[Span]) -> None:
    videos = _videos_of(spans)
    for video in videos:
        check_drawn(video.tags.drawn_input, spec.allowed_input, video.path)
    for mask in spec.masks:
        if not any(mask.overlap(video.track.size.rect) for video in videos):
            raise UsageError(
                f"mask {mask} lies outside the picture, which is {videos[0].track.size}"
            )
    for video in videos:
        if spec.region and not video.track.size.rect.contains(spec.region):
            raise UsageError(
                f"region {spec.region} reaches outside the picture, which is {video.track.size}"
            )
    if spec.index and not all(video.clock for video in videos):
        raise UsageError(f"{spec.source} does not say when it was recorded, so it has no index")


def check_masks_hold(spec: ClipSpec, spans: list[Span]) -> None:
    """Refuses masks or a crop across a change of resolution, since that moves the windows."""
    if (spec.masks or spec.region) and (time := next(resizes(spans), None)) is not None:
        raise UsageError(
            f"the screen or window changes its size {time:.3f} s into the stretch, which moves "
            "what a mask or a region covers. Make one clip of the part before, and one of the rest"
        )


def _unreadable(archive: Archive, spans: list[Span]) -> list[str]:
    """Returns the unusable files that lie in the stretch, or directly before or after it."""
    paths, is_unreadable = archive.paths, archive.problems.__contains__
    first, last = (paths.index(span.video.path) for span in (spans[0], spans[-1]))
    before = paths[:first][::-1] if spans[0].start <= 0 else []
    after = paths[last + 1 :] if spans[-1].end >= spans[-1].video.duration else []
    return [
        *itertools.takewhile(is_unreadable, before),
        *filter(is_unreadable, paths[first:last]),
        *itertools.takewhile(is_unreadable, after),
    ]


def _file_notes(spec: ClipSpec, archive: Archive, spans: list[Span]) -> Iterator[str]:
    videos = _videos_of(spans)
    yield from (f"left out: {archive.problems[path]}" for path in _unreadable(archive, spans))
    yield from (f"{problem}, so it is not used" for problem in index_problems(videos))
    for video in videos:
        if video.is_cut_short:
            yield f"{video.path} was cut short at {video.duration:.3f} s"
    for loss in dict.fromkeys(loss for video in videos for loss in video.losses):
        yield f"not kept from {spec.source}: {loss}"


def _privacy_notes(spec: ClipSpec, videos: list[Video]) -> Iterator[str]:
    has_text_drawn = any(video.tags.drawn_input == InputLevel.KEYS for video in videos)
    if has_text_drawn and spec.input != InputLevel.KEYS:
        yield "typed text is drawn on the source's picture, so the clip shows it too"
    if not spec.masks:
        return
    if any(one.type in KEY_TYPES for video in videos for one in video.inputs()):
        yield "keys are left out, since they may have been typed under a mask"
    for video in videos:
        if video.may_hide_pauses or (video.track.codec == "gif" and not video.index):
            yield f"{video.path} does not tell if the screen changed its size: check the masks"
            break


def _clock_notes(videos: list[Video]) -> Iterator[str]:
    if video := next((one for one in videos if one.may_hide_pauses), None):
        yield (
            f"{video.path} does not list its pauses; if it had any, or another program has cut it, "
            "its times are wrong"
        )
    if video := next((one for one in videos if one.is_dated_by_name), None):
        yield f"only its name says when {video.path} began, so its times may be off by a second"


def notes_on(
    spec: ClipSpec, archive: Archive, spans: list[Span], moment: Moment | None
) -> list[str]:
    """Returns the warnings for a clip. `moment` is the first one that the user has named."""
    videos = _videos_of(spans)
    notes = [*_file_notes(spec, archive, spans), *_privacy_notes(spec, videos)]
    return [*notes, *_clock_notes(videos)] if isinstance(moment, Instant | OnClock) else notes
