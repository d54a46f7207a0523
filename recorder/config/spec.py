"""What a job will do, with nothing left to decide. Every rule looks at this, not at the request."""

from enum import StrEnum, auto
from fractions import Fraction

from recorder.config.destinations import Destination, Spec
from recorder.config.option import shown
from recorder.config.outputs import (
    DiskSpec,
    FileSpec,
    GifSpec,
    OutputSpec,
    ReplaySpec,
    SegmentsSpec,
    StreamSpec,
)
from recorder.config.parsers import ACTIVE
from recorder.errors import StateError
from recorder.media.geometry import Rect, Scale, Size
from recorder.media.levels import InputLevel


class Owner(Spec, frozen=True):
    """The command whose window is to be recorded."""

    pid: int
    marker: str  # NAME=VALUE in its environment, which also its orphans inherit


class Route(StrEnum):
    """The way by which a screen's frames come."""

    MEMORY = auto()
    TEXTURE = auto()  # on X11
    DMABUF = auto()  # on Wayland


class SourceSpec(Spec, frozen=True):
    """Which part of which display to capture, and when to begin."""

    display: str | None = None
    monitor: str | None = None
    region: Rect | None = None
    window: str | None = None
    masks: tuple[Rect, ...] = ()  # on the desktop
    window_masks: tuple[Rect, ...] = ()
    wait: float | None = None
    cursor: bool = True
    fps: Fraction = Fraction(60)
    capture: Route | None = None  # None is the best that works.
    owner: Owner | None = None  # The window must be this command's.
    is_virtual: bool = False
    authorization: bytes | None = None  # for an X display that XAUTHORITY does not know
    select: bool = False
    delay: float | None = None

    @property
    def follows_focus(self) -> bool:
        """Whether it names a window or a monitor as the active one."""
        return ACTIVE in (self.window, self.monitor)


class VideoSpec(Spec, frozen=True):
    """How pictures are scaled, converted and encoded."""

    size: Size | Scale | None  # None is the source's
    convert: str
    codec: str
    encoder: str | None
    quality: int  # a quantiser
    effort: str
    max_bitrate: int | None = None  # of the video alone, in bits a second


class TimingSpec(Spec, frozen=True):
    """When frames are taken, and when the recording ends."""

    fps: Fraction
    constant_rate: bool = False
    duration: float | None = None
    heartbeat: float | None = None  # the most seconds between two frames
    repeat_changes: bool = False  # whether a repeat follows each change at once
    segment: float | None = None  # a whole number of ticks


class AudioSpec(Spec, frozen=True):
    """Which audio devices are recorded, and how they are encoded."""

    devices: tuple[str, ...]
    separate_tracks: bool
    encoder: str
    mono: bool = False


class InputSpec(Spec, frozen=True):
    """Which clicks and keys are recorded, and where they go."""

    level: InputLevel
    is_kept: bool  # in the index
    is_shown: bool  # on the picture

    @property
    def drawn(self) -> InputLevel | None:
        return self.level if self.is_shown else None


class Delivery(Spec, frozen=True):
    """What is done with a file once it is complete."""

    format: str = "mp4"
    fit: int | None = None
    copy: bool = False


class RecordingSpec(Spec, frozen=True):
    """A whole recording, from its source to its outputs."""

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
    delivery: Delivery = Delivery()  # for its one file, and for each save of its replay

    @property
    def on_disk(self) -> list[DiskSpec]:
        return [output for output in self.outputs if isinstance(output, DiskSpec)]

    @property
    def replay(self) -> ReplaySpec | None:
        return next((output for output in self.outputs if isinstance(output, ReplaySpec)), None)

    @property
    def has_one_file(self) -> bool:
        return isinstance(self.outputs[0], FileSpec | GifSpec)

    @property
    def segments(self) -> SegmentsSpec | None:
        return next((output for output in self.outputs if isinstance(output, SegmentsSpec)), None)

    def max_bitrate_for(self, output: OutputSpec) -> int | None:
        """Returns an output's ceiling. If there is a stream, no other output has one."""
        streams = [one for one in self.outputs if isinstance(one, StreamSpec)]
        return self.video.max_bitrate if output in (streams or self.outputs) else None

    def check_room_for_mark(self, made: int) -> None:
        if made == self.max_marks:
            raise StateError(
                f"an MP4 holds at most {made} chapters: for more, record to .mkv or add --index"
            )


class SaveSpec(Spec, frozen=True):
    """A save of a replay buffer to a file."""

    file: FileSpec
    last: float
    is_exact: bool  # Otherwise it begins at the keyframe before, and nothing is encoded anew.
    video: VideoSpec
    allowed_input: InputLevel | None = InputLevel.KEYS  # the most that its index or picture holds
    delivery: Delivery = Delivery()


class FootageSpec(Spec, frozen=True, kw_only=True):
    """The base of the jobs that read existing footage."""

    source: str
    series: str | None = None
    root: str | None = None  # Nothing outside this folder may be read.
    allowed_input: InputLevel | None = InputLevel.KEYS  # the most that the picture may show
    text_model: str | None = None

    def __repr__(self) -> str:
        """Leaves out the texts that are looked for, since specs are logged."""
        fields = (f"{key}={shown(key, getattr(self, key))!r}" for key in self.__struct_fields__)
        return f"{type(self).__name__}({', '.join(fields)})"


class FindSpec(FootageSpec, frozen=True, kw_only=True):
    """A search for a text, perhaps only between two moments."""

    query: str
    start: str | None = None
    end: str | None = None


class ClipSpec(FootageSpec, frozen=True, kw_only=True):
    """A new file that is made from existing footage."""

    destination: Destination
    format: str  # a container, or png or jpeg
    input: InputLevel | None = InputLevel.SHORTCUTS  # the most that it passes on
    # Moments are given as text. None is the start or the end of the footage.
    stretches: tuple[tuple[str | None, str | None], ...] = ((None, None),)
    at: str | None = None
    skip_idle: float | None = None
    fit: int | None = None
    audio: bool = True
    mono: bool = False
    separate_tracks: bool | None = True  # None mixes them if the source is a recording of ours.
    region: Rect | None = None
    speed: float = 1.0
    copy: bool = False
    captions: bool = False
    masks: tuple[Rect, ...] = ()
    redact: tuple[str, ...] = ()
    constant_rate: bool = False
    # Each of the rest is as the source has it, unless it is set.
    size: Size | Scale | None = None
    fps: Fraction | None = None
    quality: int | None = None
    codec: str | None = None
    index: bool | None = None

    @property
    def changes_pictures(self) -> bool:
        return bool(self.masks or self.region or self.redact)


class ScreenshotSpec(Spec, frozen=True):
    """One picture of a source, and the file that it goes to."""

    source: SourceSpec
    size: Size | Scale | None
    destination: Destination
    format: str
    copy: bool = False
