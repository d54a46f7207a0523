"""Finds the segments that a crash has left, so that they get their `segment` events too."""

import os
from contextlib import closing, suppress

from recorder import events
from recorder.config.outputs import SegmentsSpec
from recorder.errors import RecorderError
from recorder.footage.video import Video
from recorder.outputs.series import Series, ledger_path
from recorder.system.logs import Warnings


def left_by_a_crash(spec: SegmentsSpec) -> list[events.Segment]:
    """Returns an event for each segment that was never closed. No later call returns it again."""
    found, folder = [], spec.destination.path
    if not os.path.exists(ledger_path(folder, spec.series)):
        return []
    with (
        suppress(RecorderError),  # A recording that starts will report what is wrong.
        closing(Series(folder, spec.series, spec.retention, Warnings())) as series,
    ):
        for name in series.left_open:
            with suppress(RecorderError), closing(Video(series.path(name))) as video:
                if not video.has_trailer:
                    found.append(events.Segment(video.path, round(video.duration, 6)))
        if found:
            series.write_ledger()
    return found
