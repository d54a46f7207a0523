"""One video encoder: NV12 in, one packet out, no pixels kept."""

import gc
import os
from typing import cast

import av
from av.video.frame import PictureType

from recorder.encode.base import Encoder, VideoSettings, new_holder
from recorder.encode.hints import hinter
from recorder.encode.tuning import encoder_options
from recorder.errors import OutputError
from recorder.media.frame import Picture
from recorder.media.geometry import clipped
from recorder.media.packet import Packet, Track

_BT709, _LIMITED_RANGE = 1, 1

os.environ.setdefault("SVT_LOG", "0")  # SVT-AV1 prints a page to stderr otherwise


class VideoEncoder(Encoder):
    def __init__(self, name: str, settings: VideoSettings) -> None:
        super().__init__(settings)
        self.name = name
        # x264 begins on one core, since threads cost more in all; see `add_threads`.
        self.threads = 1 if name == "libx264" else min(len(os.sched_getaffinity(0)), 8)
        self._hint = hinter() if name == "libx264" else None
        self._frame = settings.size.rect
        stream = self._open()
        self._context = stream.codec_context
        # A copy, so that an encoder that `add_threads` has replaced can be freed.
        self.template = new_holder().add_stream_from_template(stream, opaque=True)
        self.track = Track(self.template, settings.time_base)

    def _open(self) -> av.VideoStream:
        size, fps, time_base, quantiser, effort, _ = self.settings
        holder = new_holder()
        options = encoder_options(self.name, quantiser, effort)
        options["chroma_sample_location"] = "center"
        try:
            stream = holder.add_stream(self.name, fps, options, time_base=time_base)
            context = cast(av.VideoStream, stream).codec_context
            context.width, context.height = size
            takes_nv12 = any(form.name == "nv12" for form in context.codec.video_formats or ())
            context.pix_fmt = "nv12" if takes_nv12 else "yuv420p"
            context.colorspace = context.color_primaries = context.color_trc = _BT709
            context.color_range = _LIMITED_RANGE
            context.max_b_frames = 0
            context.thread_count = self.threads
            context.thread_type = "SLICE"
            holder.start_encoding()
        except (av.FFmpegError, ValueError) as error:
            raise OutputError(f"encoder {self.name} cannot encode {size} here: {error}") from None
        return cast(av.VideoStream, stream)

    def add_threads(self) -> None:
        """Use more cores from the next frame on, which is then a keyframe."""
        cores = len(os.sched_getaffinity(0))
        if self.name == "libx264" and self.threads < cores:
            self.threads = min(2 * self.threads, cores)
            context = self._open().codec_context
            if context.extradata == self._context.extradata:  # files have the first one's header
                self._context = context
            gc.collect()  # a stream and its container refer to each other

    def encode(self, picture: Picture, keyframe: bool) -> list[Packet]:
        frame = av.VideoFrame.from_numpy_buffer(picture.array, format="nv12")
        frame.colorspace, frame.color_range = _BT709, _LIMITED_RANGE
        frame.pts = picture.tick
        if keyframe:
            frame.pict_type = PictureType.I
        elif self._hint and picture.changed is not None:
            self._hint(frame, clipped(picture.changed, self._frame))
        return self._packets(frame)

    def close(self) -> list[Packet]:
        return self._packets(None)

    def _packets(self, frame: av.VideoFrame | None) -> list[Packet]:
        try:
            packets = self._context.encode(frame)
        except av.FFmpegError as error:
            raise OutputError(f"encoder {self.name} failed: {error}") from None
        return [self._packet(bytes(one), one.pts or 0, one.is_keyframe) for one in packets]
