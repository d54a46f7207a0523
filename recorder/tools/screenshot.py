"""One picture of a source, to a file."""

import time
from collections.abc import Callable
from contextlib import closing

from recorder.config.spec import ScreenshotSpec
from recorder.encode.still import encode_still
from recorder.filters.fit import Fitter
from recorder.media.frame import channels
from recorder.outputs.storage import write_whole
from recorder.results import Screenshot
from recorder.sources import open_source
from recorder.sources.base import Opening, mask_notes


def screenshot(spec: ScreenshotSpec, on_wait: Callable[[str], None] = lambda _: None) -> Screenshot:
    with closing(open_source(spec.source, Opening(on_wait))) as source:
        source.capture(time.monotonic(), at_once=True)
        pixels = source.canvas.pixels
    if spec.size:
        pixels, _ = Fitter(spec.size).fit(pixels, [])
    path = write_whole(spec.destination, encode_still(channels(pixels), spec.format))
    return Screenshot(path, pixels.shape[1], pixels.shape[0], mask_notes(source, spec.source))
