"""The screen as numpy frames, for live analysis."""

import math
import time
from collections.abc import Generator, Iterator
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np

from recorder import _native
from recorder.config import layers
from recorder.config.options import PICTURE_KEYS, Options
from recorder.config.resolve import resolve_source
from recorder.filters.fit import Fitter
from recorder.media.clock import Pacer
from recorder.media.frame import Bytes
from recorder.media.geometry import Rect
from recorder.sources import open_source
from recorder.sources.base import Source, SourceEnded
from recorder.system.wakeup import wait_readable


class ScreenFrame(NamedTuple):
    rgb: Bytes  # (height, width, 3), and the caller's own
    time: float  # seconds since the first frame
    changed: list[Rect]  # since the frame before


def frames(**options: Any) -> Generator[ScreenFrame, None, None]:
    """The screen now, and then each time that it has changed, at most `fps` times a second.

    Takes `fps`, `duration`, and the options that say what to record. Nothing is grabbed while the
    caller is busy, so a slow one always gets the newest picture.
    """
    return _frames(Options.parse(layers.merged(options, [*PICTURE_KEYS, "fps", "duration"])))


def _frames(options: Options) -> Generator[ScreenFrame, None, None]:
    with closing(open_source(resolve_source(options))) as source:
        try:
            yield from _changes(source, options)
        except SourceEnded as ending:
            if ending.fault:
                raise


def _changes(source: Source, options: Options) -> Iterator[ScreenFrame]:
    fitter = Fitter(options.size or source.canvas.size)
    pacer, start = Pacer(options.fps, constant=False), time.monotonic()
    end, now, first = start + (options.duration or math.inf), start, True
    while now < end:
        due, poll_at = start + pacer.next_look, now if first else source.poll(now)
        if poll_at > now:
            wait_readable([source.fileno()], min(poll_at, end, now + 60) - now)
        elif due > now:
            time.sleep(min(due, end) - now)
        else:
            source.capture(now, at_once=first)
            first = False
            pacer.look(now - start)
            if changed := source.canvas.take_changes():
                pixels, changed = fitter.fit(source.canvas.pixels, changed)
                rgb = np.empty((*pixels.shape, 3), np.uint8)
                _native.to_rgb(rgb.reshape(len(rgb), -1), pixels)
                yield ScreenFrame(rgb, now - start, changed)
        now = time.monotonic()
