"""A video's frames in order, each decoded only if its picture is asked for."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, cast

import av
import numpy as np
from av.codec.context import Flags
from av.video.reformatter import Interpolation

from recorder import _native
from recorder.encode import nal
from recorder.encode.h264_header import quantiser_of
from recorder.errors import OutputError
from recorder.footage.repeats import RepeatSkipper
from recorder.media.frame import Bytes, Damage, FrameInfo
from recorder.media.geometry import Rect, Size, bounds, clipped
from recorder.media.packet import Packet, VideoTrack

ROUNDING = 0.0011  # Matroska and chapters count in milliseconds.
_DECODERS = {"av1": "libdav1d"}  # FFmpeg's own AV1 decoder needs hardware.
_USUAL_QUANTISER = 18
_EXACT_COLOURS = sum(Interpolation[name] for name in ("BILINEAR", "ACCURATE_RND", "FULL_CHR_H_INT"))


class LazyFrame(NamedTuple):
    """A frame that is decoded only if `picture` is called, before the next frame is taken."""

    time: float
    end: float
    picture: Callable[[], av.VideoFrame]
    track: VideoTrack
    packet: Packet | None = None  # None if it cannot be copied
    info: FrameInfo | None = None
    is_repeat: bool = False  # It is known to show the same picture as the frame before it.
    after_cut: bool = False  # The frame before it in its file was left out.
    covers: Sequence[Rect] = ()  # These parts of its picture must be blacked out.


def to_rgb(frame: av.VideoFrame) -> Bytes:
    exact = frame.reformat(format="rgb24", interpolation=_EXACT_COLOURS)
    return np.array(exact.to_ndarray(), np.uint8)


def quantiser(track: VideoTrack) -> int:
    """Returns the quantiser that a track was recorded with, as far as its header tells."""
    try:
        if track.codec == "h264":
            return min(max(quantiser_of(nal.h264_parameter_sets(track.header)), 1), 51)
    except (OutputError, ValueError):
        pass
    return _USUAL_QUANTISER


def _open_decoder(track: VideoTrack) -> av.VideoCodecContext:
    context = av.CodecContext.create(_DECODERS.get(track.codec, track.codec), "r")
    assert isinstance(context, av.VideoCodecContext)
    context.extradata = track.header or None
    context.width, context.height = track.size
    context.flags |= Flags.low_delay
    context.thread_count = 1
    return context


class _LazyDecoder:
    def __init__(self, track: VideoTrack) -> None:
        self._track = track
        self._context: av.VideoCodecContext | None = None
        self._backlog: list[tuple[float, bytes]] = []
        self._repeats = RepeatSkipper(track)
        self._is_stale = False
        self._picture: av.VideoFrame | None = None

    def feed(self, packet: Packet) -> bool:
        """Queues a packet for decoding, and returns whether it is known to be a repeat."""
        if packet.keyframe:
            self._backlog.clear()
        is_repeat, data = self._repeats.skip_if_repeat(packet)
        if data:
            self._backlog.append((packet.time, data))
        self._is_stale |= not is_repeat
        return is_repeat

    def picture(self) -> av.VideoFrame:
        if self._is_stale:
            self._context = self._context or _open_decoder(self._track)
            for time, data in self._backlog:
                try:
                    for picture in self._context.decode(av.Packet(data)):
                        self._picture = picture
                except av.FFmpegError as error:
                    raise OutputError(
                        f"the video is damaged at {time:.3f} s: {error.strerror}"
                    ) from None
            self._backlog, self._is_stale = [], False
        if self._picture is None:
            raise OutputError("the video is damaged: it does not begin with a keyframe")
        return self._picture


def lazy_frames(packets: Iterable[Packet], track: VideoTrack, end: float) -> Iterator[LazyFrame]:
    """Yields a frame for each packet. The packets begin with a keyframe, in display order."""
    decoder = _LazyDecoder(track)
    for packet, following in itertools.pairwise(itertools.chain(packets, [None])):
        assert packet
        is_repeat = decoder.feed(packet)
        until = following.time if following else max(end, packet.end)
        yield LazyFrame(packet.time, until, decoder.picture, track, packet, packet.info, is_repeat)


def planes_of(frame: av.VideoFrame) -> list[Bytes]:
    """Returns the three planes of YUV 4:2:0."""
    if frame.format.name != "yuv420p":
        frame = frame.reformat(format="yuv420p")
    planes = []
    for plane in frame.planes:
        padded = np.frombuffer(cast(bytes, plane), np.uint8).reshape(-1, plane.line_size)
        planes.append(padded[: plane.height, : plane.width])
    return planes


class ChangeFinder:
    """Finds a frame's damage by comparing pictures, for want of an index. Give it every frame."""

    def __init__(self, track: VideoTrack) -> None:
        self._size = track.size
        self._before: list[Bytes] | None = None
        step = 0.625 * 2 ** (quantiser(track) / 6)  # H.264's quantiser step
        # A keyframe codes all of the picture anew, and so moves every pixel a little.
        self._noise = round(12 + 1.5 * step), round(1 + step / 5)
        self._keyframe_noise = round(24 + 2 * step), round(2 + step / 4)

    def changes(self, frame: LazyFrame) -> Damage:
        if frame.is_repeat and self._before:
            return Damage()
        before, self._before = self._before, planes_of(frame.picture())
        if not before or before[0].shape != self._before[0].shape:
            return Damage([self._size.rect])
        is_keyframe = frame.packet is None or frame.packet.keyframe
        noise = self._keyframe_noise if is_keyframe else self._noise
        luma, *chroma = (
            _native.differences(old, new, noise)
            for old, new in zip(before, self._before, strict=True)
        )
        found = [Rect(*box) for box in luma]
        for box in itertools.chain(*chroma):
            rect = Rect(*box).scaled(Size(1, 1), Size(2, 2))
            if not any(one.grown(16).contains(rect) for one in found):
                touched = [one for one in found if one.overlap(rect)]
                found = [one for one in found if one not in touched] + [bounds([rect, *touched])]
        return Damage(clipped(found, self._size.rect))
