"""The video encoders that come with FFmpeg."""

import logging
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import av
from av.codec.context import Flags
from av.video.frame import PictureType

from recorder.encode.base import Encoder, EncoderSettings
from recorder.encode.hints import damage_hinter
from recorder.errors import OutputError
from recorder.media.frame import Picture
from recorder.media.geometry import Size, clipped
from recorder.media.packet import BT709, RGB_FORMAT, Packet, VideoTrack, matrix_and_range
from recorder.system.memory import trim_heap

Tuning = Callable[[EncoderSettings], dict[str, str]]
SEE_DOCTOR = "`recorder doctor` lists the encoders that work"
_MAX_THREADS = 8
log = logging.getLogger(__name__)

os.environ.setdefault("SVT_LOG", "0")  # SVT-AV1 prints a page to stderr otherwise.


def _cores() -> int:
    return len(os.sched_getaffinity(0))


@contextmanager
def _keeping_our_priority() -> Iterator[None]:
    """Undoes the real-time priority that SVT-AV1 sets as root, which would freeze a desktop."""
    policy, parameters = os.sched_getscheduler(0), os.sched_getparam(0)
    others = set(os.listdir("/proc/self/task")) - {str(threading.get_native_id())}
    try:
        yield
    finally:
        for thread in set(os.listdir("/proc/self/task")) - others:
            with suppress(OSError):
                os.sched_setscheduler(int(thread), policy, parameters)


class FFmpegEncoder(Encoder):
    """Encodes through PyAV. It takes NV12, or BGRX if its `pixel_format` is RGB."""

    pixel_format = "yuv420p"
    _remedy = "try another --size, --fps or --codec"

    def __init__(
        self, name: str, settings: EncoderSettings, tuning: Tuning, threads: int | None = None
    ) -> None:
        self._options = tuning(settings) | {"chroma_sample_location": "center"}
        self._context = context = self._open(name, settings, threads or min(_cores(), _MAX_THREADS))
        codec, header = context.codec.canonical_name, context.extradata or b""
        track = VideoTrack(
            codec, header, settings.size, settings.time_base, settings.fps, self.pixel_format
        )._replace(transfer=settings.transfer)
        super().__init__(name, track, settings)

    def _create(self, name: str) -> av.CodecContext:
        return av.CodecContext.create(name, "w")

    def _input_format(self, context: av.VideoCodecContext) -> str:
        takes_nv12 = any(form.name == "nv12" for form in context.codec.video_formats or ())
        return "nv12" if takes_nv12 else self.pixel_format

    def _why_it_does_not_open(self, name: str, size: Size, error: Exception) -> str:
        """Returns a message for users, since PyAV's own is a dump of the options."""
        if not isinstance(error, av.FFmpegError):
            return f"encoder {name} is not in this build of FFmpeg; {SEE_DOCTOR}"
        cause = str(error.log[-1]).strip(" .\n") if error.log else error.strerror
        return f"encoder {name} cannot encode {size} here ({cause}): {self._remedy}"

    def _open(self, name: str, settings: EncoderSettings, threads: int) -> av.VideoCodecContext:
        log.debug("opening %s with %d threads and %s", name, threads, self._options)
        try:
            context = self._create(name)
            assert isinstance(context, av.VideoCodecContext)
            context.options = dict(self._options)
            context.flags |= Flags.global_header
            context.width, context.height = settings.size
            context.framerate, context.time_base = settings.fps, settings.time_base
            context.pix_fmt = self._input_format(context)
            context.color_primaries, context.color_trc = BT709, settings.transfer
            context.colorspace, context.color_range = matrix_and_range(self.pixel_format)
            context.bit_rate = 0
            context.max_b_frames = 0
            context.thread_count, context.thread_type = threads, "SLICE"
            with _keeping_our_priority():
                context.open()
        except (av.FFmpegError, ValueError) as error:
            log.debug("%s does not open: %s", name, error)
            raise OutputError(self._why_it_does_not_open(name, settings.size, error)) from None
        return context

    def encode(self, picture: Picture, keyframe: bool) -> list[Packet]:
        return self._packets(self._frame(picture, keyframe))

    def close(self) -> list[Packet]:
        return self._packets(None)

    def _frame(self, picture: Picture, keyframe: bool) -> av.VideoFrame:
        format = "bgra" if self.pixel_format == RGB_FORMAT else "nv12"
        frame = av.VideoFrame.from_numpy_buffer(picture.array, format=format)
        frame.colorspace, frame.color_range = matrix_and_range(self.pixel_format)
        frame.pts = picture.tick
        if keyframe:
            frame.pict_type = PictureType.I
        return frame

    def _packets(self, frame: av.VideoFrame | None) -> list[Packet]:
        try:
            packets = self._context.encode(frame)
        except av.FFmpegError as error:
            raise OutputError(f"encoder {self.name} failed: {error.strerror}") from None
        return [self._packet(bytes(one), one.pts or 0, one.is_keyframe) for one in packets]


class RgbEncoder(FFmpegEncoder):
    """An FFmpeg encoder that keeps the pixels as RGB."""

    pixel_format = RGB_FORMAT


class X264Encoder(FFmpegEncoder):
    """x264, with hints of what changed. It begins on one core, as more threads cost more CPU."""

    def __init__(self, name: str, settings: EncoderSettings, tuning: Tuning) -> None:
        self._threads = 1
        self._is_after_keyframe = False
        self._hint = damage_hinter()
        super().__init__(name, settings, tuning, self._threads)

    def add_threads(self) -> None:
        """Uses more cores from the next frame on, which is then a keyframe."""
        # A new x264 could give its keyframe the id of the last one, which is not allowed in a row.
        if self._threads >= _cores() or self._is_after_keyframe:
            return
        self._threads = min(2 * self._threads, _cores())
        context = self._open(self.name, self.settings, self._threads)
        if context.extradata == self.track.header:
            log.info("%s fills its cores, so it now takes %d threads", self.name, self._threads)
            self._context = context
        else:
            log.warning(
                "%s cannot use more threads, since that would change the file's header", self.name
            )

    def encode(self, picture: Picture, keyframe: bool) -> list[Packet]:
        frame = self._frame(picture, keyframe)
        if self._hint and not keyframe and picture.damage is not None:
            self._hint(frame, clipped(picture.damage, self.settings.size.rect))
        packets = self._packets(frame)
        self._is_after_keyframe = packets[-1].keyframe
        return packets

    def close(self) -> list[Packet]:
        """Closes x264 and returns its memory, since the recording may go on without it."""
        packets = super().close()
        del self._context
        trim_heap()
        return packets
