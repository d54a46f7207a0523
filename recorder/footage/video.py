"""One recording on disk: closed, killed, or still being written."""

import contextlib
import fcntl
import itertools
import math
import os
from collections.abc import Iterator
from datetime import datetime
from fractions import Fraction
from functools import cached_property
from typing import Any, BinaryIO

import av
from av.container import InputContainer

from recorder.config.paths import index_path, is_inside
from recorder.errors import OutputError, RecorderError, UsageError
from recorder.footage.index import Index, Row
from recorder.footage.shots import ROUNDING, Shot, shots_of
from recorder.media.geometry import Size
from recorder.media.packet import (
    INPUT_TYPES,
    RGB_FORMAT,
    START_TAG,
    Annotation,
    AnnotationType,
    Packet,
    VideoTrack,
)
from recorder.media.wall_clock import Anchor, WallClock, read_trailer

# Before version 19, PyAV refuses a file with a tag that is not UTF-8 unless it is told otherwise.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__ < "19" else {}
# Other formats, such as playlists, can make FFmpeg open further files.
_OPEN_OPTIONS = {"format_whitelist": "mov,matroska,gif"}
_USUAL_FPS = Fraction(60)
_LONGEST_START = 10.0  # from the first frame until the file's clock runs
_LONGEST_CLOSE = 5.0
_LONGEST_LAST_FRAME = 1.0  # A packet need not say how long it lasts.
_AUDIO_PREROLL = 0.2  # A decoder needs the packets before the first that is heard.


class Video:
    """`close` frees its descriptor. It opens the file again if it is used after that."""

    def __init__(self, path: str, root: str | None = None) -> None:
        """With a `root`, it follows no link that leads out of that folder."""
        self.path = path
        self._handles = contextlib.ExitStack()
        self._container: InputContainer | None = None
        self._trailer: list[Anchor] = []
        if root and not (is_inside(path, root) and is_inside(index_path(path), root)):
            raise UsageError(f"{path} leads out of {root}")
        if os.path.exists(path) and not os.path.isfile(path):
            raise UsageError(f"{path} is not a video file")
        try:
            with self.reading():
                self._read_header(self._opened())
        except BaseException:
            self.close()
            raise

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        try:
            yield
        except RecorderError:
            raise
        except (av.InvalidDataError, av.ArgumentError, av.EOFError):
            raise OutputError(
                f"cannot read {self.path}: it is damaged, or not MP4, MKV, WebM or GIF"
            ) from None
        except (OSError, av.FFmpegError) as error:
            raise OutputError(f"cannot read {self.path}: {error.strerror}") from None

    def _open(self, handles: contextlib.ExitStack) -> InputContainer:
        file: BinaryIO = handles.enter_context(open(self.path, "rb"))  # noqa: SIM115
        self._trailer = read_trailer(file)
        # By its descriptor, FFmpeg reads it at full speed and takes no name for a URL.
        os.lseek(file.fileno(), 0, os.SEEK_SET)
        options = _OPEN_OPTIONS | {"fd": str(file.fileno())}
        container: InputContainer = av.open("fd:", "r", container_options=options, **_ANY_TAGS)
        return handles.enter_context(container)

    def _opened(self) -> InputContainer:
        self._container = self._container or self._open(self._handles)
        return self._container

    def close(self) -> None:
        self._container = None
        self._handles.close()

    def _read_header(self, container: InputContainer) -> None:
        if not container.streams.video or not container.streams.video[0].codec_context:
            raise OutputError(f"{self.path} holds no video")
        stream = container.streams.video[0]
        context, time_base = stream.codec_context, _fraction(stream.time_base)
        # The header has the limit that it was recorded with. The container has only a mean.
        fps = _fraction(context.framerate) if context.name in ("h264", "hevc") else _USUAL_FPS
        self.track = VideoTrack(
            context.codec.canonical_name,
            context.extradata or b"",
            Size(context.width, context.height),
            time_base,
            fps if 0 < fps <= 500 else _USUAL_FPS,
            RGB_FORMAT if context.format and context.format.is_rgb else context.pix_fmt or "",
        )
        self._reorders = bool(context.has_b_frames)
        self.audio = [
            (
                one.codec.canonical_name,
                one.metadata.get("title") or one.metadata.get("handler_name"),
            )
            for one in container.streams.audio
        ]
        tags = {key.lower(): value for key, value in container.metadata.items()}
        self._tag = tags.get(START_TAG)
        self.start = _unix_time(self._tag)  # None if it is not ours, or is a GIF
        self._chapters = [
            (float(one["start"] * _fraction(one["time_base"])), one["metadata"].get("title", ""))
            for one in container.chapters()
        ]
        self.duration = float((stream.duration or 0) * time_base)
        self.duration = self.duration or (container.duration or 0) / av.time_base
        self.is_cut_short = False  # as by a copy that was interrupted
        if not self.duration:  # A Matroska file learns its length only at the close.
            self.duration = max((packet.end for packet in self._packets(None)), default=0.0)
        elif not self._trailer:
            reach = self._reach(container, self.duration) or self._reach(container, 0)
            if reach < self.duration - _LONGEST_LAST_FRAME:
                self.duration, self.is_cut_short = reach, True
        if not self.duration or not all(self.track.size):
            raise OutputError(f"{self.path} holds no frames")

    def _reach(self, container: InputContainer, start: float) -> float:
        """Where its packets really end, or 0 if it has none from the keyframe before `start` on."""
        packets = self._demux(container, container.streams.video[0], start, with_audio=True)
        ends = ((one.pts + (one.duration or 0)) * one.time_base for one in packets)
        return float(max(ends, default=0))

    @property
    def is_being_written(self) -> bool:
        with contextlib.suppress(OSError), open(self.path, "rb") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False

    def checked_index(self) -> Index | None:
        """Raises if the file beside it is damaged, or belongs to another video."""
        if not os.path.lexists(index_path(self.path)):
            return None
        index = Index(index_path(self.path))
        first = index.first
        assert first
        if isinstance(first, Row):
            belongs = first.start == self._tag
        else:
            belongs = abs(first.wall - first.time - (self.start or 0)) < _LONGEST_START
            belongs |= bool(self._trailer[1:] and self.start and first.wall >= self.start)
        if not belongs:
            raise UsageError(f"{index.path} is the index of another video than {self.path}")
        return index

    @cached_property
    def index(self) -> Index | None:
        """None also if it cannot be used. The video then speaks for itself."""
        with contextlib.suppress(UsageError):
            return self.checked_index()
        return None

    @property
    def has_frame_rows(self) -> bool:
        return self.index is not None and self.index.has_frames

    @cached_property
    def clock(self) -> WallClock | None:
        """None if nothing says when it was recorded."""
        if self._trailer:
            return WallClock(self._trailer, self.duration)
        start, resumes = self.start, []
        if index := self.checked_index():  # Only that knows the pauses, so it must be sound.
            resumes = index.annotations(AnnotationType.RESUME)
            unpaused = resumes[0].time if resumes else math.inf
            frames = [row for row in index.frames(0, 0) if row.time < unpaused]
            # The first frame is older than the file's clock.
            start = min((row.wall - row.time for row in frames[1:] or frames), default=start)
        if start is None:
            return None
        anchors = [Anchor(0.0, start), *(Anchor(one.time, one.wall) for one in resumes)]
        return WallClock(anchors, self.duration)

    @property
    def may_hide_pauses(self) -> bool:
        """Whether it has no record of its pauses, and was last written well after its end."""
        if self._trailer or self.index or self.start is None:
            return False
        with self.reading():
            return os.stat(self.path).st_mtime > self.start + self.duration + _LONGEST_CLOSE

    @cached_property
    def marks(self) -> list[Annotation]:
        if self.index:
            return self.index.annotations(AnnotationType.MARK)
        clock = self.clock if self._chapters and self._trailer else None
        return [
            Annotation(AnnotationType.MARK, time, clock.wall_at(time) if clock else 0, None, label)
            for time, label in self._chapters
        ]

    def inputs(self, start: float = 0, end: float = math.inf) -> list[Annotation]:
        if not self.index:
            return []
        if start <= 0 and end >= self.duration:
            return self.index.annotations(*INPUT_TYPES)
        rows = (row for row in self.index.rows(start, end) if isinstance(row, Annotation))
        found = (row for row in rows if row.type in INPUT_TYPES and start <= row.time < end)
        return sorted(found, key=lambda row: row.time)

    def _demux(
        self, container: InputContainer, stream: Any, start: float | None, with_audio: bool = False
    ) -> Iterator[Any]:
        """From the keyframe before `start`, or from where the file stands, until it breaks off."""
        with self.reading():
            if start is not None:
                container.seek(math.floor(start / stream.time_base), stream=stream)
            with contextlib.suppress(av.InvalidDataError, av.EOFError):
                others = container.streams.audio if with_audio else ()
                for packet in container.demux([stream, *others]):
                    if packet.is_corrupt:
                        return
                    if packet.size and packet.pts is not None:
                        yield packet

    def _packets(self, start: float | None) -> Iterator[Packet]:
        container, time_base = self._opened(), self.track.time_base
        for one in self._demux(container, container.streams.video[0], start):
            yield Packet(0, bytes(one), one.pts, one.duration or 0, time_base, one.is_keyframe)

    def shots(self, start: float) -> Iterator[Shot]:
        """From the keyframe before that time. Only one such iterator may be in use."""
        with self.reading():
            if self._reorders:
                yield from self._reordered_shots(start)
            else:
                yield from shots_of(self._packets(start + ROUNDING), self.track, self.duration)

    def _reordered_shots(self, start: float) -> Iterator[Shot]:
        """For a recording that another program has encoded anew, with B-frames."""
        container = self._opened()
        stream = container.streams.video[0]
        container.seek(int(start / self.track.time_base), stream=stream)
        for frame, after in itertools.pairwise(itertools.chain(container.decode(stream), [None])):
            assert frame
            end = after.time if after else self.duration
            yield Shot(frame.time, end, _constant(frame), self.track)

    @cached_property
    def can_be_copied(self) -> bool:
        if self.start is None or self._reorders:
            return False
        with contextlib.ExitStack() as handles, self.reading():
            container = self._open(handles)
            first = next(self._demux(container, container.streams.video[0], None), None)
            # A cut by `ffmpeg -c copy` hides frames before its start.
            return first is not None and first.pts >= 0

    def audio_packets(self, number: int, start: float) -> Iterator[Any]:
        """PyAV's packets of that sound track, from a little before that time."""
        with contextlib.ExitStack() as handles, self.reading():
            container = self._open(handles)
            begin = start - _AUDIO_PREROLL
            # Matroska can seek only by its video.
            if begin > 0:
                container.seek(int(begin / self.track.time_base), stream=container.streams.video[0])
            for packet in self._demux(container, container.streams.audio[number], None):
                if packet.pts * packet.time_base >= begin:
                    yield packet


def _constant(frame: av.VideoFrame) -> Any:
    return lambda: frame


def _fraction(rational: Any) -> Fraction:
    return Fraction(rational.numerator, rational.denominator) if rational else Fraction(0)


def _unix_time(tag: str | None) -> float | None:
    try:
        return datetime.strptime(tag or "", "%Y-%m-%dT%H:%M:%S.%f%z").timestamp()
    except ValueError:
        return None
