"""One picture of a source, to a file or a pipe."""

import time
from collections.abc import Callable
from contextlib import closing

from recorder.config.paths import is_pipe
from recorder.config.spec import ScreenshotSpec
from recorder.encode.still import encode_still
from recorder.media.geometry import sized
from recorder.outputs.pipe import open_pipe, send
from recorder.outputs.storage import write_whole
from recorder.pipeline.capture import Feed, screen_filters
from recorder.results import Screenshot
from recorder.sources.base import CancelToken
from recorder.sources.choice import open_source
from recorder.system.logs import Warnings

_LOOK_TIMEOUT, _READER_INTERVAL = 1.0, 0.02


def screenshot(spec: ScreenshotSpec, on_wait: Callable[[str], None] = lambda _: None) -> Screenshot:
    warnings = Warnings()
    with closing(open_source(spec.source, warnings, CancelToken(on_wait))) as source:
        filters = screen_filters(sized(spec.size, source.size) if spec.size else None)
        frame = Feed(source, filters).capture(time.monotonic(), _LOOK_TIMEOUT)
    content, path = encode_still(frame.pixels, spec.format), spec.destination.path
    if is_pipe(path):
        with open(open_pipe(path, lambda: time.sleep(_READER_INTERVAL)), "wb") as pipe:
            send(pipe.fileno(), content, path)
    else:
        path = write_whole(spec.destination, content)
    return Screenshot(path, *frame.size, warnings.current())
