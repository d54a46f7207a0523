"""Works out the marks, pauses and input of a clip from those of its source."""

import bisect
import itertools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from recorder.config.spec import ClipSpec
from recorder.footage.frames import ROUNDING
from recorder.footage.selection import Span, jumps
from recorder.media.geometry import Rect, Size
from recorder.media.input import at_level, position_of
from recorder.media.packet import KEY_TYPES, Annotation, AnnotationType

if TYPE_CHECKING:
    from recorder.footage.redaction import Redaction


def _in_clip(
    event: Annotation, source: Size, size: Size, masks: Sequence[Rect]
) -> Annotation | None:
    if event.type in KEY_TYPES:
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
        its_spans = list(group)
        events = [*video.marks, *video.inputs(its_spans[0].start, its_spans[-1].end)]
        events.sort(key=lambda event: event.time)
        times = [event.time for event in events]
        for _, start, end in its_spans:
            last = len(times) if end >= video.duration else bisect.bisect(times, end - ROUNDING)
            for event in events[bisect.bisect_left(times, start - ROUNDING) : last]:
                if moved := _in_clip(event, video.track.size, size, spec.masks):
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
    events = list(at_level(_events(spans, size, spec), spec.input))
    if redaction:
        events = list(redaction.cleaned(events))
    return sorted([*pauses, *events], key=lambda one: one.time)
