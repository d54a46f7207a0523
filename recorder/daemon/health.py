"""Judges a recording for a monitoring system. These functions change nothing."""

import time
from collections.abc import Iterator

from recorder.results import Health, RecordingStatus, State, StreamState


def _problems(status: RecordingStatus, still: float, max_still: float | None) -> Iterator[str]:
    if status.state != State.RECORDING:
        cause = status.error or status.waiting_for or (status.reason and status.reason.in_words)
        yield f"{status.state}: {cause}" if cause else status.state
        return
    if status.display_responding is False:
        yield "the display does not answer"
    if max_still and still > max_still:
        yield f"the picture has not changed for {still:.0f} s"
    yield from status.problems
    if (stream := status.stream) and stream.state != StreamState.LIVE:
        yield f"the stream is {stream.state}" + (f": {stream.problem}" if stream.problem else "")
    yield from (f"audio {one.name} has no device" for one in status.audio if not one.device)


def _age(wall: float | None) -> float | None:
    return None if wall is None else round(max(0.0, time.time() - wall), 3)


def judge(status: RecordingStatus, answers: bool, max_still: float | None, restarts: int) -> Health:
    still = _age(status.last_change)
    problems = "; ".join(_problems(status, still or 0, max_still))
    problems = problems if answers else "its process does not answer"
    detail = problems or f"recording; last change {still or 0:.0f} s ago"
    figures = sum(status.dropped.values()), still, _age(status.oldest_footage), status.disk_used
    return Health(status.name, not problems, detail, restarts, *figures)
