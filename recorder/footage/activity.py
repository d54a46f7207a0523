"""When something happens in a video: on the screen, in its audio, or as a mark or input."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from recorder.footage.archive import MAX_SKEW
from recorder.footage.audio import decoded
from recorder.footage.frames import ROUNDING, ChangeFinder, LazyFrame
from recorder.footage.idle import Change, event_times
from recorder.footage.lookup import Cursor
from recorder.footage.selection import Span
from recorder.footage.video import Video
from recorder.media.caret import LONGEST_BLINK, has_caret_shape
from recorder.media.frame import Damage, FrameInfo
from recorder.media.geometry import Rect, joined
from recorder.media.packet import SAMPLE_RATE

_CONTEXT = 4.0  # These seconds on each side are enough to recognise a caret or a clock.
_QUIET, _LOUD, _ABOVE_NOISE = -60.0, -38.0, 10.0  # dBFS, and dB
_NEAR = 16  # The digits of a clock, or a letter and its caret, are this close.
_LARGEST_POINTER = 128  # pixels, with its old and its new place side by side
_SPEECH_MARGIN = 0.3  # Without this margin, the soft parts of speech would be cut.
LEAD_IN = 2 / 60  # An input's effect may share its tick. This keeps the picture before that.

Reached = Callable[[float], None]  # is called with the time in the video that is done


class Interval(NamedTuple):
    """A stretch of time in a video, in seconds."""

    start: float
    end: float


def frames_with_info(video: Video, start: float) -> Iterator[LazyFrame]:
    """Yields frames with their `info`: from the index, or else by comparing their pictures."""
    rows = video.frame_index.frames(start, math.inf) if video.frame_index else iter(())
    row, finder = next(rows, None), None
    for frame in video.frames(start):
        while row and row.time < frame.time - ROUNDING:
            row = next(rows, None)
        if row and row.time <= frame.time + ROUNDING:
            frame, finder = frame._replace(info=row.info(video.track.size)), None
        elif frame.end > start:
            finder = finder or ChangeFinder(video.track)
            wall = video.clock.wall_at(frame.time) if video.clock else 0.0
            info = FrameInfo(wall, None, video.track.size, finder.changes(frame))
            frame = frame._replace(info=info)
        yield frame


class _Difference(NamedTuple):
    time: float
    damage: Damage
    has_pointer_moved: bool  # as far as is known
    pointer: tuple[int, int] | None = None


def _damage(video: Video, start: float, end: float) -> Iterator[_Difference]:
    """Yields how each frame differs from the one before.

    The index is quick and exact, so pictures are compared only where it has no rows.
    """
    if video.frame_index:
        pointer = None
        for row in video.frame_index.frames(start, end):
            if start <= row.time < end:
                has_moved = bool(pointer and row.pointer and pointer != row.pointer)
                has_moved = has_moved or video.is_pointing_at(row.time)
                yield _Difference(row.time, Damage(row.changed), has_moved, row.pointer)
            pointer = row.pointer or pointer
            start = max(start, row.time + ROUNDING)
        if start >= min(end, video.duration) - 1 / video.track.fps - ROUNDING:
            return
    finder, is_first = ChangeFinder(video.track), True
    for frame in video.frames(max(0.0, start - 2 * ROUNDING)):
        if frame.time >= end:
            return
        if frame.end > start - 2 * ROUNDING:
            damage = finder.changes(frame)
            damage = Damage() if is_first else damage
            yield _Difference(frame.time, damage, video.is_pointing_at(frame.time))
            is_first = False


def screen_events(span: Span, reached: Reached = lambda _: None) -> list[float]:
    video = span.video
    start, end = max(0.0, span.start - _CONTEXT), min(video.duration, span.end + _CONTEXT)
    changes: list[Change] = []
    pointing: set[float] = set()
    for time, damage, has_pointer_moved, _ in _damage(video, start, end):
        if time > 0:  # The first frame has nothing to differ from.
            changes += (Change(time, place) for place in joined(damage, _NEAR))
        if damage and has_pointer_moved:
            pointing.add(time)
        reached(time)
    times = sorted(pointing.union(event_times(changes, video.track.size, start, end)))
    return [time for time in times if span.start <= time < span.end]


def _is_pointer_move(place: Rect, row: _Difference, before: tuple[int, int] | None) -> bool:
    if max(place.size) > _LARGEST_POINTER or not row.has_pointer_moved:
        return False
    ends = [one for one in (before, row.pointer) if one]
    return not ends or any(place.grown(_NEAR).has_point(*one) for one in ends)


def unrest(video: Video) -> list[float]:
    """Returns the times of the changes that `wait_still` heeds: all but the pointer and a caret."""
    times, pointer = set(), None
    carets: dict[Rect, list[float]] = defaultdict(list)
    for row in _damage(video, 0, video.duration):
        for place in joined(row.damage, 1) if row.time > 0 else ():
            if _is_pointer_move(place, row, pointer):
                continue
            if has_caret_shape(place):
                carets[place].append(row.time)
            else:
                times.add(row.time)
        pointer = row.pointer or pointer
    for seen in carets.values():  # A narrow letter has that shape too, but it does not blink.
        gaps = [math.inf, *(b - a for a, b in itertools.pairwise(seen)), math.inf]
        times |= {time for n, time in enumerate(seen) if min(gaps[n : n + 2]) > LONGEST_BLINK}
    return sorted(times)


def audible_intervals(span: Span) -> Iterator[Interval]:
    """Yields the intervals in which the audio is loud, or stands out from its noise."""
    for number in range(len(span.video.audio)):
        heard = [
            (time, samples.shape[1] / SAMPLE_RATE, float(np.vdot(samples, samples)) / samples.size)
            for time, samples in decoded(span, number, skips_silence=True)
        ]
        levels = 10 * np.log10([power + 1e-12 for _, _, power in heard])
        silent_share = 1 - sum(length for _, length, _ in heard) / (span.end - span.start)
        noise = np.percentile(levels, 10) if heard and silent_share < 0.1 else -math.inf
        threshold = min(max(noise + _ABOVE_NOISE, _QUIET), _LOUD)
        for (time, length, _), level in zip(heard, levels, strict=True):
            if level > threshold:
                yield Interval(time - _SPEECH_MARGIN, time + length + _SPEECH_MARGIN)


def merged(intervals: Iterable[Interval], gap: float = 0.0) -> list[Interval]:
    """Sorts the intervals, and joins those that are at most `gap` apart."""
    result: list[Interval] = []
    for start, end in sorted(intervals):
        if result and start <= result[-1].end + gap:
            result[-1] = Interval(result[-1].start, max(end, result[-1].end))
        else:
            result.append(Interval(start, end))
    return result


def activity(span: Span, reached: Reached) -> list[Interval]:
    """Returns each event as an interval with no length, and each interval with audio."""
    video, start, end = span
    times = screen_events(span, reached)
    found = [Interval(time, time) for time in (*times, *(mark.time for mark in video.marks))]
    found += [Interval(one.time - LEAD_IN, one.time) for one in video.inputs(start, end)]
    found += audible_intervals(span)
    return merged(
        Interval(max(one.start, start), min(one.end, end))
        for one in found
        if one.end >= start and one.start < end
    )


def without_idle(
    spans: list[Span], longest: float, progress: Callable[[float], None]
) -> list[Span]:
    """Keeps each event and `longest` seconds after it, which may reach into the next span."""
    kept: list[Span] = []
    done, total = 0.0, sum(span.end - span.start for span in spans)
    carried_over, previous = longest, None
    for span in spans:
        video, start, end = span
        offset = done - start
        events = activity(span, lambda time, offset=offset: progress((offset + time) / total))  # type: ignore[misc]
        if previous and _differs(previous, span):
            carried_over = longest
        wanted = [Interval(start, start + carried_over)] if carried_over > ROUNDING else []
        wanted = merged([*wanted, *(Interval(one.start, one.end + longest) for one in events)])
        kept += [Span(video, one.start, min(one.end, end)) for one in wanted]
        carried_over, previous = wanted[-1].end - end if wanted else 0.0, span
        done += end - start
        video.close()
    return kept


def _differs(before: Span, after: Span) -> bool:
    """Returns whether the screen may have changed between the end of one span and the next."""
    old, new = before.video.clock, after.video.clock
    if not old or not new or abs(new.wall_at(after.start) - old.wall_at(before.end)) > MAX_SKEW:
        return True
    video = after.video
    if video.frame_index and not next(video.frame_index.frames(0, 0)).changed:
        return False  # A segment's first row says what changed since the segment before it.
    finder = ChangeFinder(video.track)
    finder.changes(Cursor(before.video).frame_at(before.end))
    before.video.close()
    return bool(finder.changes(Cursor(video).frame_at(0)))
