"""Every message between a supervisor and the process that does a job for it.

The child says `Ready`, and only then is sent its `Job`. So a job that the supervisor has given up
on is never begun. `Request`s get a `Reply` each, and `Done` is the child's last word.
"""

import functools
import operator
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast, get_args

import msgspec
from msgspec import Struct

from recorder import errors
from recorder.config.destinations import Destination
from recorder.config.outputs import SegmentsSpec
from recorder.config.spec import (
    ClipSpec,
    FindSpec,
    RecordingSpec,
    SaveSpec,
    ScreenshotSpec,
    SourceSpec,
)
from recorder.events import Event, Segment
from recorder.results import (
    Check,
    Clip,
    Found,
    Mark,
    Reason,
    RecordingStatus,
    Saved,
    Screenshot,
    Sources,
)

R = TypeVar("R")


def decode(value: object, kind: Any) -> Any:
    """Converts a JSON value to that type. The only type that needs the hook is Fraction."""
    return msgspec.convert(value, kind, dec_hook=lambda custom, text: custom(text))


class Message(Struct, frozen=True, tag=True):
    """The base of all messages. The class's name is its tag on the wire."""


class Call(Message, Generic[R], frozen=True):
    """A message that has a result."""

    def read_result(self, value: object) -> R:
        """Decodes a result as the type that the subclass names in `Call[...]`."""
        (result_type,) = get_args(vars(type(self))["__orig_bases__"][0])
        return cast(R, decode(value, result_type))


class Failure(Struct, frozen=True):
    """An error, in the form in which it passes between processes."""

    kind: str
    message: str

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        known = errors.explain(error)
        return cls(known.kind, str(known))

    def as_error(self) -> errors.RecorderError:
        return errors.rebuild(self.kind, self.message)


# What a process can be started for.


class Record(Call[RecordingStatus], frozen=True):
    """Makes a recording, and returns its last status."""

    name: str
    spec: RecordingSpec


class TakeScreenshot(Call[Screenshot], frozen=True):
    """Saves one picture of a source."""

    spec: ScreenshotSpec


class ListSources(Call[Sources], frozen=True):
    """Lists what can be recorded on a display."""

    source: SourceSpec


class Examine(Call[list[Check]], frozen=True):
    """Runs the checks of `doctor`."""

    source: SourceSpec


class Save(Call[Saved], frozen=True):
    """Writes a replay buffer to a file."""

    spec: SaveSpec
    until: float | None  # in the buffer's time; None is its end


class MakeClip(Call[Clip], frozen=True):
    """Makes a new file from existing footage."""

    spec: ClipSpec


class FindText(Call[Found], frozen=True):
    """Searches existing footage for a text."""

    spec: FindSpec


class Recover(Call[list[Segment]], frozen=True):
    """Finds the segments that a crashed recording has left."""

    spec: SegmentsSpec


Task = Recover | FindText | MakeClip | Record | TakeScreenshot | ListSources | Examine | Save

# What a running process can be asked.


class GetStatus(Call[RecordingStatus | None], frozen=True):
    """Asks for the recording's status. A process that does another job answers None."""


class Pause(Call[RecordingStatus], frozen=True):
    """Pauses the recording."""


class Resume(Call[RecordingStatus], frozen=True):
    """Resumes the recording."""


class AddMark(Call[Mark], frozen=True):
    """Adds a mark at this moment, or at an earlier reading of the monotonic `clock`."""

    label: str | None
    data: Any = None
    clock: float | None = None


class SavePicture(Call[str], frozen=True):
    """Writes the latest frame as a PNG, and returns its path."""

    destination: Destination


class Flush(Call[float], frozen=True):
    """Brings the replay buffer up to this moment, and returns the moment's time in it."""


Command = GetStatus | Pause | Resume | AddMark | SavePicture | Flush

# From the supervisor.


class Job(Message, frozen=True):
    """Tells a new process what to do."""

    task: Task
    session: dict[str, str] | None  # the caller's desktop; None keeps the supervisor's
    verbose: bool


class Request(Message, frozen=True):
    """Carries a command to a running process. Its `Reply` has the same `id`."""

    id: int
    command: Command


class Stop(Message, frozen=True):
    """Tells a process to end its job. It has no reply, but `Done` follows."""

    reason: Reason
    discard: bool = False


ToChild = Job | Request | Stop

# To the supervisor.

if TYPE_CHECKING:
    AnyEvent = Event
else:
    AnyEvent = functools.reduce(operator.or_, Event.__subclasses__())


class Ready(Message, frozen=True):
    """Says that a new process is there, and waits for its `Job`."""

    pid: int


class Reply(Message, frozen=True):
    """Answers one `Request`."""

    id: int
    result: Any = None
    failure: Failure | None = None


class Notice(Message, frozen=True):
    """Reports a recording's event, with its status at that moment."""

    event: AnyEvent
    status: RecordingStatus


class LogLine(Message, frozen=True):
    """Passes one line of the job's log to the supervisor's."""

    level: int
    logger: str
    text: str


class Done(Message, frozen=True):
    """Reports how the job has ended. It is the child's last message."""

    result: Any = None
    failure: Failure | None = None


class Exited(Message, frozen=True):
    """Reports the child's exit status. The fork server sends it, as the child's parent."""

    status: int


ToSupervisor = Ready | Reply | Notice | LogLine | Done | Exited
