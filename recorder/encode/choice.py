"""Picks the encoder. A hardware one must first prove itself, since listed is not usable."""

from glob import glob

import av
import numpy as np

from recorder.config.formats import CODEC_OF, ENCODERS
from recorder.encode.base import VideoSettings
from recorder.encode.video import VideoEncoder
from recorder.errors import OutputError
from recorder.media.frame import Bytes, Picture

_DEVICES = {"nvenc": "/dev/nvidiactl", "qsv": "/dev/dri/renderD*", "amf": "/dev/dri/renderD*"}
_MOST_MEAN_ERROR = 8


def hardware_candidates(codec: str) -> list[str]:
    return [
        name
        for name in ENCODERS[codec][1:]
        if name in av.codecs_available and glob(_DEVICES[name.rpartition("_")[2]])
    ]


def _test_picture(settings: VideoSettings, step: int) -> Bytes:
    width, height = settings.size
    rows = np.arange(height * 3 // 2) // 16 * 40 + step * 50
    columns = np.arange(width) // 32 * 24 + np.arange(width) % 2 * 8
    picture: Bytes = np.add.outer((rows % 120).astype(np.uint8), (columns % 90).astype(np.uint8))
    return picture + np.uint8(20)


def prove(name: str, settings: VideoSettings) -> None:
    """Raise OutputError unless the encoder is prompt, makes keyframes on demand, and is right."""
    encoder = VideoEncoder(name, settings._replace(quantiser=18))
    context = encoder.template.codec_context
    try:
        decoder = av.CodecContext.create(CODEC_OF[name].replace("av1", "libdav1d"), "r")
        assert isinstance(decoder, av.VideoCodecContext)
        decoder.extradata = context.extradata
        decoder.width, decoder.height = settings.size
        decoded = []
        for step, keyframe in enumerate((True, False, True)):
            packets = encoder.encode(Picture(_test_picture(settings, step), step), keyframe)
            if len(packets) != 1:
                raise OutputError(f"encoder {name} holds frames back")
            if keyframe and not packets[0].keyframe:
                raise OutputError(f"encoder {name} makes no keyframe when asked")
            decoded += decoder.decode(av.Packet(packets[0].data))
        decoded += decoder.decode(None)
    except av.FFmpegError as error:
        raise OutputError(f"what encoder {name} makes does not decode: {error}") from None
    finally:
        encoder.close()
    expected, got = _test_picture(settings, 2), [frame.reformat(format="nv12") for frame in decoded]
    last = got[-1].to_ndarray() if len(got) == 3 else None
    if (
        last is None
        or last.shape != expected.shape
        or np.abs(last[::7].astype(np.int16) - expected[::7]).mean() > _MOST_MEAN_ERROR
    ):
        raise OutputError(f"encoder {name} gives a wrong picture")


def open_encoder(
    codec: str, named: str | None, settings: VideoSettings, notes: list[str]
) -> VideoEncoder:
    software = ENCODERS[codec][0]
    for name in [named] if named else hardware_candidates(codec):
        try:
            if name != software:
                prove(name, settings)
            return VideoEncoder(name, settings)
        except OutputError as error:
            if named:
                raise
            notes.append(str(error))
    return VideoEncoder(software, settings)
