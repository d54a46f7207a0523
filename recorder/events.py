"""What a recording reports as it runs. On the wire, the tag is the field `event`."""

import re
from collections.abc import Callable
from typing import Any

from msgspec import Struct

from recorder.results import Reason


def _snake_case(name: str) -> str:
    return re.sub(r"(?<!^)(?=[A-Z])", "_", name).lower()


class Event(Struct, frozen=True, tag_field="event", tag=_snake_case):
    """The base of them all."""


Emit = Callable[[Event], None]


class Waiting(Event, frozen=True):
    waiting_for: str


class Started(Event, frozen=True):
    pass


class Paused(Event, frozen=True):
    pass


class Resumed(Event, frozen=True):
    pass


class Stopped(Event, frozen=True):
    reason: Reason | None


class Quit(Event, frozen=True):
    pass


class Resized(Event, frozen=True):
    size: str


class Mark(Event, frozen=True):
    label: str
    at: float
    data: Any = None


class Segment(Event, frozen=True):
    output: str
    duration: float


class Saved(Event, frozen=True):
    output: str
    duration: float


class OutputFailed(Event, frozen=True):
    cause: str


class OutputRestored(Event, frozen=True):
    output: str


class OutputStalled(Event, frozen=True):
    cause: str


class DisplayFrozen(Event, frozen=True):
    pass


class DisplayBack(Event, frozen=True):
    pass


class ShareSuspended(Event, frozen=True):
    pass


class ShareBack(Event, frozen=True):
    pass


class Redrawn(Event, frozen=True):
    cause: str


class ConverterChanged(Event, frozen=True):
    convert: str
    cause: str


class EncoderChanged(Event, frozen=True):
    encoder: str
    cause: str


class AudioLost(Event, frozen=True):
    audio: str
    device: str
    cause: str


class AudioBack(Event, frozen=True):
    audio: str
    device: str


class AudioChanged(Event, frozen=True):
    audio: str
    device: str


class StreamLive(Event, frozen=True):
    address: str


class StreamLost(Event, frozen=True):
    address: str
    cause: str
