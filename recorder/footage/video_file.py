"""The pictures and the audio of one video file. Its times count from where a player begins."""

import contextlib
import itertools
import math
import os
import shutil
from collections.abc import Iterator
from fractions import Fraction
from functools import cache, cached_property, partial
from typing import Any, BinaryIO

import av
from av.container import InputContainer
from av.stream import Disposition

from recorder.errors import OutputError, RecorderError
from recorder.footage.frames import ROUNDING, Shot, shots_of
from recorder.footage.playback import Playback, losses, open_playback
from recorder.media.geometry import Size
from recorder.media.packet import BT709, RGB_FORMAT, SRGB, Packet, VideoTrack
from recorder.media.tags import Tags
from recorder.media.trailer import read_trailer

# Before version 19, PyAV refuses a file with a tag that is not UTF-8 unless it is told otherwise.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__ < "19" else {}
# Other formats, such as playlists, can make FFmpeg open further files.
_OPEN_OPTIONS = {"format_whitelist": "mov,matroska,gif"}
_USUAL_FPS = Fraction(60)
_LONGEST_LAST_FRAME = 1.0  # A packet need not say how long it lasts.
_LONGEST_PADDING = 0.1  # Audio ends with a whole packet, so it may be this much longer.
_AUDIO_PREROLL = 0.2  # A decoder needs the packets before the first that is heard.


class VideoFile:
    """`close` frees its decoder. It opens the file again if it is used after that."""

    def __init__(self, path: str, pinned_path: str | None = None) -> None:
        """With a `pinned_path`, it reads that and only speaks of `path`."""
        self.path, self._readable = path, pinned_path or path
        self._handles = contextlib.ExitStack()
        self._container: InputContainer | None = None
        try:
            with self.reading():
                with open(self._readable, "rb") as file:
                    self.bytes = os.fstat(file.fileno()).st_size
                    self._anchors, self._events = read_trailer(file)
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
        file: BinaryIO = handles.enter_context(open(self._readable, "rb"))  # noqa: SIM115
        # By its descriptor, FFmpeg reads it at full speed and takes no name for a URL.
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
        self.tags = Tags.read(container.metadata)
        # A piece of a longer video keeps the times that it had there.
        self.origin = max(0.0, (container.start_time or 0) / av.time_base)
        self._playback = self._playback_if_needed(container)
        self.track = self._read_track(container)
        self.losses = losses(container, self._playback)
        self.audio = [(one.codec.canonical_name, _title(one)) for one in _audio_tracks(container)]
        self._chapters = [
            (float(one["start"] * _fraction(one["time_base"])), one["metadata"].get("title", ""))
            for one in container.chapters()
        ]
        self._chapters = [(max(0.0, time - self.origin), title) for time, title in self._chapters]
        self.is_cut_short = False  # as by a copy that was interrupted
        self.duration = self._read_end(container) - self.origin
        if self.duration <= 0 or not all(self.track.size):
            raise OutputError(f"{self.path} holds no frames")

    def _playback_if_needed(self, container: InputContainer) -> Playback | None:
        """None for a file that is as we wrote it, whose packets can be taken one by one."""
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
        """In the file's own times."""
        video_end, *audio_ends = map(
            _declared_end, (container.streams.video[0], *container.streams.audio)
        )
        end = video_end or (container.duration or 0) / av.time_base
        if not end:  # A Matroska file learns its length only at the close.
            return self._reach(container, None, with_audio=False)
        if self._anchors:
            return end
        if not self.tags.is_ours and max(audio_ends, default=0) > end + _LONGEST_PADDING:
            end = max(audio_ends)  # Players show the last picture until the audio is over.
        reach = self._reach(container, end + self.origin) or self._reach(container, 0)
        self.is_cut_short = reach < end - _LONGEST_LAST_FRAME
        # Matroska's writers disagree on whether its length counts from zero or from the origin.
        return reach if self.is_cut_short or (self.origin and not video_end) else end

    def _reach(
        self, container: InputContainer, start: float | None, with_audio: bool = True
    ) -> float:
        """Where its packets really end, or 0 if it has none from the keyframe before `start` on."""
        packets = self._demux(container, container.streams.video[0], start, with_audio)
        ends = ((one.pts + (one.duration or 0)) * one.time_base for one in packets)
        return float(max(ends, default=0))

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

    def _packets(self, start: float) -> Iterator[Packet]:
        container, time_base = self._opened(), self.track.time_base
        for one in self._demux(container, container.streams.video[0], start):
            yield Packet(0, bytes(one), one.pts, one.duration or 0, time_base, one.is_keyframe)

    def count_frames(self) -> int:
        return sum(1 for _ in self._packets(0.0))

    def copy_to(self, path: str) -> None:
        with self.reading():
            shutil.copyfile(self._readable, path)

    def shots(self, start: float) -> Iterator[Shot]:
        """From the keyframe before that time. Only one such iterator may be in use."""
        with self.reading():
            if self._playback:
                yield from self._played_shots(start, self._playback)
            else:
                yield from shots_of(self._packets(start + ROUNDING), self.track, self.duration)

    def _played_shots(self, start: float, playback: Playback) -> Iterator[Shot]:
        frames, is_from_the_top = self._frames_before(start + self.origin)
        for frame, after in itertools.pairwise(itertools.chain(frames, [None])):
            assert frame
            # While only the audio has begun, players show the first picture.
            time, is_from_the_top = 0.0 if is_from_the_top else frame.time - self.origin, False
            end = after.time - self.origin if after else self.duration
            yield Shot(time, end, cache(partial(playback.show, frame)), self.track)

    def _frames_before(self, start: float) -> tuple[Iterator[av.VideoFrame], bool]:
        """The frames from at most that time on, and whether they are the file's very first.

        A seek may come out too late: in an open GOP, the frames that show just before a keyframe
        need the GOP before it too.
        """
        reach = 0.0
        while start - reach > self.origin:
            frames = self._decode(self._opened(), start - reach)
            if (first := next(frames, None)) and first.time <= start + ROUNDING:
                return itertools.chain([first], frames), False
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
        """A cut by `ffmpeg -c copy` keeps frames before its start, which players do not show."""
        with contextlib.ExitStack() as handles, self.reading():
            container = self._open(handles)
            first = next(self._demux(container, container.streams.video[0], None), None)
            return first is None or first.pts < 0

    @property
    def can_be_copied(self) -> bool:
        """Whether its packets can go into a clip as they are."""
        return self.tags.is_ours and not self._playback and not self.hides_frames

    def audio_packets(self, number: int, start: float) -> Iterator[Any]:
        """PyAV's packets of that audio track, from a little before that time."""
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
    """The one that players choose comes first, since they choose a clip's first."""
    return sorted(
        container.streams.audio, key=lambda one: not one.disposition & Disposition.default
    )


def _title(track: av.AudioStream) -> str | None:
    language = None if track.language == "und" else track.language
    return track.metadata.get("title") or language or track.metadata.get("handler_name")


def _declared_end(stream: Any) -> float:
    """0 if the header does not say."""
    return (
        float(((stream.start_time or 0) + stream.duration) * stream.time_base)
        if stream.duration
        else 0.0
    )


def _fraction(rational: Any) -> Fraction:
    return Fraction(rational.numerator, rational.denominator) if rational else Fraction(0)
