"""Tests an encoder by decoding what it makes of three pictures."""

from collections.abc import Callable

import av
import numpy as np

from recorder.encode.base import Encoder, EncoderSettings
from recorder.errors import OutputError
from recorder.media.frame import Bytes, Picture
from recorder.media.packet import RGB_FORMAT, VideoTrack

_KEYFRAMES = (True, False, True)
_QUANTISER, _MAX_MEAN_ERROR = 18, 8
_DECODERS = {"av1": "libdav1d"}  # FFmpeg's own AV1 decoder needs hardware.


def _test_picture(track: VideoTrack, step: int) -> Bytes:
    """Returns blocks whose levels differ at each step, as NV12 or as opaque grey BGRA."""
    size, is_rgb = track.size, track.pixel_format == RGB_FORMAT
    rows = np.arange(size.height if is_rgb else size.height * 3 // 2) // 16 * 40 + step * 50
    columns = np.arange(size.width) // 32 * 24 + np.arange(size.width) % 2 * 8
    picture: Bytes = np.add.outer((rows % 120).astype(np.uint8), (columns % 90).astype(np.uint8))
    picture += np.uint8(20)
    return np.dstack([picture] * 3 + [np.full_like(picture, 255)]) if is_rgb else picture


def _round_trip(encoder: Encoder) -> list[av.VideoFrame]:
    track = encoder.track
    decoder = av.CodecContext.create(_DECODERS.get(track.codec, track.codec), "r")
    assert isinstance(decoder, av.VideoCodecContext)
    decoder.extradata = track.header
    decoder.width, decoder.height = track.size
    decoded = []
    for step, keyframe in enumerate(_KEYFRAMES):
        packets = encoder.encode(Picture(_test_picture(track, step), step), keyframe)
        if len(packets) != 1:
            raise OutputError(f"encoder {encoder.name} holds frames back")
        if keyframe and not packets[0].keyframe:
            raise OutputError(f"encoder {encoder.name} makes no keyframe when asked")
        decoded += decoder.decode(av.Packet(packets[0].data))
    return decoded + decoder.decode(None)


def _shows(frame: av.VideoFrame, expected: Bytes) -> bool:
    found = frame.to_ndarray(format="nv12" if expected.ndim == 2 else "bgra")
    if found.shape != expected.shape:
        return False
    return bool(np.abs(found[::7].astype(np.int16) - expected[::7]).mean() <= _MAX_MEAN_ERROR)


def prove(open_encoder: Callable[[EncoderSettings], Encoder], settings: EncoderSettings) -> None:
    """Raises OutputError unless the encoder is prompt, makes keyframes on demand, and is right."""
    encoder = open_encoder(settings._replace(quantiser=_QUANTISER))
    try:
        decoded = _round_trip(encoder)
    except av.FFmpegError as error:
        raise OutputError(f"what encoder {encoder.name} makes does not decode: {error}") from None
    finally:
        encoder.close()
    last = _test_picture(encoder.track, len(_KEYFRAMES) - 1)
    if len(decoded) != len(_KEYFRAMES) or not _shows(decoded[-1], last):
        raise OutputError(f"encoder {encoder.name} gives a wrong picture")
