"""Each kind of output: its spec, and when OUT and the options ask for it."""

import os
from collections.abc import Callable
from typing import ClassVar, NamedTuple

from recorder.config import paths
from recorder.config.destinations import Destination, IfExists, Spec, extension_of, file_destination
from recorder.config.formats import FORMATS
from recorder.config.options import Options
from recorder.errors import UsageError
from recorder.media.clock import Pacer

# Chromium joins three segments from the end and buffers 10 s. If that takes the last segment before
# playing has begun, it fails. So two segments must last longer than that.
_HLS_SEGMENT = 6.0
_NEED_VIDEO = ("audio", "replay", "segment", "stream", "codec", "encoder")
_RETENTION = ("keep_size", "keep_for")


class _Output(Spec, frozen=True):
    needs_many_keyframes: ClassVar[bool] = False


class DiskSpec(_Output, frozen=True):
    """The base of the outputs that write to a disk."""

    destination: Destination
    # A series may hold weeks of footage, so `stop --discard` deletes one only if it is named.
    is_series: ClassVar[bool] = False


class FileSpec(DiskSpec, frozen=True):
    """One video file."""

    format: str
    index: bool
    max_size: int | None = None


class Retention(Spec, frozen=True):
    """The limits past which the oldest segments are deleted."""

    keep_size: int | None = None
    keep_for: float | None = None


class SegmentsSpec(DiskSpec, frozen=True):
    """A folder of video files that each last `length` seconds."""

    format: str
    index: bool
    series: str
    length: float
    retention: Retention
    is_series = True


class HlsSpec(DiskSpec, frozen=True):
    """An HLS playlist and its segments."""

    length: float
    retention: Retention
    resumes: bool  # whether it goes on in the same playlist after a fault
    is_series = True


class GifSpec(DiskSpec, frozen=True):
    """One GIF file."""

    index: bool
    max_size: int | None


class SequenceSpec(DiskSpec, frozen=True):
    """A folder of numbered PNG frames."""

    index: bool
    max_size: int | None


class PipeSpec(_Output, frozen=True):
    """A video that is written into a pipe."""

    path: str  # a FIFO, or STANDARD_OUTPUT
    format: str


class ReplaySpec(_Output, frozen=True):
    """A buffer that keeps the latest footage in memory."""

    seconds: float
    max_bytes: int
    # These three apply to the files that are saved from it.
    format: str
    file_mode: int
    index: bool
    needs_many_keyframes = True


class StreamSpec(_Output, frozen=True):
    """A live stream to a server."""

    url: str
    is_alone: bool = False  # Then a stream that never gets through is a failure.
    needs_many_keyframes = True

    def __repr__(self) -> str:
        return "StreamSpec(…)"  # The URL holds a key, and specs are logged.


OutputSpec = (
    PipeSpec | FileSpec | SegmentsSpec | HlsSpec | GifSpec | SequenceSpec | ReplaySpec | StreamSpec
)


class DoesNotApply(UsageError):
    """An option that does not go with this OUT."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


class OutputRequest(NamedTuple):
    """What a recording is asked to write."""

    output: str | None
    options: Options
    format: str
    if_exists: IfExists
    series: str

    @property
    def has_index(self) -> bool:
        return self.options.index or self.options.input is not None

    def file(self) -> Destination:
        return file_destination(
            self.output, self.options.file_mode, self.if_exists, "recording", self.format
        )

    def folder(self, key: str, default_name: str) -> Destination:
        if extension_of(self.output) in FORMATS:
            raise DoesNotApply(key, f"with {key}, OUT is a folder, not {self.output}")
        path = self.output or os.path.join(paths.recordings_folder(), default_name)
        return Destination(path, self.options.file_mode, self.if_exists)

    def segments(self, default_length: float = 0) -> tuple[float, Retention]:
        """Returns the length and limits. The length is in whole ticks, so cuts fall on frames."""
        options = self.options
        length = options.segment or default_length
        if options.keep_for and options.keep_for < length:
            raise UsageError(f"keep_for is {options.keep_for:g} s, which is less than one segment")
        tick = Pacer(options.fps, options.cfr).time_base
        length = float(max(1, round(length / tick)) * tick)
        return length, Retention(options.keep_size, options.keep_for)


def _plain_file(request: OutputRequest) -> OutputSpec:
    return FileSpec(request.file(), request.format, request.has_index, request.options.max_size)


def _pipe(request: OutputRequest) -> OutputSpec:
    assert request.output
    if not FORMATS[request.format].is_video_file:
        raise UsageError(
            f"{request.format} cannot go into a pipe: use --container mp4, mkv or webm"
        )
    return PipeSpec(request.output, request.format)


def _gif(request: OutputRequest) -> OutputSpec:
    return GifSpec(request.file(), request.has_index, request.options.max_size)


def _sequence(request: OutputRequest) -> OutputSpec:
    folder = request.folder("sequence", paths.dated_name("sequence"))
    return SequenceSpec(folder, request.has_index, request.options.max_size)


def _segments(request: OutputRequest) -> OutputSpec:
    folder, index = request.folder("segment", ""), request.has_index
    return SegmentsSpec(folder, request.format, index, request.series, *request.segments())


def _hls(request: OutputRequest) -> OutputSpec:
    if resumes := request.if_exists == IfExists.NUMBER:  # Viewers know the playlist by its name.
        request = request._replace(if_exists=IfExists.REPLACE)
    return HlsSpec(request.file(), *request.segments(_HLS_SEGMENT), resumes)


class _Kind(NamedTuple):
    """One thing that OUT can be."""

    description: str
    applies: Callable[[OutputRequest], object]
    refused_options: tuple[str, ...]
    build: Callable[[OutputRequest], OutputSpec] | None
    codec: str | None = None  # if the options do not choose it


# The first that applies is the one.
_KINDS = (
    _Kind(
        "a pipe",
        lambda r: paths.is_pipe(r.output),
        ("sequence", "segment", "max_size", "index", *_RETENTION),
        _pipe,
    ),
    _Kind(
        "a sequence", lambda r: r.options.sequence, (*_NEED_VIDEO, *_RETENTION), _sequence, "png"
    ),
    _Kind("a GIF", lambda r: r.format == "gif", (*_NEED_VIDEO, *_RETENTION), _gif),
    _Kind("an HLS playlist", lambda r: r.format == "m3u8", ("max_size", "index"), _hls),
    _Kind(
        "segments; --keep-size limits those", lambda r: r.options.segment, ("max_size",), _segments
    ),
    _Kind(
        "a recording with no OUT",
        lambda r: r.output is None and (r.options.replay or r.options.stream),
        (*_RETENTION, "max_size"),
        None,
    ),
    _Kind("one file; add --segment", lambda _: True, _RETENTION, _plain_file),
)


def outputs_for(request: OutputRequest) -> tuple[list[OutputSpec], str | None]:
    """Returns the specs of all outputs, and the codec if OUT decides that."""
    options, kind = request.options, next(kind for kind in _KINDS if kind.applies(request))
    for key in kind.refused_options:
        if getattr(options, key):
            raise DoesNotApply(key, f"{key} does not apply to {kind.description}")
    outputs = [kind.build(request)] if kind.build else []
    if options.replay:
        format = request.format if FORMATS[request.format].is_video_file else "mp4"
        outputs.append(
            ReplaySpec(
                options.replay, options.replay_size, format, options.file_mode, request.has_index
            )
        )
    if options.stream:
        outputs.append(StreamSpec(options.stream, is_alone=not outputs))
    return outputs, kind.codec
