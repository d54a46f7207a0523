"""Each of FFmpeg's encoders' options for screens.

All of them give a frame's packet at once. Lookahead, B-frames and frame threads would hold
frames for seconds on a still screen, and a crash would lose them.
"""

from recorder.encode.base import EncoderSettings

Options = dict[str, str]


def _by_effort(settings: EncoderSettings, low: object, medium: object, high: object) -> str:
    return str({"low": low, "medium": medium, "high": high}[settings.effort])


def _on_63_scale(settings: EncoderSettings) -> str:
    return str(round(settings.quantiser * 63 / 51))


def x264(settings: EncoderSettings) -> Options:
    # Text that stays still is never coded again, so the keyframe gets a finer quantiser.
    params = "keyint=infinite:scenecut=0:ipratio=1.8"
    if settings.effort == "low":
        # The ultrafast preset leaves these out. They add a decibel on text at no measurable cost.
        params += ":partitions=i4x4:8x8dct=1"
    return {
        "preset": _by_effort(settings, "ultrafast", "superfast", "veryfast"),
        "tune": "zerolatency",
        # A constant quantiser skips the rate control's analysis, a fifth of the whole cost.
        "qp": str(settings.quantiser),
        "forced-idr": "1",
        "mb_info": "1",
        "x264-params": params,
    }


def x265(settings: EncoderSettings) -> Options:
    return {
        "preset": _by_effort(settings, "ultrafast", "veryfast", "fast"),
        "tune": "zerolatency",
        "forced-idr": "1",
        "x265-params": f"qp={settings.quantiser}:keyint=-1:open-gop=0:info=0:log-level=none",
    }


def svt_av1(settings: EncoderSettings) -> Options:
    return {
        "preset": _by_effort(settings, 11, 10, 8),
        "svtav1-params": f"pred-struct=1:scm=1:crf={_on_63_scale(settings)}:keyint=-1",
    }


def vp9(settings: EncoderSettings) -> Options:
    return {
        "deadline": "realtime",
        "cpu-used": _by_effort(settings, 8, 7, 5),
        "lag-in-frames": "0",
        "tune-content": "screen",
        "row-mt": "1",
        "g": "100000",
        **dict.fromkeys(("crf", "qmin", "qmax"), _on_63_scale(settings)),
    }


def ffv1(_: EncoderSettings) -> Options:
    return {"level": "3", "g": "1"}


def nvenc(settings: EncoderSettings, qp_scale: int = 1) -> Options:
    return {
        "preset": _by_effort(settings, "p2", "p4", "p6"),
        "tune": "ull",
        "rc": "constqp",
        "qp": str(settings.quantiser * qp_scale),
        "delay": "0",
        "zerolatency": "1",
        "forced-idr": "1",
        "g": "100000",
    }


def qsv(settings: EncoderSettings) -> Options:
    return {
        "preset": _by_effort(settings, "veryfast", "medium", "slow"),
        "global_quality": str(settings.quantiser),
        "async_depth": "1",
        "forced_idr": "1",
        "g": "10000",
    }


def amf(settings: EncoderSettings, qp_scale: int = 1) -> Options:
    return {
        "quality": _by_effort(settings, "speed", "balanced", "quality"),
        "rc": "cqp",
        "async_depth": "1",
        "forced_idr": "1",
        "g": "1000",
        **dict.fromkeys(("qp_i", "qp_p"), str(settings.quantiser * qp_scale)),
    }
