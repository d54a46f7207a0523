"""What a job will do, with nothing left to decide. Every rule looks at this, not at the request."""

from enum import StrEnum, auto
from fractions import Fraction
from typing import ClassVar

from msgspec import Struct

from recorder.errors import StateError
from recorder.media.geometry import Rect, Scale, Size
from recorder.media.levels import InputLevel


class Spec(Struct, frozen=True, tag=True):
    """The base of them all. The tag lets a spec cross to another process as its own type."""


class IfExists(StrEnum):
    REFUSE = auto()
    REPLACE = auto()
    NUMBER = auto()  # NAME_2, NAME_3 and so on


class Destination(Spec, frozen=True):
    path: str
    mode: int
    if_exists: IfExists


class Owner(Spec, frozen=True):
    pid: int
    marker: str  # NAME=VALUE in its environment, which also its orphans inherit


class SourceSpec(Spec, frozen=True):
    display: str | None = None
    monitor: str | None = None
    region: Rect | None = None
    window: str | None = None
    masks: tuple[Rect, ...] = ()  # on the desktop
    window_masks: tuple[Rect, ...] = ()
    wait: float | None = None
    cursor: bool = True
    fps: Fraction = Fraction(60)
    texture: bool = False
    owner: Owner | None = None  # The window must be this command's.
    is_virtual: bool = False
    select: bool = False
    delay: float | None = None


class VideoSpec(Spec, frozen=True):
    size: Size | Scale | None  # None is the source's
    convert: str
    codec: str
    encoder: str | None
    quantiser: int
    effort: str
    max_bitrate: int | None = None  # of the video alone, in bits a second


class TimingSpec(Spec, frozen=True):
    fps: Fraction
    constant_rate: bool = False
    duration: float | None = None
    heartbeat: float | None = None  # the most seconds between two frames
    repeat_changes: bool = False  # whether a repeat follows each change at once
    segment: float | None = None  # a whole number of ticks


class AudioSpec(Spec, frozen=True):
    devices: tuple[str, ...]
    separate_tracks: bool
    encoder: str


class InputSpec(Spec, frozen=True):
    level: InputLevel
    is_kept: bool  # in the index
    is_shown: bool  # on the picture

    @property
    def drawn(self) -> InputLevel | None:
        return self.level if self.is_shown else None


class _Output(Spec, frozen=True):
    needs_many_keyframes: ClassVar[bool] = False


class DiskSpec(_Output, frozen=True):
    destination: Destination
    # A series may run for weeks, so a discard that was meant for another recording would be dire.
    is_series: ClassVar[bool] = False


class FileSpec(DiskSpec, frozen=True):
    format: str
    index: bool
    max_size: int | None = None


class Retention(Spec, frozen=True):
    keep_size: int | None = None
    keep_for: float | None = None


class SegmentsSpec(DiskSpec, frozen=True):
    format: str
    index: bool
    series: str
    length: float
    retention: Retention
    is_series = True


class HlsSpec(DiskSpec, frozen=True):
    length: float
    retention: Retention
    resumes: bool  # whether it goes on in the same playlist after a fault
    is_series = True


class GifSpec(DiskSpec, frozen=True):
    index: bool
    max_size: int | None


class SequenceSpec(DiskSpec, frozen=True):
    index: bool
    max_size: int | None


class PipeSpec(_Output, frozen=True):
    path: str  # a FIFO, or STANDARD_OUTPUT
    format: str


class ReplaySpec(_Output, frozen=True):
    seconds: float
    max_bytes: int
    # These three apply to the files that are saved from it.
    format: str
    file_mode: int
    index: bool
    needs_many_keyframes = True


class StreamSpec(_Output, frozen=True):
    url: str
    is_alone: bool = False  # Then a stream that never gets through is a failure.
    needs_many_keyframes = True

    def __repr__(self) -> str:
        return "StreamSpec(…)"  # The URL holds a key, and specs are logged.


OutputSpec = (
    PipeSpec | FileSpec | SegmentsSpec | HlsSpec | GifSpec | SequenceSpec | ReplaySpec | StreamSpec
)


class RecordingSpec(Spec, frozen=True):
    source: SourceSpec
    video: VideoSpec
    timing: TimingSpec
    audio: AudioSpec | None
    outputs: tuple[OutputSpec, ...]  # the first is the one whose progress the status shows
    max_marks: int | None
    verbose: bool
    input: InputSpec | None = None
    notify: bool | None = None  # None shows the tray icon and failures, and False nothing.
    unattended: bool = False  # Nobody waits for its start, so it begins even without its file.

    @property
    def on_disk(self) -> list[DiskSpec]:
        return [output for output in self.outputs if isinstance(output, DiskSpec)]

    @property
    def replay(self) -> ReplaySpec | None:
        return next((output for output in self.outputs if isinstance(output, ReplaySpec)), None)

    def max_bitrate_for(self, output: OutputSpec) -> int | None:
        """If there is a stream, the ceiling is for that alone, and spares the other outputs."""
        streams = [one for one in self.outputs if isinstance(one, StreamSpec)]
        return self.video.max_bitrate if output in (streams or self.outputs) else None

    def check_room_for_mark(self, made: int) -> None:
        if made == self.max_marks:
            raise StateError(f"an MP4 holds {made} chapters: for more, use .mkv or --index")


class SaveSpec(Spec, frozen=True):
    file: FileSpec
    last: float
    is_exact: bool  # Otherwise it begins at the keyframe before, and nothing is encoded anew.
    video: VideoSpec
    allowed_input: InputLevel | None = InputLevel.KEYS  # the most that its index or picture holds


class ClipSpec(Spec, frozen=True):
    source: str
    destination: Destination
    format: str  # a container, or png or jpeg
    series: str | None = None
    root: str | None = None  # Nothing outside this folder may be read.
    input: InputLevel | None = InputLevel.SHORTCUTS  # the most that it passes on
    allowed_input: InputLevel | None = InputLevel.KEYS  # the most that the picture may show
    # These three are moments, as text.
    start: str | None = None
    end: str | None = None
    at: str | None = None
    skip_idle: float | None = None
    fit: int | None = None
    audio: bool = True
    captions: bool = False
    masks: tuple[Rect, ...] = ()
    constant_rate: bool = False
    # Each of the rest is as the source has it, unless it is set.
    size: Size | Scale | None = None
    fps: Fraction | None = None
    quantiser: int | None = None
    codec: str | None = None
    index: bool | None = None


class ScreenshotSpec(Spec, frozen=True):
    source: SourceSpec
    size: Size | Scale | None
    destination: Destination
    format: str
