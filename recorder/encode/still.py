"""Pictures as PNG or JPEG."""

from fractions import Fraction

import av
from av.video.reformatter import ColorRange, Colorspace

from recorder.encode.base import Encoder, EncoderSettings, image_track
from recorder.media.frame import NO_DAMAGE, Bytes, Picture
from recorder.media.packet import Packet


def encode_still(bgrx: Bytes, kind: str) -> bytes:
    """`kind` is png or jpeg."""
    frame = av.VideoFrame.from_numpy_buffer(bgrx, format="bgra")
    if kind == "png":
        context = av.CodecContext.create("png", "w")
        context.options = {"compression_level": "2"}
        frame = frame.reformat(format="rgb24")
    else:
        context = av.CodecContext.create("mjpeg", "w")
        context.options = {"qmin": "2", "qmax": "2"}
        frame = frame.reformat(
            format="yuvj444p", dst_colorspace=Colorspace.ITU601, dst_color_range=ColorRange.JPEG
        )
    context.width, context.height, context.pix_fmt = frame.width, frame.height, frame.format.name
    context.time_base = Fraction(1)
    context.thread_count = 1
    return b"".join(bytes(packet) for packet in context.encode(frame) + context.encode(None))


class PngEncoder(Encoder):
    """A picture that has not changed gives an empty packet, unless the rate is constant."""

    def __init__(self, name: str, settings: EncoderSettings) -> None:
        super().__init__(name, image_track("png", settings), settings)
        self._last = b""

    def encode(self, picture: Picture, keyframe: bool) -> list[Packet]:
        if picture.damage != NO_DAMAGE:
            self._last = encode_still(picture.array, "png")
        elif not self.settings.constant_rate:
            self._last = b""
        return [self._packet(self._last, picture.tick, True)]
