"""What every output offers, and what the writers of files offer."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple, Protocol

from recorder.events import Emit, OutputRestored
from recorder.media.packet import Annotation, Item, Packet, Tracks
from recorder.outputs.storage import Hooks
from recorder.results import StreamStatus
from recorder.system.liveness import Watchdog
from recorder.system.logs import Warnings


class SizeLimitReached(Exception):
    """The next packet would make the file larger than its `max_size`."""


class OutputContext(NamedTuple):
    """What an output is given when it is opened."""

    tracks: Tracks
    emit: Emit
    warnings: Warnings
    watchdog: Watchdog
    fail: Callable[[Exception], None]  # tells the recording that this output has ended
    has_failed: Callable[[], bool]  # whether the recording is ending by a fault
    replay_memory: int | None = None  # the descriptor of a replay buffer's ring

    def hooks(self, make_room: Callable[[], bool] = lambda: False) -> Hooks:
        def restored(path: str) -> None:
            self.warnings.add(f"the file was deleted, so its footage was saved anew in {path}")
            self.emit(OutputRestored(path))

        return Hooks(make_room, restored)


class OutputStatus(NamedTuple):
    """What an output has written so far. A field that does not apply to it is None."""

    frames: int = 0
    duration: float = 0.0
    bytes: int = 0
    path: str | None = None
    replay: float | None = None
    stream: StreamStatus | None = None
    oldest: float | None = None
    disk_used: int | None = None  # by a series, this counts the files of earlier runs too


class Output(ABC):
    """Takes a recording's packets. Any thread may call it.

    Only `wait_for_start` and `close` ever block.
    """

    @abstractmethod
    def write(self, item: Item) -> None:
        """Takes a packet or an annotation. The first frame is a keyframe."""

    def wants_keyframe(self, time: float) -> bool:
        """Returns whether the frame at that time should be a keyframe."""
        return False

    def is_backed_up(self) -> bool:
        """Returns whether capture must drop frames, because too many wait for this output."""
        return False

    @abstractmethod
    def wait_for_start(self, timeout: float) -> bool:
        """Returns True once the first frame has arrived, or never will."""

    @abstractmethod
    def status(self) -> OutputStatus: ...

    def close(self, discard: bool) -> None:  # noqa: B027
        """Finishes what it has written, or deletes it."""


class Writer(Protocol):
    """Puts items on disk, and may block. One thread at a time uses it."""

    @property
    def path(self) -> str: ...

    @property
    def bytes(self) -> int: ...

    def write(self, item: Item) -> None: ...

    def follow(self) -> None:
        """Notices a rename or a deletion while nothing is written, as in a pause."""

    def close(self, discard: bool) -> None: ...


class WriterWrapper:
    """A writer that passes all calls on to another. A subclass adds `write`."""

    def __init__(self, inner: Writer) -> None:
        self._inner = inner

    @property
    def path(self) -> str:
        return self._inner.path

    @property
    def bytes(self) -> int:
        return self._inner.bytes

    def follow(self) -> None:
        self._inner.follow()

    def close(self, discard: bool) -> None:
        self._inner.close(discard)


def heard_at(packet: Packet, tracks: Tracks) -> float:
    """Returns an audio packet's time for cuts. A cut at T begins with the first one from T on.

    Players skip the priming at the start of a file, so that packet also ends the file before,
    cut down to the priming. Every sample is then heard once, within half a packet of its time.
    """
    middle = packet.pts + tracks.priming(packet.track) + packet.duration // 2
    return packet._replace(pts=middle).time


class Excerpt(WriterWrapper):
    """Makes a stretch out of the middle of a recording look like a recording of its own."""

    def __init__(self, inner: Writer, tracks: Tracks, start: float) -> None:
        super().__init__(inner)
        self._tracks = tracks
        self._start = start
        self._zeros: dict[int, int] = {}

    def write(self, item: Item) -> None:
        if isinstance(item, Annotation):
            self._inner.write(item._replace(time=max(0.0, item.time - self._start)))
        else:
            if item.track not in self._zeros:
                self._zeros[item.track] = self._zero_for(item)
            self._inner.write(item._replace(pts=item.pts - self._zeros[item.track]))

    def _zero_for(self, first: Packet) -> int:
        """Returns the pts that becomes 0. Audio that begins well after the cut keeps its delay."""
        heard = first.pts + self._tracks.priming(first.track)
        cut = round(self._start / first.time_base)
        return cut if first.track and heard - cut > first.duration else heard
