"""The screen as numpy frames, for live analysis."""

import logging
import math
import time
from collections.abc import Generator
from contextlib import closing
from typing import Any, NamedTuple

from recorder.config import layers
from recorder.config.options import PICTURE_OPTIONS, Options
from recorder.config.resolve import resolve_source
from recorder.config.spec import SourceSpec
from recorder.media.clock import Pacer
from recorder.media.frame import Bytes
from recorder.media.geometry import Rect, Scale, Size, sized
from recorder.sources.base import SourceEnded
from recorder.system import logs
from recorder.tools.viewer import Viewer, to_rgb

log = logging.getLogger(__name__)


class ScreenFrame(NamedTuple):
    """One picture of the screen, as `frames` gives it."""

    rgb: Bytes  # (height, width, 3), and the caller's own
    time: float  # seconds since the first frame
    changed: list[Rect]  # since the frame before


def frames(**options: Any) -> Generator[ScreenFrame, None, None]:
    """Yields the screen now, and then each time that it has changed, at most `fps` times a second.

    Takes `fps`, `duration`, and the options that say what to record. Nothing is grabbed while the
    caller is busy, so a slow one always gets the newest picture.
    """
    chosen = Options.parse(layers.merged(options, [*PICTURE_OPTIONS, "fps", "duration"]))
    logs.be_verbose_if(chosen.verbose)
    return _frames(resolve_source(chosen), chosen.size, chosen.duration or math.inf)


def _frames(
    spec: SourceSpec, size: Size | Scale | None, duration: float
) -> Generator[ScreenFrame, None, None]:
    with closing(Viewer(spec)) as viewer:
        try:
            viewer.look()
            viewer.size = sized(size, viewer.feed.frame.size)  # It stays so if the screen changes.
            start, pacer = viewer.feed.frame.clock, Pacer(spec.fps, constant=False)
            while True:
                pacer.use_slot(seconds := viewer.feed.frame.clock - start)
                if viewer.feed.frame.damage:
                    rgb, changed = viewer.read(to_rgb)
                    yield ScreenFrame(rgb, seconds, list(changed))
                time.sleep(max(0.0, start + min(pacer.next_slot, duration) - time.monotonic()))
                end = start + duration
                if time.monotonic() >= end or not viewer.wait_for_news(end):
                    return
        except SourceEnded as ending:
            if ending.fault:
                raise
            log.warning("the frames have ended early: %s", ending.reason.in_words)
