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
from recorder.results import Screenshot
from recorder.tools.viewer import Viewer

_READER_INTERVAL = 0.02


def screenshot(spec: ScreenshotSpec, on_wait: Callable[[str], None] = lambda _: None) -> Screenshot:
    with closing(Viewer(spec.source, spec.size, on_wait)) as viewer:
        viewer.look()
        content, _ = viewer.read(lambda pixels: encode_still(pixels, spec.format))
    path, size = spec.destination.path, sized(spec.size, viewer.feed.frame.size)
    if is_pipe(path):
        with open(open_pipe(path, lambda: time.sleep(_READER_INTERVAL)), "wb") as pipe:
            send(pipe.fileno(), content, path)
    else:
        path = write_whole(spec.destination, content)
    if spec.copy:
        from recorder.system.clipboard import copy_to_clipboard  # Others are spared its imports.

        copy_to_clipboard(path)
    return Screenshot(path, *size, viewer.warnings.current())
