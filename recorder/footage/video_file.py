"""The pictures and the audio of one video file. Its times count from where a player begins."""

import contextlib
import itertools
import math
import os
import shutil
from collections.abc import Iterator
from fractions import Fraction
from functools import cache, cached_property, partial
from typing import Any, BinaryIO, NamedTuple

import av
from av.container import InputContainer
from av.stream import Disposition

from recorder.errors import OutputError, RecorderError
from recorder.footage.frames import ROUNDING, LazyFrame, lazy_frames
from recorder.footage.playback import Playback, losses, open_playback
from recorder.media.geometry import Size
from recorder.media.packet import BT709, RGB_FORMAT, SRGB, Packet, VideoTrack
from recorder.media.tags import Tags
from recorder.media.trailer import read_trailer

# Before version 19, PyAV refuses a file with a tag that is not UTF-8 unless it is told otherwise.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__ < "19" else {}
# Other formats, such as playlists, can make FFmpeg open further files.
_OPEN_OPTIONS = {"format_whitelist": "mov,matroska,gif"}
_HEADER_BYTES = 4096
_USUAL_FPS = Fraction(60)
_LONGEST_LAST_FRAME = 1.0  # A packet need not say how long it lasts.
_LONGEST_PADDING = 0.1  # Audio ends with a whole packet, so it may be this much longer.
_AUDIO_PREROLL = 0.2  # A decoder needs the packets before the first that is heard.


class StoredAudio(NamedTuple):
    """One of a file's audio tracks."""

    codec: str
    title: str | None
    is_mono: bool


class VideoFile:
    """Reads one video file. `close` frees the decoder, and a later use opens the file again."""

    def __init__(self, path: str, pinned_path: str | None = None) -> None:
        """Reads the header. Given a `pinned_path`, it reads that, and names `path` in errors."""
        self.path, self._readable = path, pinned_path or path
        self._handles = contextlib.ExitStack()
        self._container: InputContainer | None = None
        try:
            with self.reading():
                with open(self._readable, "rb") as file:
                    self.bytes = os.fstat(file.fileno()).st_size
                    # An MP4 has fragments until it is closed.
                    self.is_unfinished = b"mvex" in file.read(_HEADER_BYTES)
                    self._anchors, self._events = read_trailer(file)
                if not (self._anchors and self._read_header_without_decoding()):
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
                f"cannot read {self.path}: it is damaged, or not MP4, MOV, MKV, WebM or GIF"
            ) from None
        except (OSError, av.FFmpegError) as error:
            raise OutputError(f"cannot read {self.path}: {error.strerror}") from None

    def _open(self, handles: contextlib.ExitStack, **decoding: str) -> InputContainer:
        file: BinaryIO = handles.enter_context(open(self._readable, "rb"))  # noqa: SIM115
        # By its descriptor, FFmpeg reads it at full speed and takes no name for a URL.
        options = _OPEN_OPTIONS | {"fd": str(file.fileno())}
        container: InputContainer = av.open(
            "fd:", "r", options=decoding, container_options=options, **_ANY_TAGS
        )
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
        self.tags = Tags.read(container.metadata)
        self.origin = max(0.0, self._read_origin(container))
        self._playback = self._playback_if_needed(container)
        self.track = self._read_track(container)
        self.losses = losses(container, self._playback)
        self.audio = [
            StoredAudio(one.codec.canonical_name, _title(one), one.channels == 1)
            for one in _audio_tracks(container)
        ]
        self._chapters = [
            (float(one["start"] * _fraction(one["time_base"])), one["metadata"].get("title", ""))
            for one in container.chapters()
        ]
        self._chapters = [(max(0.0, time - self.origin), title) for time, title in self._chapters]
        self.is_cut_short = False  # as by a copy that was interrupted
        self.duration = self._read_end(container) - self.origin
        self.is_unfinished &= self.tags.is_ours and not self._anchors
        if self.duration <= 0 or not all(self.track.size):
            raise OutputError(f"{self.path} holds no frames")

    def _read_origin(self, container: InputContainer) -> float:
        """Returns the first time in the file. A piece of a longer video keeps its old times."""
        if self._anchors or container.start_time is not None:
            return (container.start_time or 0) / av.time_base
        with contextlib.ExitStack() as handles:  # FFmpeg does not tell it for every Matroska file.
            fresh = self._open(handles)
            first = next(self._demux(fresh, fresh.streams.video[0], None, with_audio=True), None)
            return float(first.pts * first.time_base) if first else 0.0

    def _read_header_without_decoding(self) -> bool:
        """Reads the header of a closed file of ours. Returns False if that is not H.264.

        FFmpeg decodes a picture to learn its pixel format, which is nine tenths of opening a file.
        """
        with contextlib.ExitStack() as handles:
            self._read_header(self._open(handles, skip_frame="all", probesize="32"))
        self.track = self.track._replace(pixel_format="yuv420p")
        return self.track.codec == "h264"

    def _playback_if_needed(self, container: InputContainer) -> Playback | None:
        """Returns a `Playback`, or None for an unaltered file of ours, which needs none."""
        if self._anchors:
            return None
        with contextlib.ExitStack() as handles:
            playback = open_playback(self._open(handles))
        context = container.streams.video[0].codec_context
        # Our tags also survive a run through FFmpeg.
        is_altered = context.has_b_frames or self.origin or (playback and playback.changes_geometry)
        is_altered = is_altered or context.pix_fmt not in ("yuv420p", RGB_FORMAT, "bgra")
        return playback if is_altered or not (self.tags.is_ours or context.name == "gif") else None

    def _read_track(self, container: InputContainer) -> VideoTrack:
        stream = container.streams.video[0]
        context, playback = stream.codec_context, self._playback
        # The header has the limit that it was recorded with. The container has only a mean.
        fps = _fraction(context.framerate) if context.name in ("h264", "hevc") else _USUAL_FPS
        is_rgb = bool(context.format and context.format.is_rgb)
        return VideoTrack(
            context.codec.canonical_name,
            context.extradata or b"",
            playback.size if playback else Size(context.width, context.height),
            _fraction(stream.time_base),
            fps if 0 < fps <= 500 else _USUAL_FPS,
            RGB_FORMAT if is_rgb else context.pix_fmt or "",
            transfer=SRGB if is_rgb or context.color_trc == SRGB else BT709,
        )

    def _read_end(self, container: InputContainer) -> float:
        """Returns where the video ends, in the file's own times, which include `origin`."""
        video_end, *audio_ends = map(
            _declared_end, (container.streams.video[0], *container.streams.audio)
        )
        end = video_end or (container.duration or 0) / av.time_base
        if not end:  # A Matroska file learns its length only at the close.
            self.is_unfinished = True
            return self._packets_end(container, None, with_audio=False)
        if self._anchors:
            return end
        if not self.tags.is_ours and max(audio_ends, default=0) > end + _LONGEST_PADDING:
            end = max(audio_ends)  # Players show the last picture until the audio is over.
        reach = self._packets_end(container, end + self.origin) or self._packets_end(container, 0)
        self.is_cut_short = reach < end - _LONGEST_LAST_FRAME
        # Matroska's writers disagree on whether its length counts from zero or from the origin.
        return reach if self.is_cut_short or (self.origin and not video_end) else end

    def _packets_end(
        self, container: InputContainer, start: float | None, with_audio: bool = True
    ) -> float:
        """Returns where the packets from the keyframe before `start` on end, or 0 with none."""
        packets = self._demux(container, container.streams.video[0], start, with_audio)
        ends = ((one.pts + (one.duration or 0)) * one.time_base for one in packets)
        return float(max(ends, default=0))

    def _demux(
        self, container: InputContainer, stream: Any, start: float | None, with_audio: bool = False
    ) -> Iterator[Any]:
        """Yields intact packets from the keyframe before `start`, or from the current position."""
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

    def _packets(self, start: float) -> Iterator[Packet]:
        container, time_base = self._opened(), self.track.time_base
        for one in self._demux(container, container.streams.video[0], start):
            yield Packet(0, bytes(one), one.pts, one.duration or 0, time_base, one.is_keyframe)

    def count_frames(self) -> int:
        return sum(1 for _ in self._packets(0.0))

    def copy_to(self, path: str) -> None:
        with self.reading():
            shutil.copyfile(self._readable, path)

    def frames(self, start: float) -> Iterator[LazyFrame]:
        """Yields frames from the keyframe before `start`. Use only one such iterator at a time."""
        with self.reading():
            if self._playback:
                yield from self._played_frames(start, self._playback)
            else:
                yield from lazy_frames(self._packets(start + ROUNDING), self.track, self.duration)

    def _played_frames(self, start: float, playback: Playback) -> Iterator[LazyFrame]:
        pictures, is_first = self._pictures_from(start + self.origin)
        for picture, after in itertools.pairwise(itertools.chain(pictures, [None])):
            assert picture
            # While only the audio has begun, players show the first picture.
            time, is_first = 0.0 if is_first else picture.time - self.origin, False
            end = after.time - self.origin if after else self.duration
            yield LazyFrame(time, end, cache(partial(playback.show, picture)), self.track)

    def _pictures_from(self, start: float) -> tuple[Iterator[av.VideoFrame], bool]:
        """Returns the pictures from `start` or earlier, and whether they begin the file.

        A seek may come out too late: in an open GOP, the frames that show just before a keyframe
        need the GOP before it too.
        """
        reach = 0.0
        while start - reach > self.origin:
            pictures = self._decode(self._opened(), start - reach)
            if (first := next(pictures, None)) and first.time <= start + ROUNDING:
                return itertools.chain([first], pictures), False
            reach = 2 * reach + 0.5
        self.close()  # Not every file can seek to its very start.
        return self._decode(self._opened(), None), True

    def _decode(self, container: InputContainer, start: float | None) -> Iterator[av.VideoFrame]:
        stream = container.streams.video[0]
        for packet in itertools.chain(self._demux(container, stream, start), [None]):
            for frame in stream.decode(packet):
                frame.time_base = self.track.time_base  # The last ones come with no packet.
                yield frame

    @cached_property
    def hides_frames(self) -> bool:
        """Whether it has frames before its start that players skip, as after `ffmpeg -c copy`."""
        with contextlib.ExitStack() as handles, self.reading():
            container = self._open(handles)
            first = next(self._demux(container, container.streams.video[0], None), None)
            return first is None or first.pts < 0

    @property
    def can_be_copied(self) -> bool:
        """Whether its packets can go into a clip as they are."""
        return self.tags.is_ours and not self._playback and not self.hides_frames

    def audio_packets(self, number: int, start: float) -> Iterator[Any]:
        """Yields PyAV's packets of an audio track, from a little before `start`."""
        with contextlib.ExitStack() as handles, self.reading():
            container = self._open(handles)
            begin = start - _AUDIO_PREROLL
            # Matroska can seek only by its video.
            if begin > 0:
                target = int((begin + self.origin) / self.track.time_base)
                container.seek(target, stream=container.streams.video[0])
            for packet in self._demux(container, _audio_tracks(container)[number], None):
                packet.pts = packet.dts = packet.pts - round(self.origin / packet.time_base)
                if packet.pts * packet.time_base >= begin:
                    yield packet


def _audio_tracks(container: InputContainer) -> list[av.AudioStream]:
    """Returns the audio tracks, the default one first, since players choose a clip's first."""
    return sorted(
        container.streams.audio, key=lambda one: not one.disposition & Disposition.default
    )


def _title(track: av.AudioStream) -> str | None:
    language = None if track.language == "und" else track.language
    return track.metadata.get("title") or language or track.metadata.get("handler_name")


def _declared_end(stream: Any) -> float:
    """Returns where the header says that the stream ends, or 0 if it does not say."""
    if not stream.duration:
        return 0.0
    return float(((stream.start_time or 0) + stream.duration) * stream.time_base)


def _fraction(rational: Any) -> Fraction:
    return Fraction(rational.numerator, rational.denominator) if rational else Fraction(0)
