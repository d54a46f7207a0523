"""One picture as a PNG or a JPEG."""

from fractions import Fraction

import av
from av.video.reformatter import ColorRange, Colorspace

from recorder.media import Pixels, channels


def encode_still(pixels: Pixels, kind: str) -> bytes:
    """`kind` is png or jpeg."""
    frame = av.VideoFrame.from_numpy_buffer(channels(pixels), format="bgra")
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
