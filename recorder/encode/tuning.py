"""Each encoder's settings for screens.

All of them give a frame's packet at once: lookahead, B-frames and frame threads would hold
frames for seconds on a still screen, and a crash would lose them.
"""

_EFFORTS = ("low", "medium", "high")


def encoder_options(encoder: str, quantiser: int, effort: str) -> dict[str, str]:
    def by_effort(*steps: object) -> str:
        return str(steps[_EFFORTS.index(effort)])

    qp = str(quantiser)
    on_63_scale = round(quantiser * 63 / 51)
    on_codec_scale = str(quantiser * 4) if encoder.startswith("av1") else qp
    match encoder.rpartition("_")[2]:
        case "libx264":
            # A constant quantiser skips the rate control's analysis, a fifth of the whole cost.
            return {
                "preset": by_effort("ultrafast", "superfast", "veryfast"),
                "tune": "zerolatency",
                "qp": qp,
                "forced-idr": "1",
                "mb_info": "1",
                # Text that stays still is never coded again, so the keyframe is what people read.
                "x264-params": "keyint=infinite:scenecut=0:ipratio=1.8"
                # Two tools that ultrafast leaves out: a decibel on text, at no cost that shows.
                + by_effort(":partitions=i4x4:8x8dct=1", "", ""),
            }
        case "libx265":
            return {
                "preset": by_effort("ultrafast", "veryfast", "fast"),
                "tune": "zerolatency",
                "forced-idr": "1",
                "x265-params": f"qp={qp}:keyint=-1:open-gop=0:info=0:log-level=none",
            }
        case "libsvtav1":
            return {
                "preset": by_effort(11, 10, 8),
                "svtav1-params": f"pred-struct=1:scm=1:crf={on_63_scale}:keyint=-1",
            }
        case "libvpx-vp9":
            return {
                "deadline": "realtime",
                "cpu-used": by_effort(8, 7, 5),
                "lag-in-frames": "0",
                "tune-content": "screen",
                "row-mt": "1",
                "g": "100000",
                **dict.fromkeys(("crf", "qmin", "qmax"), str(on_63_scale)),
            }
        case "ffv1":
            return {"level": "3", "g": "1"}
        case "nvenc":
            return {
                "preset": by_effort("p2", "p4", "p6"),
                "tune": "ull",
                "rc": "constqp",
                "qp": on_codec_scale,
                "delay": "0",
                "zerolatency": "1",
                "forced-idr": "1",
                "g": "100000",
            }
        case "qsv":
            return {
                "preset": by_effort("veryfast", "medium", "slow"),
                "global_quality": qp,
                "async_depth": "1",
                "forced_idr": "1",
                "g": "10000",
            }
        case "amf":
            return {
                "quality": by_effort("speed", "balanced", "quality"),
                "rc": "cqp",
                "async_depth": "1",
                "forced_idr": "1",
                "g": "1000",
                **dict.fromkeys(("qp_i", "qp_p"), on_codec_scale),
            }
    raise KeyError(encoder)
