"""Every message between a supervisor and the process that does a job for it.

The child says `Ready`, and only then is sent its `Job`. So a job that the supervisor has given up
on is never begun. `Request`s get a `Reply` each, and `Done` is the child's last word.
"""

import functools
import operator
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar, cast

import msgspec
from msgspec import Struct

from recorder import errors
from recorder.config.destinations import Destination
from recorder.config.spec import ClipSpec, RecordingSpec, SaveSpec, ScreenshotSpec, SourceSpec
from recorder.events import Event
from recorder.results import Check, Clip, Mark, Reason, RecordingStatus, Saved, Screenshot, Sources

R = TypeVar("R")


def _any_subclass(base: type) -> Any:
    return functools.reduce(operator.or_, base.__subclasses__())


def decode(value: object, kind: Any) -> Any:
    """Makes that type of a JSON value. The only type that needs the hook is Fraction."""
    return msgspec.convert(value, kind, dec_hook=lambda custom, text: custom(text))


class Message(Struct, frozen=True, tag=True):
    pass


class Call(Message, Generic[R], frozen=True):
    """A message that has a result."""

    result_type: ClassVar[Any]

    def read_result(self, value: object) -> R:
        return cast(R, decode(value, self.result_type))


class Failure(Struct, frozen=True):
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
    name: str
    spec: RecordingSpec
    result_type = RecordingStatus


class TakeScreenshot(Call[Screenshot], frozen=True):
    spec: ScreenshotSpec
    result_type = Screenshot


class ListSources(Call[Sources], frozen=True):
    source: SourceSpec
    result_type = Sources


class Examine(Call[list[Check]], frozen=True):
    source: SourceSpec
    result_type = list[Check]


class Save(Call[Saved], frozen=True):
    spec: SaveSpec
    until: float | None  # in the buffer's time; None is its end
    result_type = Saved


class MakeClip(Call[Clip], frozen=True):
    spec: ClipSpec
    result_type = Clip


Task = MakeClip | Record | TakeScreenshot | ListSources | Examine | Save

# What a running process can be asked.


class GetStatus(Call[RecordingStatus | None], frozen=True):
    result_type = RecordingStatus | None


class Pause(Call[RecordingStatus], frozen=True):
    result_type = RecordingStatus


class Resume(Call[RecordingStatus], frozen=True):
    result_type = RecordingStatus


class AddMark(Call[Mark], frozen=True):
    label: str | None
    data: Any = None
    result_type = Mark


class SavePicture(Call[str], frozen=True):
    """Writes the latest frame as a PNG, and returns its path."""

    destination: Destination
    result_type = str


class Flush(Call[float], frozen=True):
    """Brings the replay buffer up to this moment, and returns the moment's time in it."""

    result_type = float


Command = GetStatus | Pause | Resume | AddMark | SavePicture | Flush

# From the supervisor.


class Job(Message, frozen=True):
    task: Task
    session: dict[str, str] | None  # the caller's desktop; None keeps the supervisor's
    verbose: bool


class Request(Message, frozen=True):
    id: int
    command: Command


class Stop(Message, frozen=True):
    """It has no reply: `Done` follows."""

    reason: Reason
    discard: bool = False


ToChild = Job | Request | Stop

# To the supervisor.

if TYPE_CHECKING:
    AnyEvent = Event
else:
    AnyEvent = _any_subclass(Event)


class Ready(Message, frozen=True):
    pid: int


class Reply(Message, frozen=True):
    id: int
    result: Any = None
    failure: Failure | None = None


class Notice(Message, frozen=True):
    event: AnyEvent
    status: RecordingStatus


class LogLine(Message, frozen=True):
    level: int
    logger: str
    text: str


class Done(Message, frozen=True):
    result: Any = None
    failure: Failure | None = None


class Exited(Message, frozen=True):
    """From the fork server, which is the child's parent."""

    status: int


ToSupervisor = Ready | Reply | Notice | LogLine | Done | Exited
