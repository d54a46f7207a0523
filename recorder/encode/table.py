"""The table of video encoders, and the choice among them."""

import logging
from collections.abc import Callable
from functools import partial
from glob import glob
from typing import NamedTuple

import av

from recorder.config.formats import CODECS
from recorder.encode import tuning
from recorder.encode.base import Encoder, EncoderSettings
from recorder.encode.ffmpeg import FFmpegEncoder, Tuning, X264Encoder
from recorder.encode.proof import prove
from recorder.encode.still import PngEncoder
from recorder.errors import OutputError
from recorder.system.logs import Warnings

_NVIDIA, _RENDER_NODE = "/dev/nvidiactl", "/dev/dri/renderD*"
_AV1_QP_SCALE = 4  # AV1's hardware encoders count their quantiser up to 255.
log = logging.getLogger(__name__)


class EncoderEntry(NamedTuple):
    open: Callable[[str, EncoderSettings], Encoder]
    input: str = "nv12"  # or bgra; the same for all encoders of one codec
    device: str | None = None  # a pattern of the files that a hardware encoder needs


def _ffmpeg(options: Tuning, device: str | None = None) -> EncoderEntry:
    return EncoderEntry(partial(FFmpegEncoder, tuning=options), device=device)


def _open_gif(name: str, settings: EncoderSettings) -> Encoder:
    from recorder.encode.gif import GifEncoder  # Only GIFs need Pillow.

    return GifEncoder(name, settings)


ENCODERS = {
    "libx264": EncoderEntry(partial(X264Encoder, tuning=tuning.x264)),
    "libx265": _ffmpeg(tuning.x265),
    "libsvtav1": _ffmpeg(tuning.svt_av1),
    "libvpx-vp9": _ffmpeg(tuning.vp9),
    "ffv1": _ffmpeg(tuning.ffv1),
    "h264_nvenc": _ffmpeg(tuning.nvenc, _NVIDIA),
    "hevc_nvenc": _ffmpeg(tuning.nvenc, _NVIDIA),
    "av1_nvenc": _ffmpeg(partial(tuning.nvenc, qp_scale=_AV1_QP_SCALE), _NVIDIA),
    "h264_qsv": _ffmpeg(tuning.qsv, _RENDER_NODE),
    "hevc_qsv": _ffmpeg(tuning.qsv, _RENDER_NODE),
    "av1_qsv": _ffmpeg(tuning.qsv, _RENDER_NODE),
    "h264_amf": _ffmpeg(tuning.amf, _RENDER_NODE),
    "hevc_amf": _ffmpeg(tuning.amf, _RENDER_NODE),
    "av1_amf": _ffmpeg(partial(tuning.amf, qp_scale=_AV1_QP_SCALE), _RENDER_NODE),
    "gif": EncoderEntry(_open_gif, "bgra"),
    "png": EncoderEntry(PngEncoder, "bgra"),
}


def input_format(codec: str) -> str:
    return ENCODERS[CODECS[codec][0]].input


def hardware_candidates(codec: str) -> list[str]:
    """The hardware encoders that FFmpeg has, and whose device exists."""
    return [
        name
        for name in CODECS[codec]
        if (device := ENCODERS[name].device) and name in av.codecs_available and glob(device)
    ]


def check_encoder(name: str, settings: EncoderSettings) -> None:
    """Raises OutputError unless test pictures come through the encoder right."""
    prove(partial(ENCODERS[name].open, name), settings)


def _open(name: str, settings: EncoderSettings, why: str) -> Encoder:
    if ENCODERS[name].device:  # FFmpeg lists a hardware encoder whether or not it works.
        check_encoder(name, settings)
    encoder = ENCODERS[name].open(name, settings)
    log.info("encoder: %s at %s, because %s", name, settings.size, why)
    return encoder


def open_encoder(
    codec: str, named: str | None, settings: EncoderSettings, warnings: Warnings
) -> Encoder:
    """An encoder that is `named` has no fallback."""
    if named:
        return _open(named, settings, "it was named")
    for name in hardware_candidates(codec):
        try:
            return _open(name, settings, "it is hardware that passes the test")
        except OutputError as error:
            warnings.add(str(error))
    return _open(CODECS[codec][0], settings, f"no hardware encodes {codec} here")
