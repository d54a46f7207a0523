"""What the verbs return. On the wire each is a JSON object with the same fields."""

from enum import StrEnum, auto

from msgspec import Struct

FAILURE_MARK = "failure"  # A test's video has this where the test failed.


class _Word(StrEnum):
    """An enum that users' programs see as the plain strings that the manual lists."""

    def __repr__(self) -> str:
        return repr(self.value)


class State(_Word):
    """The stage of its life that a recording is in."""

    WAITING = auto()  # A login recording is between two tries.
    STARTING = auto()
    RECORDING = auto()
    PAUSED = auto()
    STOPPING = auto()
    STOPPED = auto()
    FAILED = auto()


class Reason(_Word):
    """Why a recording ended."""

    STOP = auto()
    QUIT = auto()
    SIGNAL = auto()
    ORPHANED = auto()  # Its supervisor has gone.
    DURATION = auto()
    MAX_SIZE = auto()
    WINDOW_CLOSED = auto()
    SHARE_ENDED = auto()
    DISPLAY_LOST = auto()
    NO_DISPLAY = auto()
    REFUSED = auto()
    DISK_FULL = auto()
    CRASHED = auto()
    HUNG = auto()
    ERROR = auto()

    @property
    def in_words(self) -> str:
        words = {
            Reason.STOP: "it was told to stop",
            Reason.DURATION: "it reached its duration",
            Reason.MAX_SIZE: "it reached its max_size",
            Reason.WINDOW_CLOSED: "its window was closed (window_closed)",
            Reason.SHARE_ENDED: "the screen share was ended (share_ended)",
            Reason.SIGNAL: "its process got a signal",
        }
        return words.get(self, self.value)


class StreamState(_Word):
    """The state of a stream's connection to its server."""

    CONNECTING = auto()
    LIVE = auto()
    RECONNECTING = auto()


class AudioLevel(Struct, frozen=True):
    """The device and the loudness of one audio input."""

    name: str  # as it was asked for
    device: str | None  # None while there is none to listen to
    level: float  # the latest peak, in dBFS; -100 is silence


class StreamStatus(Struct, frozen=True):
    """How a recording's stream is doing."""

    address: str  # without the path, which holds the key
    state: StreamState
    problem: str | None = None


class RecordingStatus(Struct, frozen=True, kw_only=True):
    """All that is known about one recording at one moment."""

    name: str
    state: State = State.STARTING
    output: str | None = None
    duration: float = 0.0  # seconds of footage
    frames: int = 0
    dropped: dict[str, int] = {}  # by cause
    capture: str | None = None  # the route by which frames come
    convert: str | None = None
    encoder: str | None = None
    width: int = 0
    height: int = 0
    bytes: int = 0
    source: str | None = None
    audio: list[AudioLevel] = []
    replay: float | None = None  # seconds in the buffer
    stream: StreamStatus | None = None
    input: str | None = None  # the level that is listened to
    last_change: float | None = None  # Unix time
    display_responding: bool | None = None
    oldest_footage: float | None = None  # Unix time, for segments
    disk_used: int | None = None  # bytes; for segments, those of the whole series
    waiting_for: str | None = None  # while it is starting
    notes: list[str] = []  # its warnings
    problems: list[str] = []  # those of them that make `check` fail
    pid: int | None = None
    reason: Reason | None = None
    error: str | None = None


class Saved(Struct):
    """The file that `save` has written from a replay buffer."""

    output: str
    duration: float
    frames: int
    bytes: int
    notes: list[str] = []


class Gap(Struct):
    """A stretch of the wall clock with no footage: a pause, a restart, or a missing file."""

    start: float
    end: float


class Covered(Struct):
    """A stretch of a clip in which `redact` has covered a text."""

    redact: int  # which of the texts, counted from 1
    time: float
    duration: float
    box: tuple[int, int, int, int]  # at its start, in the source's picture


class Match(Struct):
    """One stay of a text on the screen. For `wait_text`, only `wall`, `box` and `text` apply."""

    video: str | None
    time: float
    duration: float
    wall: float | None  # Unix time; None if the video does not say when it was recorded
    box: tuple[int, int, int, int]  # x, y, width and height
    text: str  # the whole line, as it was read

    @property
    def center(self) -> tuple[int, int]:
        x, y, width, height = self.box
        return x + width // 2, y + height // 2


class Found(Struct):
    """What `find` has found in one source, and why it has left files out."""

    matches: list[Match]
    notes: list[str]


class Clip(Struct):
    """The file that `clip` has made."""

    output: str
    duration: float
    frames: int
    bytes: int
    width: int
    height: int
    start: float | None  # Unix time; None if the source does not say when it was recorded
    end: float | None
    gaps: list[Gap]
    notes: list[str]
    covered: list[Covered] = []


class Download(Struct):
    """A file that waits in the daemon to be fetched."""

    token: str
    name: str
    bytes: int


class Health(Struct):
    """The verdict of `check` on one recording."""

    name: str
    ok: bool
    detail: str
    restarts: int | None = None  # of a login recording, since the daemon began
    dropped: int | None = None
    last_change_age: float | None = None
    oldest_footage_age: float | None = None
    disk_used: int | None = None


class Mark(Struct, omit_defaults=True):
    """A mark that has been added to a recording."""

    name: str  # of the recording
    label: str
    time: float  # in the recording
    notes: list[str] = []


class Status(Struct, kw_only=True):
    """The daemon's recordings, both running and ended."""

    recordings: list[RecordingStatus]
    ended: list[RecordingStatus]  # the latest few, oldest first
    pid: int
    version: str


class Screenshot(Struct):
    """The picture that `screenshot` has saved."""

    output: str
    width: int
    height: int
    notes: list[str]


class Monitor(Struct):
    """A monitor that can be recorded."""

    number: int
    name: str
    region: str
    primary: bool = False


class Window(Struct):
    """A window that can be recorded."""

    id: str
    title: str
    size: str | None  # Wayland does not say.


class AudioDevice(Struct):
    """An audio device that can be recorded."""

    name: str
    description: str
    default_for: list[str]  # system, mic


class Sources(Struct, kw_only=True):
    """Everything that can be recorded on one display."""

    display: str
    size: str | None  # The portal tells nothing until the user has agreed.
    monitors: list[Monitor]
    windows: list[Window] = []
    audio: list[AudioDevice] = []


class Check(Struct):
    """One finding of `doctor`."""

    name: str
    verdict: str  # ok, note or fail
    detail: str
    remedy: str | None = None
