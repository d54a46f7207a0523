"""The containers and codecs, and which go together."""

from collections.abc import Mapping
from typing import NamedTuple

# Each codec's encoders. The first needs no hardware.
CODECS = {
    "h264": ("libx264", "screen", "h264_nvenc", "h264_vaapi", "h264_qsv"),
    "hevc": ("libx265", "hevc_nvenc", "hevc_vaapi", "hevc_qsv"),
    "av1": ("libsvtav1", "av1_nvenc", "av1_vaapi", "av1_qsv"),
    "vp9": ("libvpx-vp9",),
    "ffv1": ("ffv1",),
    "gif": ("gif",),
    "png": ("png",),
}
VIDEO_CODECS = ("h264", "hevc", "av1", "vp9", "ffv1")  # those that users may name
LOSSLESS_CODECS = ("gif", "ffv1")
CAPPED_ENCODERS = ("libx264", "libx265", "h264_nvenc", "hevc_nvenc")  # These take a max_bitrate.
CODEC_OF = {encoder: codec for codec in VIDEO_CODECS for encoder in CODECS[codec]}


class Format(NamedTuple):
    """A container, and its limits."""

    muxer: str
    codecs: tuple[str, ...]  # the first is the default
    audio_encoder: str
    muxer_options: Mapping[str, str]
    # A muxer writes a packet only when a later one comes. So a still screen needs a repeated frame
    # this often, in seconds, or a crash would cost more than the last second.
    heartbeat: float
    is_video_file: bool = True  # one file that takes a video encoder's packets as they are
    max_chapters: int | None = None
    max_title_bytes: int | None = None
    max_fps: int | None = None

    @property
    def has_boxes(self) -> bool:
        """Whether it is MP4, or MOV, which is built in the same way."""
        return self.muxer in ("mp4", "mov")


# With delay_moov the header is written after the first packets, so that it can tell players to
# skip the audio's priming.
_MP4 = {"movflags": "hybrid_fragmented+frag_keyframe+delay_moov", "frag_duration": "200000"}
# The offset keeps the priming's time above zero. Audio packets are not gathered up.
_HLS = {"mpegts_copyts": "1", "output_ts_offset": "1", "pes_payload_size": "0"}
_MATROSKA = {"cluster_time_limit": "80"}

# MP4 stores how long its last frame lasts. The others do not, and so need a quicker heartbeat.
FORMATS = {
    "mp4": Format(
        "mp4",
        ("h264", "hevc", "av1", "vp9"),
        "aac",
        _MP4,
        0.55,
        max_chapters=255,
        max_title_bytes=255,
    ),
    "mkv": Format("matroska", VIDEO_CODECS, "libopus", _MATROSKA, 0.38),
    "webm": Format("webm", ("vp9", "av1"), "libopus", _MATROSKA, 0.38),
    "m3u8": Format("mpegts", ("h264", "hevc"), "aac", _HLS, 0.38, is_video_file=False),
    # Browsers slow down a GIF that is faster than 50 frames a second.
    "gif": Format("gif", ("gif",), "", {}, 0.55, is_video_file=False, max_fps=50),
}
ALL_FORMATS = FORMATS | {"mov": FORMATS["mp4"]._replace(muxer="mov", codecs=("h264", "hevc"))}
CLIP_FORMATS = ("mp4", "mkv", "webm", "mov", "gif")
STILL_FORMATS = {"png": "png", "jpg": "jpeg", "jpeg": "jpeg"}  # by extension
INDEX_FORMAT, INDEX_VERSION = "recorder-index", 1
# A file with one of these extensions and something else inside would mislead every player.
MEDIA_EXTENSIONS = {
    *FORMATS,
    *STILL_FORMATS,
    *("avi", "bmp", "flv", "mov", "mp3", "mpeg", "mpg", "ogg", "ogv", "tif"),
    *("tiff", "ts", "wav", "webp", "wmv"),
}
