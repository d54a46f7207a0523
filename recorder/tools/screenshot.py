"""One picture of a source, to a file."""

import time
from collections.abc import Callable
from contextlib import closing

from recorder.config.spec import ScreenshotSpec
from recorder.encode.still import encode_still
from recorder.media.frame import channels
from recorder.outputs.storage import write_whole
from recorder.pipeline.capture import screen_feed
from recorder.results import Screenshot
from recorder.sources.base import CancelToken
from recorder.sources.choice import open_source
from recorder.system.logs import Warnings

_LOOK_TIMEOUT = 1.0


def screenshot(spec: ScreenshotSpec, on_wait: Callable[[str], None] = lambda _: None) -> Screenshot:
    warnings = Warnings()
    with closing(open_source(spec.source, warnings, CancelToken(on_wait))) as source:
        frame = screen_feed(source, spec.size).capture(time.monotonic(), _LOOK_TIMEOUT)
    path = write_whole(spec.destination, encode_still(channels(frame.pixels), spec.format))
    return Screenshot(path, *frame.size, warnings.current())
