"""One picture of a source, to a file."""

import time
from collections.abc import Callable
from contextlib import closing

from recorder.config.options import Options
from recorder.encode.still import encode_still
from recorder.filters.fit import Fitter
from recorder.media.frame import channels
from recorder.outputs.disk import write_whole
from recorder.pipeline.naming import still_file
from recorder.results import Screenshot
from recorder.sources import open_source
from recorder.sources.base import Opening, mask_notes


def screenshot(
    output: str | None, options: Options, on_wait: Callable[[str], None] = lambda _: None
) -> Screenshot:
    destination, kind = still_file(output, options)
    with closing(open_source(options, Opening(on_wait))) as source:
        source.capture(time.monotonic(), at_once=True)
        pixels = source.canvas.pixels
    if options.size:
        pixels, _ = Fitter(options.size).fit(pixels, [])
    path = write_whole(destination, encode_still(channels(pixels), kind))
    return Screenshot(path, pixels.shape[1], pixels.shape[0], mask_notes(source, options))
