"""Each option, defined once: its flag, config key, request parameter and Python keyword."""

import re
import reprlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from fractions import Fraction
from typing import Any, NamedTuple, cast

from recorder.config import moments, parsers
from recorder.config.formats import CODEC_OF, FORMATS, VIDEO_CODECS
from recorder.errors import UsageError
from recorder.media.geometry import Rect, Scale, Size
from recorder.media.levels import InputLevel

MAX_REPEATS = 64
MASKS = ("mask", "desktop_mask")
CLIP_FLAGS = {"start": "from", "end": "to"}  # Python cannot have a keyword named `from`.
# Ways to say what to record, of which one applies.
TARGETS = ("monitor", "region", "window", "select")


class Option(NamedTuple):
    parse: Callable[[object], Any]
    metavar: str | None  # None for a switch
    help: str
    default: Any  # as a user would write it
    topic: str  # which verbs take it: see the lists at the end
    repeats: bool

    def read(self, key: str, value: object, origin: str = "") -> Any:
        """The value in force for `value`. False turns any option off."""
        if value is False and self.metavar:
            value = self.default
        elif value is not None and self.repeats and not isinstance(value, list | tuple):
            value = [value]
        if value is None:
            return () if self.repeats else None
        if not self.repeats:
            return parsed(key, value, self.parse, origin)
        assert isinstance(value, list | tuple)
        if len(value) > MAX_REPEATS:
            raise UsageError(f"{origin}{key} may be given at most {MAX_REPEATS} times")
        return tuple(dict.fromkeys(parsed(key, item, self.parse, origin) for item in value))


def parsed(key: str, value: object, parse: Callable[[object], Any], origin: str = "") -> Any:
    try:
        return parse(value)
    except ValueError as error:
        raise UsageError(f"{origin}{key} {reprlib.repr(shown(key, value))}: {error}") from None


def shown(key: str, value: object) -> object:
    """`value` as a message or a report may hold it."""
    if not key.endswith("stream") or not value:
        return value
    if isinstance(value, list):
        return [shown(key, item) for item in value]
    return parsers.without_secrets(str(value))


def _option(
    parse: Callable[[object], Any],
    metavar: str | None,
    help: str,
    default: object = None,
    topic: str = "video",
    repeats: bool = False,
) -> Any:
    return field(metadata={"option": Option(parse, metavar, help, default, topic, repeats)})


def _switch(help: str, default: bool = False, topic: str = "video") -> Any:
    return _option(parsers.switch, None, help, default, topic)


def _encoder(value: object) -> str:
    # A fixed list, because some of FFmpeg's encoders load libraries that their options name.
    # A stored config may name AMF, and VAAPI drives the same hardware.
    name = parsers.name(value).lower().replace("_amf", "_vaapi")
    if name not in CODEC_OF:
        raise ValueError(f"expected one of {', '.join(CODEC_OF)}")
    return name


def _input_level(value: object) -> InputLevel:
    return InputLevel(parsers.choice(*InputLevel)(value))


def _shared_input(value: object) -> InputLevel | None:
    word = parsers.choice("none", *InputLevel)(value)
    return None if word == "none" else InputLevel(word)


def _age(value: object) -> float:
    if re.search(r"\d\s*M\b", str(value)):  # A wrong guess would delete footage.
        raise ValueError("M could be minutes or months: write min, or count in days, as 30d")
    return parsers.duration(value)


def _segment(value: object) -> float:
    if (seconds := parsers.duration(value)) < 1:
        raise ValueError("expected at least a second")
    return seconds


_VERBOSE_HELP = "Log each choice and why, and FFmpeg's own lines."
_CODEC_ALIASES = {"avc": "h264", "x264": "h264", "h265": "hevc", "x265": "hevc"}
_codec = parsers.choice(*VIDEO_CODECS, aliases=_CODEC_ALIASES)


@dataclass(frozen=True, repr=False, eq=False)
class Options:
    display: str | None = _option(
        parsers.name, "NAME", "The display to record. Default: the session's.", topic="picture"
    )
    monitor: str | None = _option(
        parsers.name, "NAME|NUMBER", "One monitor, as `recorder sources` lists it.", topic="picture"
    )
    region: Rect | None = _option(
        parsers.rect, "WxH+X+Y", "One rectangle of the desktop.", topic="picture"
    )
    window: str | None = _option(
        parsers.name,
        "ID|TITLE|active",
        "One window and its menus, even while it is covered.",
        topic="picture",
    )
    select: bool = _switch("Pick a region or a window with the mouse.", topic="beginning")
    delay: float | None = _option(
        parsers.duration, "DURATION", "Count down before the first picture.", topic="beginning"
    )
    mask: tuple[Rect, ...] = _option(
        parsers.rect, "WxH+X+Y", "Black this area out. Repeatable.", topic="picture", repeats=True
    )
    desktop_mask: tuple[Rect, ...] = _option(
        parsers.rect,
        "WxH+X+Y",
        "Like --mask, but on the desktop even beside --window.",
        topic="picture",
        repeats=True,
    )
    wait: float | None = _option(
        parsers.duration,
        "DURATION",
        "Wait this long for the display or the window.",
        topic="picture",
    )
    virtual: Size | None = _option(
        parsers.size, "WxH", "Record a private Xvfb of this size.", topic="foreground"
    )
    wm: list[str] | None = _option(
        parsers.command, "COMMAND", "A window manager for --virtual.", topic="foreground"
    )
    keep: str = _option(
        parsers.choice("all", "failed"),
        "all|failed",
        "failed: keep the video only if COMMAND fails.",
        "all",
        "foreground",
    )
    size: Size | Scale | None = _option(
        parsers.size_or_scale,
        "WxH|720p|50%",
        "Scale up or down to this frame, height or share.",
        topic="picture",
    )
    cursor: bool = _switch("Show the pointer.", True, "picture")
    fps: Fraction = _option(
        parsers.frame_rate,
        "N",
        "At most N frames a second, only when the picture changes.",
        60,
        "encoding",
    )
    cfr: bool = _switch("Exactly --fps frames a second, for editors.")
    convert: str = _option(
        parsers.choice("auto", "gpu", "cpu"),
        "auto|gpu|cpu",
        "Where RGB becomes YUV. auto: a GPU that passes a test.",
        "auto",
    )
    capture: str = _option(
        parsers.choice("memory", "texture"),
        "memory|texture",
        "texture: the X11 screen reaches the GPU without passing through our memory.",
        "memory",
    )
    container: str | None = _option(
        parsers.choice(*FORMATS, aliases={"matroska": "mkv", "hls": "m3u8"}),
        "|".join(FORMATS),
        "The container, where OUT has no extension that says. Default: mp4.",
        topic="encoding",
    )
    codec: str | None = _option(
        _codec,
        "|".join(VIDEO_CODECS),
        "The video codec. Default: h264, and vp9 in WebM.",
        topic="encoding",
    )
    encoder: str | None = _option(
        _encoder,
        "NAME",
        "One encoder, such as libx264. Default: hardware if it passes a test.",
        topic="encoding",
    )
    quality: int = _option(
        parsers.quality,
        "LEVEL",
        "low, medium, high, best, or a quantiser from 1 to 51.",
        "high",
        "encoding",
    )
    effort: str = _option(
        parsers.choice("low", "medium", "high"),
        "low|medium|high",
        "More CPU for a smaller file.",
        "low",
        "encoding",
    )
    max_bitrate: int | None = _option(
        parsers.bit_rate, "RATE", "A ceiling for the stream, or else for OUT, such as 6M."
    )
    audio: tuple[str, ...] = _option(
        parsers.audio_device,
        "system|mic|app:NAME|NAME",
        "Record this sound. Repeatable.",
        repeats=True,
    )
    separate_tracks: bool = _switch("One track for each --audio, in place of a mix.")
    duration: float | None = _option(parsers.duration, "DURATION", "End after this much footage.")
    max_size: int | None = _option(
        parsers.byte_size, "SIZE", "End before the file is larger.", topic="encoding"
    )
    replay: float | None = _option(
        parsers.duration, "DURATION", "Keep the last stretch in memory, for `recorder save`."
    )
    replay_size: int = _option(parsers.byte_size, "SIZE", "The most memory for --replay.", "1G")
    segment: float | None = _option(_segment, "DURATION", "OUT is a folder of files this long.")
    keep_size: int | None = _option(
        parsers.byte_size, "SIZE", "Delete the oldest segments past this."
    )
    keep_for: float | None = _option(_age, "DURATION", "Delete segments this old.")
    sequence: bool = _switch("OUT is a folder of numbered PNG frames.")
    stream: str | None = _option(
        parsers.stream_url, "URL", "Stream to rtmp://, rtsp:// or udp://, beside OUT or alone."
    )
    index: bool = _switch("Write OUT.jsonl: when each frame and mark happened.")
    input: InputLevel | None = _option(
        _input_level, "|".join(InputLevel), "Put this much input into the index, and turn that on."
    )
    show_input: bool = _switch("Draw the input on the picture: clicks, unless --input says more.")
    overwrite: bool = _switch("Replace OUT if it exists.", topic="file")
    file_mode: int = _option(parsers.file_mode, "MODE", "The file's permissions.", "0600", "file")
    notify: bool | None = _option(
        parsers.switch, None, "Desktop notifications. Default: with no terminal."
    )
    verbose: bool = _switch(_VERBOSE_HELP, topic="any")

    @classmethod
    def parse(cls, given: Mapping[str, object]) -> "Options":
        options = cls(**_read(OPTIONS, given))
        if len(targets := [key for key in TARGETS if getattr(options, key)]) > 1:
            raise UsageError(f"{' and '.join(targets)} each say what to record: give only one")
        if options.capture == "texture" and options.convert == "cpu":
            raise UsageError("capture texture needs the GPU path: leave out convert cpu")
        return options

    @property
    def usual_container(self) -> str:
        """The container to use where OUT's extension names none."""
        return self.container or ("mkv" if self.codec == "ffv1" else "mp4")


@dataclass(frozen=True, repr=False, eq=False)
class DaemonOptions:
    """Flags of `recorder daemon`, and keys of the config file's [daemon] table."""

    listen: str | None = _option(
        parsers.tcp_address, "tcp://HOST:PORT", "Also take requests here. Events use PORT+1."
    )
    allow: tuple[str, ...] = _option(
        parsers.curve_key, "KEY", "A client's public key. Repeatable.", repeats=True
    )
    key_file: str | None = _option(parsers.text, "FILE", "The secret key. Default: keygen's.")
    output_folder: str | None = _option(
        parsers.text, "DIR", "Where files with no OUT go, and all that remote clients can reach."
    )
    allow_display: tuple[str, ...] = _option(
        parsers.name, "NAME", "A display that remote clients may name. Repeatable.", repeats=True
    )
    allow_stream: tuple[str, ...] = _option(
        parsers.stream_url, "URL", "Remote clients may stream below this. Repeatable.", repeats=True
    )
    allow_input: InputLevel | None = _option(
        _input_level, "|".join(InputLevel), "The most input that remote clients may record or get."
    )
    allow_footage: tuple[str, ...] = _option(
        parsers.recording_name,
        "NAME",
        "Remote clients may clip this login recording's footage. Repeatable.",
        repeats=True,
    )
    verbose: bool = _switch(_VERBOSE_HELP, topic="any")

    @classmethod
    def parse(cls, given: Mapping[str, object]) -> "DaemonOptions":
        options = cls(**_read(DAEMON_OPTIONS, given))
        if options.listen and not options.allow:
            raise UsageError("listen needs the public key of at least one client: give --allow KEY")
        return options


def _as_for_a_recording(key: str) -> Any:
    return field(metadata=Options.__dataclass_fields__[key].metadata)


@dataclass(frozen=True, repr=False, eq=False)
class ClipOptions:
    """Flags of `recorder clip`. There, `start` and `end` are --from and --to."""

    start: str | None = _option(moments.as_text, "T", "Where the stretch begins.")
    end: str | None = _option(moments.as_text, "T", "Where it ends.")
    at: str | None = _option(moments.as_text, "T", "One moment, for a PNG or a JPEG.")
    name: str | None = _option(
        parsers.recording_name, "NAME", "Which series, in a folder that has several."
    )
    skip_idle: float | None = _option(
        parsers.duration, "DURATION", "A stretch in which nothing happens lasts at most this long."
    )
    fit: int | None = _option(
        parsers.byte_size, "SIZE", "The file is no larger, and as good as that allows."
    )
    audio: bool = _switch("Keep the sound.", True)
    captions: bool = _switch("Draw each mark's label, and the input if it was recorded.")
    input: InputLevel | None = _option(
        _shared_input,
        "|".join(("none", *InputLevel)),
        "The most recorded input to pass on. Only `keys` shows what was typed.",
        "shortcuts",
    )
    mask: tuple[Rect, ...] = _option(
        parsers.rect, "WxH+X+Y", "Black this part of the source out. Repeatable.", repeats=True
    )
    size: Size | Scale | None = _as_for_a_recording("size")
    fps: Fraction | None = _option(parsers.frame_rate, "N", "At most N frames a second.")
    cfr: bool = _as_for_a_recording("cfr")
    quality: int | None = _option(
        parsers.quality, "LEVEL", "Encode all anew: low, medium, high, best, or a quantiser."
    )
    codec: str | None = _option(_codec, "|".join(VIDEO_CODECS), "Default: the source's.")
    index: bool | None = _option(
        parsers.switch, None, "Write OUT.jsonl. Default: if SOURCE has one."
    )
    overwrite: bool = _as_for_a_recording("overwrite")
    file_mode: int = _as_for_a_recording("file_mode")
    verbose: bool = _as_for_a_recording("verbose")

    @classmethod
    def parse(cls, given: Mapping[str, object]) -> "ClipOptions":
        given = {key: value for key, value in given.items() if value is not None}
        if given.get("input") is False:  # Elsewhere that restores the default, which is more.
            given["input"] = "none"
        for key, flag in CLIP_FLAGS.items():
            if key in given:
                parsed(flag, given[key], moments.as_text)
        return cls(**_read(CLIP_OPTIONS, given))


OPTIONS, DAEMON_OPTIONS, CLIP_OPTIONS = (
    {entry.name: cast(Option, entry.metadata["option"]) for entry in fields(table)}
    for table in (Options, DaemonOptions, ClipOptions)
)


def _read(table: Mapping[str, Option], given: Mapping[str, object]) -> dict[str, Any]:
    check_keys(given, table)
    return {key: kind.read(key, given.get(key, kind.default)) for key, kind in table.items()}


def _keys(*topics: str) -> list[str]:
    return [key for key, option in OPTIONS.items() if option.topic in (*topics, "any")]


DISPLAY_KEYS = ["display", *_keys()]
PICTURE_KEYS = _keys("picture")
FILE_KEYS = _keys("file")
REVIEW_KEYS = ["input", *FILE_KEYS]  # These are among a clip's options.
SCREENSHOT_KEYS = _keys("picture", "beginning", "file")
ENCODING_KEYS = _keys("encoding", "file")
# Also for a program's own frames, but never from stored settings, which are about the screen.
HOSTED_KEYS = [
    *("audio", "separate_tracks", "duration", "index", "sequence", "stream", "max_bitrate"),
    *("replay", "replay_size", "segment", "keep_size", "keep_for"),
]
START_KEYS = _keys("picture", "beginning", "file", "encoding", "video")


def check_keys(given: Iterable[str], known: Iterable[str], origin: str = "") -> None:
    known = list(known)
    for key in given:
        if key not in known:
            import difflib

            nearest = difflib.get_close_matches(key[:64].lower(), known, n=1, cutoff=0)
            hint = f"; the nearest is {nearest[0]!r}" if nearest else ""
            if key in OPTIONS or key in DAEMON_OPTIONS:
                raise UsageError(f"{origin}{key} does not apply here")
            raise UsageError(f"{origin}unknown key {reprlib.repr(key)}{hint}")
