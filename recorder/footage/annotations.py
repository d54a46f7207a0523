"""Works out the marks, pauses and input of a clip from those of its source."""

import bisect
from collections.abc import Iterator
from typing import TYPE_CHECKING

from recorder.config.spec import ClipSpec
from recorder.footage.frames import ROUNDING
from recorder.footage.selection import Span, jumps, runs
from recorder.media.geometry import Rect, Size
from recorder.media.input import at_level, position_of
from recorder.media.packet import KEY_TYPES, Annotation, AnnotationType

if TYPE_CHECKING:
    from recorder.footage.redaction import Redaction


def _in_clip(event: Annotation, source: Size, size: Size, spec: ClipSpec) -> Annotation | None:
    """Moves the event's position into the clip's picture. Returns None if it must be left out."""
    is_key = event.type in KEY_TYPES
    if is_key and spec.masks:
        return None  # Nothing says whether it was typed under a mask.
    if event.type == AnnotationType.MARK or not (position := position_of(event)):
        return event
    point, region = Rect(*position, 1, 1), spec.region or source.rect
    if any(mask.contains(point) for mask in spec.masks):
        return None
    if spec.region and not region.contains(point):
        return event._replace(fields={**event.fields, "position": None}) if is_key else None
    point = point.relative_to(region)
    if size not in (region.size, region.size.even):
        point = point.fitted(region.size, size)
    return event._replace(fields={**event.fields, "position": point[:2]})


def _events(
    spans: list[Span], size: Size, spec: ClipSpec, redaction: "Redaction | None"
) -> Iterator[Annotation]:
    offset = 0.0
    for video, its_spans in runs(spans):
        events = [*video.marks, *video.inputs(its_spans[0].start, its_spans[-1].end)]
        events.sort(key=lambda event: event.time)
        times = [event.time for event in events]
        for _, start, end in its_spans:
            last = len(times) if end >= video.duration else bisect.bisect(times, end - ROUNDING)
            inside = events[bisect.bisect_left(times, start - ROUNDING) : last]
            for event in redaction.cleaned_events(video, inside) if redaction else inside:
                if moved := _in_clip(event, video.track.size, size, spec):
                    yield moved._replace(time=offset + min(max(event.time, start), end) - start)
            offset += end - start


def annotations(
    spans: list[Span], size: Size, spec: ClipSpec, redaction: "Redaction | None"
) -> list[Annotation]:
    """Returns the clip's annotations. Each gap, and each stretch left out, becomes a pause."""
    pauses = []
    for time, wall_before, wall_after, is_cut in jumps(spans):
        fields = {"idle": round(wall_after - wall_before, 6)} if is_cut else {}
        pauses.append(Annotation(AnnotationType.PAUSE, time, wall_before, None, fields=fields))
        pauses.append(Annotation(AnnotationType.RESUME, time, wall_after, None))
    events = at_level(_events(spans, size, spec, redaction), spec.input)
    in_order = sorted([*pauses, *events], key=lambda one: one.time)
    return [one._replace(time=one.time / spec.speed) for one in in_order]
