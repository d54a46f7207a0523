"""Each kind of output: its spec, and when OUT and the options ask for it."""

import os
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
    text: bool = False  # whether each one's text is read once it is closed
    text_model: str | None = None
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
            raise DoesNotApply(
                key, f"with {key}, OUT is a folder, but {self.output} is the name of a video file"
            )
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

    def refuse(self, what: str, *keys: str) -> None:
        """Raises if one of these options is set. `what` is the kind of OUT that cannot take it."""
        for key in keys:
            if getattr(self.options, key):
                raise DoesNotApply(key, f"{key} does not apply to {what}")


def _spec_of_out(request: OutputRequest) -> OutputSpec | None:
    """Returns the output that OUT stands for, or None if only a replay or a stream is wanted."""
    output, options, format, if_exists, series = request
    index = request.has_index
    if output and paths.is_pipe(output):
        request.refuse("a pipe", "sequence", "segment", "max_size", "index", *_RETENTION)
        if not FORMATS[format].is_video_file:
            raise UsageError(f"{format} cannot go into a pipe: use --container mp4, mkv or webm")
        return PipeSpec(output, format)
    if options.sequence:
        request.refuse("a sequence", *_NEED_VIDEO, *_RETENTION)
        folder = request.folder("sequence", paths.dated_name("sequence"))
        return SequenceSpec(folder, index, options.max_size)
    if format == "gif":
        request.refuse("a GIF", *_NEED_VIDEO, *_RETENTION)
        return GifSpec(request.file(), index, options.max_size)
    if format == "m3u8":
        request.refuse("an HLS playlist", "max_size", "index")
        if resumes := if_exists == IfExists.NUMBER:  # Viewers know the playlist by its name.
            request = request._replace(if_exists=IfExists.REPLACE)
        return HlsSpec(request.file(), *request.segments(_HLS_SEGMENT), resumes)
    if options.segment:
        request.refuse("segments; --keep-size limits those", "max_size")
        folder = request.folder("segment", "")
        text = options.text, options.text_model
        return SegmentsSpec(folder, format, index, series, *request.segments(), *text)
    if output is None and (options.replay or options.stream):
        request.refuse("a recording with no OUT", *_RETENTION, "max_size")
        return None
    request.refuse("one file; add --segment", *_RETENTION)
    return FileSpec(request.file(), format, index, options.max_size)


def outputs_for(request: OutputRequest) -> list[OutputSpec]:
    options, out = request.options, _spec_of_out(request)
    outputs = [out] if out else []
    if not isinstance(out, SegmentsSpec):
        request.refuse("a recording without --segment; `recorder find` reads any video", "text")
    if options.replay:
        format = request.format if FORMATS[request.format].is_video_file else "mp4"
        saves = format, options.file_mode, request.has_index
        outputs.append(ReplaySpec(options.replay, options.replay_size, *saves))
    if options.stream:
        outputs.append(StreamSpec(options.stream, is_alone=not outputs))
    return outputs
