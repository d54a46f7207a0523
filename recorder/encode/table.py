"""The table of video encoders, their options for screens, and the choice among them.

All of them give a frame's packet at once. Lookahead, B-frames and frame threads would hold
frames for seconds on a still screen, and a crash would lose them.
"""

import logging
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import NamedTuple

import av

from recorder import events
from recorder.config.formats import CAPPED_ENCODERS, CODECS
from recorder.encode.base import Encoder, EncoderSettings
from recorder.encode.failover import FailoverEncoder
from recorder.encode.ffmpeg import FFmpegEncoder, RgbEncoder, Tuning, X264Encoder
from recorder.encode.h264_levels import level_for, size_warning
from recorder.encode.handover import HandoverEncoder
from recorder.encode.hardware import HardwareEncoder, VaapiEncoder, may_have_vaapi
from recorder.encode.proof import prove
from recorder.encode.screen import ScreenEncoder
from recorder.encode.still import PngEncoder
from recorder.errors import OutputError
from recorder.media.geometry import Size
from recorder.system.gpus import INTEL, NVIDIA, Gpu, usable_gpus
from recorder.system.logs import Warnings

FFmpegOptions = dict[str, str]


def _by_effort(settings: EncoderSettings, low: object, medium: object, high: object) -> str:
    return str({"low": low, "medium": medium, "high": high}[settings.effort])


def _on_63_scale(settings: EncoderSettings) -> str:
    return str(round(settings.quantiser * 63 / 51))


def _ceiling(settings: EncoderSettings, quality_option: str) -> FFmpegOptions:
    """Returns options that lower the quality only if a half-second buffer would overflow."""
    if not (rate := settings.max_bitrate):
        return {}
    quality = {quality_option: str(settings.quantiser)}
    return quality | {"maxrate": str(rate), "bufsize": str(rate // 2)}


def x264(settings: EncoderSettings) -> FFmpegOptions:
    # Text that stays still is never coded again, so the keyframe gets a finer quantiser.
    params = "keyint=infinite:scenecut=0:ipratio=1.8"
    params += ":me=umh:merange=64"  # A scroll moves text further than the presets look.
    params += f":level={settings.h264_level or level_for(settings.size, settings.peak_rate)}"
    if settings.effort == "low":
        # The ultrafast preset leaves these out. They add a decibel on text at no measurable cost.
        params += ":partitions=i4x4:8x8dct=1"
        params += ":dpb-size=2"  # `screen` writes under this header, and keeps a second picture.
    return {
        "preset": _by_effort(settings, "ultrafast", "superfast", "veryfast"),
        "tune": "zerolatency",
        # A constant quantiser skips the rate control's analysis, a fifth of the whole cost.
        **(_ceiling(settings, "crf") or {"qp": str(settings.quantiser)}),
        "forced-idr": "1",
        "mb_info": "1",
        "x264-params": params,
    }


def x265(settings: EncoderSettings) -> FFmpegOptions:
    return {
        "preset": _by_effort(settings, "ultrafast", "veryfast", "fast"),
        "tune": "zerolatency",
        "forced-idr": "1",
        **(_ceiling(settings, "crf") or {"qp": str(settings.quantiser)}),
        "x265-params": "keyint=-1:open-gop=0:info=0:log-level=none",
    }


def svt_av1(settings: EncoderSettings) -> FFmpegOptions:
    return {
        "preset": _by_effort(settings, 11, 10, 8),
        "svtav1-params": f"pred-struct=1:scm=1:crf={_on_63_scale(settings)}:keyint=-1",
    }


def vp9(settings: EncoderSettings) -> FFmpegOptions:
    return {
        "deadline": "realtime",
        "cpu-used": _by_effort(settings, 8, 7, 5),
        "lag-in-frames": "0",
        "tune-content": "screen",
        "row-mt": "1",
        "g": "100000",
        **dict.fromkeys(("crf", "qmin", "qmax"), _on_63_scale(settings)),
    }


def ffv1(_: EncoderSettings) -> FFmpegOptions:
    return {"level": "3", "g": "1"}


def nvenc(settings: EncoderSettings, qp_scale: int = 1) -> FFmpegOptions:
    return {
        "preset": _by_effort(settings, "p2", "p4", "p6"),
        "tune": "ull",
        "rc": "vbr" if settings.max_bitrate else "constqp",
        **(_ceiling(settings, "cq") or {"qp": str(settings.quantiser * qp_scale)}),
        "delay": "0",
        "zerolatency": "1",
        "forced-idr": "1",
        "g": "100000",
    }


def qsv(settings: EncoderSettings) -> FFmpegOptions:
    return {
        "preset": _by_effort(settings, "veryfast", "medium", "slow"),
        "global_quality": str(settings.quantiser),
        "async_depth": "1",
        "forced_idr": "1",
        "g": "10000",
    }


def vaapi(settings: EncoderSettings, qp_scale: int = 1) -> FFmpegOptions:
    quantiser = str(settings.quantiser * qp_scale)
    # AV1's wrapper has no `qp`, and takes the general option.
    quality = {"qp": quantiser} if qp_scale == 1 else {"global_quality": quantiser}
    return {"rc_mode": "CQP", "async_depth": "1", "g": "10000", **quality}


def _is_nvidia(gpu: Gpu) -> bool:
    return gpu.vendor == NVIDIA and not gpu.has_render_node


def _is_intel(gpu: Gpu) -> bool:
    return gpu.vendor == INTEL


_AV1_QP_SCALE = 4  # AV1's hardware encoders count their quantiser up to 255.
log = logging.getLogger(__name__)


class EncoderEntry(NamedTuple):
    """How to open one encoder, and what it needs."""

    open: Callable[[str, EncoderSettings], Encoder]
    input: str = "nv12"  # or bgra; the same for all encoders of one codec
    runs_on: Callable[[Gpu], bool] | None = None  # for a hardware encoder


def _ffmpeg(options: Tuning) -> EncoderEntry:
    return EncoderEntry(partial(FFmpegEncoder, tuning=options))


def _hardware(options: Tuning, runs_on: Callable[[Gpu], bool]) -> EncoderEntry:
    return EncoderEntry(partial(HardwareEncoder, tuning=options), runs_on=runs_on)


def _vaapi(options: Tuning) -> EncoderEntry:
    return EncoderEntry(partial(VaapiEncoder, tuning=options), runs_on=may_have_vaapi)


def _open_gif(name: str, settings: EncoderSettings) -> Encoder:
    from recorder.encode.gif import GifEncoder  # Only GIFs need Pillow.

    return GifEncoder(name, settings)


def _open_screen(name: str, settings: EncoderSettings) -> ScreenEncoder:
    with closing(X264Encoder("libx264", settings._replace(effort="low"), x264)) as for_its_header:
        return ScreenEncoder(name, for_its_header.track, settings)


ENCODERS = {
    "screen": EncoderEntry(_open_screen),
    "libx264": EncoderEntry(partial(X264Encoder, tuning=x264)),
    "libx265": _ffmpeg(x265),
    "libsvtav1": _ffmpeg(svt_av1),
    "libvpx-vp9": _ffmpeg(vp9),
    "ffv1": EncoderEntry(partial(RgbEncoder, tuning=ffv1), "bgra"),
    "h264_nvenc": _hardware(nvenc, _is_nvidia),
    "hevc_nvenc": _hardware(nvenc, _is_nvidia),
    "av1_nvenc": _hardware(partial(nvenc, qp_scale=_AV1_QP_SCALE), _is_nvidia),
    "h264_vaapi": _vaapi(vaapi),
    "hevc_vaapi": _vaapi(vaapi),
    "av1_vaapi": _vaapi(partial(vaapi, qp_scale=_AV1_QP_SCALE)),
    "h264_qsv": _hardware(qsv, _is_intel),
    "hevc_qsv": _hardware(qsv, _is_intel),
    "av1_qsv": _hardware(qsv, _is_intel),
    "gif": EncoderEntry(_open_gif, "bgra"),
    "png": EncoderEntry(PngEncoder, "bgra"),
}


def input_format(codec: str) -> str:
    return ENCODERS[CODECS[codec][0]].input


def encoded_size(codec: str, size: Size) -> Size:
    """Returns the size of the video. NV12 has no odd sizes, so those are padded."""
    return size.even if input_format(codec) == "nv12" else size


def hardware_candidates(codec: str) -> list[str]:
    """Returns the hardware encoders that FFmpeg has, and for which a GPU is awake."""
    gpus = usable_gpus()
    return [
        name
        for name in CODECS[codec]
        if (runs_on := ENCODERS[name].runs_on)
        and name in av.codecs_available
        and any(map(runs_on, gpus))
    ]


def check_encoder(name: str, settings: EncoderSettings) -> None:
    """Raises OutputError unless test pictures come through the encoder right."""
    prove(partial(ENCODERS[name].open, name), settings)


def open_encoder(
    codec: str,
    named: str | None,
    settings: EncoderSettings,
    warnings: Warnings,
    emit: events.Emit = lambda _: None,
) -> Encoder:
    """Opens the `named` encoder, or else the best. Software takes over if hardware fails."""

    def on_change(name: str, cause: str) -> None:
        warnings.add(f"{cause}, so software has taken over")
        emit(events.EncoderChanged(name, cause))

    def open_one(name: str, why: str) -> Encoder:
        entry = ENCODERS[name]
        if entry.runs_on:  # FFmpeg lists a hardware encoder whether or not it works.
            check_encoder(name, settings)
        encoder = entry.open(name, settings)
        log.info("encoder: %s at %s, because %s", name, settings.size, why)
        if entry.runs_on:
            return FailoverEncoder(encoder, partial(open_software, codec, settings), on_change)
        return encoder

    if codec == "h264" and (warning := size_warning(settings.size)):
        warnings.add(warning)
    if named:
        return open_one(named, "it was named")
    for name in hardware_candidates(codec):
        if settings.max_bitrate and name not in CAPPED_ENCODERS:
            continue
        try:
            return open_one(name, "it is hardware that passes the test")
        except OutputError as error:
            warnings.add(str(error))
    encoder = open_software(codec, settings, warnings)
    why = f"no hardware encodes {codec}"
    log.info("encoder: %s at %s, because %s", encoder.name, settings.size, why)
    return encoder


def open_software(
    codec: str, settings: EncoderSettings, warnings: Warnings | None = None
) -> Encoder:
    name = CODECS[codec][0]
    if (codec, settings.effort) != ("h264", "low") or settings.max_bitrate:
        return ENCODERS[name].open(name, settings)
    try:
        screen = _open_screen("screen", settings)
    except OutputError as refusal:
        encoder = ENCODERS[name].open(name, settings)
        if warnings:
            warnings.add(str(refusal))
        return encoder
    return HandoverEncoder(screen, partial(X264Encoder, name, tuning=x264))
