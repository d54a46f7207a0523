"""The containers and codecs, and which go together."""

from collections.abc import Mapping
from typing import NamedTuple

# Each codec's encoders. The first needs no hardware.
CODECS = {
    "h264": ("libx264", "h264_nvenc", "h264_qsv", "h264_amf"),
    "hevc": ("libx265", "hevc_nvenc", "hevc_qsv", "hevc_amf"),
    "av1": ("libsvtav1", "av1_nvenc", "av1_qsv", "av1_amf"),
    "vp9": ("libvpx-vp9",),
    "ffv1": ("ffv1",),
    "gif": ("gif",),
    "png": ("png",),
}
VIDEO_CODECS = ("h264", "hevc", "av1", "vp9", "ffv1")  # those that users may name
CODEC_OF = {encoder: codec for codec in VIDEO_CODECS for encoder in CODECS[codec]}


class Container(NamedTuple):
    muxer: str
    codecs: tuple[str, ...]  # the first is the default
    sound_encoder: str
    muxer_options: Mapping[str, str]
    # A muxer writes what it holds only when a later packet comes, so a still screen needs a frame
    # this often, in seconds. MP4 learns from that packet how long the one before it lasts;
    # Matroska does not, and needs two in the second that a crash may cost.
    heartbeat: float


# delay_moov: only a header that knows the first packets can tell players to skip the priming.
_MP4 = {"movflags": "hybrid_fragmented+frag_keyframe+delay_moov", "frag_duration": "200000"}
# The offset keeps the priming above zero, where it would shift the first segment alone.
_HLS = {"mpegts_copyts": "1", "output_ts_offset": "1", "mpegts_flags": "initial_discontinuity"}
MP4_MOST_CHAPTERS = MP4_LONGEST_TITLE = 255
_MATROSKA = {"cluster_time_limit": "80"}

CONTAINERS = {
    "mp4": Container("mp4", ("h264", "hevc", "av1", "vp9"), "aac", _MP4, 0.55),
    "mkv": Container("matroska", VIDEO_CODECS, "libopus", _MATROSKA, 0.38),
    "webm": Container("webm", ("vp9", "av1"), "libopus", _MATROSKA, 0.38),
    "m3u8": Container("mpegts", ("h264", "hevc"), "aac", _HLS, 0.38),
    "gif": Container("gif", ("gif",), "", {}, 0.55),
}
