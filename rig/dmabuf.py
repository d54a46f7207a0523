"""A source of dma-bufs in the test's own process, where a start takes a fraction of the time."""

import math
import os
import time
from pathlib import Path

import numpy as np

from recorder.config.options import Options
from recorder.config.resolve import resolve_source
from recorder.pipeline.feed import Feed, screen_overlays
from recorder.sources.choice import open_source
from recorder.system.logs import Warnings
from recorder.tools.viewer import to_rgb
from rig.waiting import until


def held_resources():
    """This process's descriptors and its mappings of dma-bufs, and the whole machine's dma-bufs."""
    mappings = Path("/proc/self/maps").read_text().count("dmabuf")
    everyones = Path("/sys/kernel/debug/dma_buf/bufinfo").read_text().split("Total ")[-1]
    return len(os.listdir("/proc/self/fd")), mappings, int(everyones.split()[0])


class InProcess:
    def __init__(self, **options):
        spec, self.warnings = resolve_source(Options.parse(options)), Warnings()
        self.source = open_source(spec, self.warnings)
        self._is_open = True
        self.feed = Feed(self.source, screen_overlays(spec))
        self.feed.capture(time.monotonic())

    def move_to_gpu(self):
        self.source.move_to_gpu()
        self.feed.capture(time.monotonic())
        return self

    def look_again(self):
        """Waits until the source has taken its last look at a picture that stays."""
        self.follow_until(lambda: self.feed.poll(time.monotonic()) == math.inf)

    @property
    def rgb(self):
        """The canvas, which does not hold a pointer that comes apart from the picture."""
        return to_rgb(self.source.canvas.pixels())

    def step(self):
        """Takes in what has come, and returns whether that has changed the picture."""
        self.feed.mark_used()
        return self.feed.poll(now := time.monotonic()) <= now and self.feed.capture(now)

    def follow_until(self, condition, each_frame=lambda: None):
        def is_there():
            if self.step():
                each_frame()
            return condition()

        until(is_there)

    def wait_for(self, expected, each_frame=lambda: None):
        self.follow_until(lambda: np.array_equal(self.rgb, expected), each_frame)

    def close(self):
        if self._is_open:
            self.source.close()
        self._is_open = False
