"""Where pictures come from."""

import os

from recorder.errors import CaptureError
from recorder.options import Options
from recorder.results import Sources
from recorder.sources.base import Source


def _display(options: Options) -> str:
    if name := options.display or os.environ.get("DISPLAY"):
        return name
    raise CaptureError(
        "there is no display to record: set DISPLAY, give --display, "
        "or record a private one with `recorder record --virtual 1280x720`"
    )


def open_source(options: Options) -> Source:
    from recorder.sources.x11.source import X11Source

    return X11Source(_display(options), options)


def list_sources(options: Options) -> Sources:
    from recorder.sources.x11.screen import describe

    return describe(_display(options))
