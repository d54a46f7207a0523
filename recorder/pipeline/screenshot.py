"""One picture of a source, to a file."""

import time
from contextlib import closing

from recorder.encode.still import encode_still
from recorder.options import Options
from recorder.pipeline.fit import Fitter
from recorder.pipeline.naming import still_file
from recorder.results import Screenshot
from recorder.sinks.disk import write_whole
from recorder.sources import open_source


def screenshot(output: str | None, options: Options) -> Screenshot:
    destination, kind = still_file(output, options)
    with closing(open_source(options)) as source:
        source.capture(time.monotonic())
        pixels = source.canvas.pixels
    if options.size:
        pixels, _ = Fitter(options.size).fit(pixels, [])
    return Screenshot(write_whole(destination, encode_still(pixels, kind)), *pixels.shape[::-1])
