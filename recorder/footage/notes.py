"""The marks, pauses and input of spans of video, as a clip of those spans has them."""

import bisect
import itertools
from collections.abc import Iterator, Sequence

from recorder.config.spec import ClipSpec
from recorder.footage.selection import Span, jumps
from recorder.footage.shots import ROUNDING
from recorder.media.geometry import Rect, Size
from recorder.media.input import is_within, position_of
from recorder.media.packet import Annotation, AnnotationType


def _in_clip(
    event: Annotation, source: Size, size: Size, masks: Sequence[Rect]
) -> Annotation | None:
    if event.type == AnnotationType.KEY:
        return None if masks else event  # Nothing says whether it was typed under a mask.
    if event.type == AnnotationType.MARK or not (position := position_of(event)):
        return event
    if any(mask.has_point(*position) for mask in masks):
        return None
    if size not in (source, source.even):
        position = Rect(*position, 1, 1).fitted(source, size)[:2]
    return event._replace(fields={**event.fields, "position": position})


def _events(spans: list[Span], size: Size, spec: ClipSpec) -> Iterator[Annotation]:
    offset = 0.0
    for video, group in itertools.groupby(spans, lambda span: span.video):
        its = list(group)
        events = [*video.marks, *video.inputs(its[0].start, its[-1].end)]
        events.sort(key=lambda event: event.time)
        times = [event.time for event in events]
        for _, start, end in its:
            last = len(times) if end >= video.duration else bisect.bisect(times, end - ROUNDING)
            for event in events[bisect.bisect_left(times, start - ROUNDING) : last]:
                moved = _in_clip(event, video.track.size, size, spec.masks)
                if moved and is_within(moved, spec.input):
                    yield moved._replace(time=offset + min(max(event.time, start), end) - start)
            offset += end - start


def annotations(spans: list[Span], size: Size, spec: ClipSpec) -> list[Annotation]:
    """To a clip, each gap and each stretch that it leaves out is a pause."""
    pauses = [
        Annotation(type, jump.time, wall, None)
        for jump in jumps(spans)
        for type, wall in (
            (AnnotationType.PAUSE, jump.wall_before),
            (AnnotationType.RESUME, jump.wall_after),
        )
    ]
    return sorted([*pauses, *_events(spans, size, spec)], key=lambda one: one.time)
