"""What can be recorded here."""

import contextlib

from recorder.audio.server import list_devices
from recorder.config.spec import SourceSpec
from recorder.errors import CaptureError
from recorder.results import Sources
from recorder.sources.choice import describe_display


def list_sources(source: SourceSpec) -> Sources:
    sources = describe_display(source)
    with contextlib.suppress(CaptureError):  # `doctor` says why there are none
        sources.audio = list_devices().listed
    return sources
