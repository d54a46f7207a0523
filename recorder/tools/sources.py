"""What can be recorded here."""

import logging
import os

from recorder.audio.pulse import list_devices
from recorder.config.spec import SourceSpec
from recorder.errors import CaptureError
from recorder.results import Sources
from recorder.sources.choice import describe_display

log = logging.getLogger(__name__)


def list_sources(source: SourceSpec) -> Sources:
    sources = describe_display(source)
    try:
        sources.audio = list_devices(sources.display == os.environ.get("DISPLAY")).listed
    except CaptureError as error:
        log.info("no audio devices are listed: %s", error)
    return sources
