"""What a recording reports as it runs. On the wire, the tag is the field `event`."""

import re
from collections.abc import Callable
from typing import Any

from msgspec import Struct

from recorder.results import Reason


def _snake_case(name: str) -> str:
    return re.sub(r"(?<!^)(?=[A-Z])", "_", name).lower()


class Event(Struct, frozen=True, tag_field="event", tag=_snake_case):
    """The base of all events."""


Emit = Callable[[Event], None]


class Waiting(Event, frozen=True):
    """The recording cannot start yet, for example until a window appears."""

    waiting_for: str


class Started(Event, frozen=True):
    """The first frame is in the file."""


class Paused(Event, frozen=True):
    """The recording has been paused."""


class Resumed(Event, frozen=True):
    """The recording goes on after a pause."""


class Stopped(Event, frozen=True):
    """The recording has ended."""

    reason: Reason | None


class Quit(Event, frozen=True):
    """The daemon has closed all its recordings, and exits."""


class Resized(Event, frozen=True):
    """The source has a new size or layout."""

    size: str


class Mark(Event, frozen=True):
    """A mark was added, `at` that many seconds into the recording."""

    label: str
    at: float
    data: Any = None


class Segment(Event, frozen=True):
    """A segment is complete."""

    output: str
    duration: float


class Saved(Event, frozen=True):
    """The replay buffer was saved to a file."""

    output: str
    duration: float


class OutputFailed(Event, frozen=True):
    """The file has failed, but the replay buffer or the stream goes on."""

    cause: str


class OutputRestored(Event, frozen=True):
    """The file was deleted, and has been written anew."""

    output: str


class OutputStalled(Event, frozen=True):
    """The disk has taken no data for some time."""

    cause: str


class DisplayFrozen(Event, frozen=True):
    """The display does not answer, so its last picture is held."""


class DisplayBack(Event, frozen=True):
    """A frozen display answers again."""


class ShareSuspended(Event, frozen=True):
    """The desktop has suspended the screen share, for example at a lock."""


class ShareBack(Event, frozen=True):
    """A suspended screen share is open again."""


class Redrawn(Event, frozen=True):
    """The GPU gave a wrong picture, so the whole frame was converted again."""

    cause: str


class ConverterChanged(Event, frozen=True):
    """The CPU has taken over the conversion from the GPU."""

    convert: str
    cause: str


class EncoderChanged(Event, frozen=True):
    """A software encoder has taken over from a hardware one."""

    encoder: str
    cause: str


class AudioLost(Event, frozen=True):
    """An audio input has lost its device."""

    audio: str
    device: str
    cause: str


class AudioBack(Event, frozen=True):
    """An audio input has a device again."""

    audio: str
    device: str


class AudioChanged(Event, frozen=True):
    """An audio input has moved to another device."""

    audio: str
    device: str


class StreamLive(Event, frozen=True):
    """The stream has reached its server."""

    address: str


class StreamLost(Event, frozen=True):
    """The stream has lost its server, or cannot reach it."""

    address: str
    cause: str
