"""The video encoders that come with FFmpeg."""

import logging
import os
from collections.abc import Callable

import av
from av.codec.context import Flags
from av.video.frame import PictureType

from recorder.encode.base import Encoder, EncoderSettings
from recorder.encode.hints import damage_hinter
from recorder.errors import OutputError
from recorder.media.frame import Picture
from recorder.media.geometry import clipped
from recorder.media.packet import BT709, LIMITED_RANGE, Packet, VideoTrack

Tuning = Callable[[EncoderSettings], dict[str, str]]
_MAX_THREADS = 8
log = logging.getLogger(__name__)

os.environ.setdefault("SVT_LOG", "0")  # SVT-AV1 prints a page to stderr otherwise.


def _cores() -> int:
    return len(os.sched_getaffinity(0))


class FFmpegEncoder(Encoder):
    """Takes NV12."""

    def __init__(
        self, name: str, settings: EncoderSettings, tuning: Tuning, threads: int | None = None
    ) -> None:
        self._options = tuning(settings) | {"chroma_sample_location": "center"}
        self._context = context = self._open(name, settings, threads or min(_cores(), _MAX_THREADS))
        codec, header = context.codec.canonical_name, context.extradata or b""
        track = VideoTrack(codec, header, settings.size, settings.time_base, settings.fps)
        super().__init__(name, track, settings)

    def _open(self, name: str, settings: EncoderSettings, threads: int) -> av.VideoCodecContext:
        log.debug("opening %s with %d threads and %s", name, threads, self._options)
        try:
            context = av.CodecContext.create(name, "w")
            assert isinstance(context, av.VideoCodecContext)
            context.options = dict(self._options)
            context.flags |= Flags.global_header
            context.width, context.height = settings.size
            context.framerate, context.time_base = settings.fps, settings.time_base
            takes_nv12 = any(form.name == "nv12" for form in context.codec.video_formats or ())
            context.pix_fmt = "nv12" if takes_nv12 else "yuv420p"
            context.colorspace = context.color_primaries = context.color_trc = BT709
            context.color_range = LIMITED_RANGE
            context.bit_rate = 0
            context.max_b_frames = 0
            context.thread_count, context.thread_type = threads, "SLICE"
            context.open()
        except (av.FFmpegError, ValueError) as error:
            raise OutputError(
                f"encoder {name} cannot encode {settings.size} here: {error}"
            ) from None
        return context

    def encode(self, picture: Picture, keyframe: bool) -> list[Packet]:
        return self._packets(self._frame(picture, keyframe))

    def close(self) -> list[Packet]:
        return self._packets(None)

    def _frame(self, picture: Picture, keyframe: bool) -> av.VideoFrame:
        frame = av.VideoFrame.from_numpy_buffer(picture.array, format="nv12")
        frame.colorspace, frame.color_range = BT709, LIMITED_RANGE
        frame.pts = picture.tick
        if keyframe:
            frame.pict_type = PictureType.I
        return frame

    def _packets(self, frame: av.VideoFrame | None) -> list[Packet]:
        try:
            packets = self._context.encode(frame)
        except av.FFmpegError as error:
            raise OutputError(f"encoder {self.name} failed: {error}") from None
        return [self._packet(bytes(one), one.pts or 0, one.is_keyframe) for one in packets]


class X264Encoder(FFmpegEncoder):
    """It is told what changed. It begins on one core, since more threads cost more in all."""

    def __init__(self, name: str, settings: EncoderSettings, tuning: Tuning) -> None:
        self._threads = 1
        self._hint = damage_hinter()
        super().__init__(name, settings, tuning, self._threads)

    def add_threads(self) -> None:
        """Uses more cores from the next frame on, which is then a keyframe."""
        if self._threads >= _cores():
            return
        self._threads = min(2 * self._threads, _cores())
        context = self._open(self.name, self.settings, self._threads)
        if context.extradata == self.track.header:
            log.info("%s fills its cores, so it now takes %d threads", self.name, self._threads)
            self._context = context
        else:
            log.warning("%s keeps its threads: more would change the file's header", self.name)

    def encode(self, picture: Picture, keyframe: bool) -> list[Packet]:
        frame = self._frame(picture, keyframe)
        if self._hint and not keyframe and picture.damage is not None:
            self._hint(frame, clipped(picture.damage, self.settings.size.rect))
        return self._packets(frame)
