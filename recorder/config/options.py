"""Declares each option once: its help, its parser, its default, and who takes it."""

import itertools
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from functools import partial
from typing import Any

from recorder.config import moments, parsers
from recorder.config.formats import CODEC_OF, FORMATS, VIDEO_CODECS
from recorder.config.option import (
    Group,
    Option,
    Taker,
    option,
    options_in,
    read_all,
    switch,
)
from recorder.errors import UsageError
from recorder.media.geometry import Rect, Scale, Size
from recorder.media.levels import InputLevel

MASKS = ("mask", "desktop_mask")
CLIP_FLAGS = {"start": "from", "end": "to"}  # Python cannot have a keyword named `from`.
# Ways to say what to record, of which one applies.
TARGETS = ("monitor", "region", "window", "select")

# The usual sets of takers.
_SCREEN = Taker.START | Taker.REMOTE
_BEGINNING = _SCREEN | Taker.SCREENSHOT
_PICTURE = _BEGINNING | Taker.LOOK
_OUTPUT = _SCREEN | Taker.HOSTED
_ENCODING = _OUTPUT | Taker.STORED
_FILE = _ENCODING | Taker.SCREENSHOT | Taker.FILES
_LOCAL = ~Taker.REMOTE
# Each of these declares an option under one heading of the help.
_what, _when = partial(option, Group.WHAT), partial(option, Group.WHEN)
_where, _quality = partial(option, Group.WHERE), partial(option, Group.QUALITY)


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


_CODEC_ALIASES = {"avc": "h264", "x264": "h264", "h265": "hevc", "x265": "hevc"}
_codec = parsers.choice(*VIDEO_CODECS, aliases=_CODEC_ALIASES)


@dataclass(frozen=True, repr=False, eq=False)
class Options:
    """The options of a recording, in the order of its help."""

    select: bool = switch(
        Group.WHAT, _BEGINNING ^ Taker.REMOTE, "Pick a region or a window with the mouse."
    )
    monitor: str | None = _what(
        _PICTURE,
        parsers.name,
        "NAME|NUMBER|active",
        "Record one monitor, as `recorder sources` lists it. `active` is the one with the focus.",
    )
    region: Rect | None = _what(
        _PICTURE, parsers.rect, "WxH+X+Y", "Record one rectangle of the desktop."
    )
    window: str | None = _what(
        _PICTURE,
        parsers.name,
        "ID|TITLE|active",
        "Record one window and its menus, even while it is covered.",
    )
    display: str | None = _what(
        _PICTURE | Taker.DISPLAY,
        parsers.name,
        "NAME",
        "The display to record. Default: the session's.",
    )
    virtual: Size | None = _what(
        Taker.NONE,
        parsers.size,
        "WxH",
        "Start a private display (Xvfb) of this size, and record that.",
    )
    wm: list[str] | None = _what(
        Taker.NONE, parsers.command, "COMMAND", "Run this window manager on the --virtual display."
    )
    mask: tuple[Rect, ...] = _what(
        _PICTURE, parsers.rect, "WxH+X+Y", "Black this area out. Repeatable.", repeats=True
    )
    desktop_mask: tuple[Rect, ...] = _what(
        _PICTURE ^ Taker.REMOTE,
        parsers.rect,
        "WxH+X+Y",
        "Like --mask, but always measured from the desktop's corner, even with --window.",
        repeats=True,
    )
    cursor: bool = switch(Group.WHAT, _PICTURE, "Show the pointer.", True)
    audio: tuple[str, ...] = _what(
        _OUTPUT,
        parsers.audio_device,
        "system|mic|app:NAME|NAME",
        "Record this audio. Repeatable.",
        repeats=True,
    )
    separate_tracks: bool = switch(
        Group.WHAT, _OUTPUT, "Give each --audio its own track, instead of mixing them."
    )
    mono: bool = switch(
        Group.WHAT, _OUTPUT, "Mix the audio to one channel, so that both ears hear it."
    )
    input: InputLevel | None = _what(
        _SCREEN,
        _input_level,
        "|".join(InputLevel),
        "Store the user's input in the index, in this much detail. Turns --index on.",
    )
    show_input: bool = switch(
        Group.WHAT, _SCREEN, "Draw clicks on the picture. With --input, draw shortcuts or keys too."
    )
    delay: float | None = _when(
        _BEGINNING, parsers.duration, "DURATION", "Count down for this long before starting."
    )
    wait: float | None = _when(
        _PICTURE,
        parsers.duration,
        "DURATION",
        "Wait up to this long for the display or the window to appear.",
    )
    duration: float | None = _when(
        _OUTPUT, parsers.duration, "DURATION", "Stop after this much footage."
    )
    max_size: int | None = _when(
        _ENCODING, parsers.byte_size, "SIZE", "Stop before the file grows larger than this."
    )
    overwrite: bool = switch(Group.WHERE, _FILE, "Replace OUT if it exists.")
    fit: int | None = _where(
        _SCREEN,
        parsers.byte_size,
        "SIZE",
        "Shrink the finished file to this size if it is larger. The full recording stays beside "
        "it.",
    )
    copy: bool = switch(
        Group.WHERE, _BEGINNING ^ Taker.REMOTE, "Put the finished file on the clipboard."
    )
    container: str | None = _where(
        _ENCODING,
        parsers.choice(*FORMATS, aliases={"matroska": "mkv", "hls": "m3u8"}),
        "|".join(FORMATS),
        "The file format, if OUT's extension does not name one. Default: mp4.",
    )
    index: bool = switch(
        Group.WHERE, _OUTPUT, "Also write OUT.jsonl, which lists when each frame and mark happened."
    )
    replay: float | None = _where(
        _OUTPUT,
        parsers.duration,
        "DURATION",
        "Keep this much of the latest footage in memory, for `recorder save`.",
    )
    replay_size: int = _where(
        _OUTPUT, parsers.byte_size, "SIZE", "The most memory that --replay may use.", "1G"
    )
    segment: float | None = _where(
        _OUTPUT,
        _segment,
        "DURATION",
        "Split the recording into files of this length. OUT is then a folder.",
    )
    keep_size: int | None = _where(
        _OUTPUT,
        parsers.byte_size,
        "SIZE",
        "Delete the oldest segments when all together are larger than this.",
    )
    keep_for: float | None = _where(
        _OUTPUT, _age, "DURATION", "Delete segments that are older than this."
    )
    text: bool = switch(
        Group.WHERE, _OUTPUT, "Read the text of each closed segment, so that `find` is quick."
    )
    sequence: bool = switch(
        Group.WHERE, _OUTPUT, "Write numbered PNG frames. OUT is then a folder."
    )
    stream: str | None = _where(
        _OUTPUT,
        parsers.stream_url,
        "URL",
        "Stream to rtmp://, rtsp:// or udp://. With OUT, record to it as well.",
    )
    keep: str = _where(
        Taker.NONE,
        parsers.choice("all", "failed"),
        "all|failed",
        "With `failed`, keep the video only if COMMAND fails.",
        "all",
    )
    file_mode: int = _where(_FILE, parsers.file_mode, "MODE", "The file's permissions.", "0600")
    size: Size | Scale | None = _quality(
        _PICTURE,
        parsers.size_or_scale,
        "WxH|720p|50%",
        "Scale the picture to this size, to this height, or by this percentage.",
    )
    fps: Fraction = _quality(
        _ENCODING,
        parsers.frame_rate,
        "N",
        "Record at most N frames a second. A frame is recorded only when the picture changes.",
        60,
    )
    cfr: bool = switch(
        Group.QUALITY, _SCREEN, "Write exactly --fps frames a second, as video editors expect."
    )
    quality: int = _quality(
        _ENCODING,
        parsers.quality,
        "LEVEL",
        "low, medium, high, best, or a quantiser from 1 to 51.",
        "high",
    )
    effort: str = _quality(
        _ENCODING,
        parsers.choice("low", "medium", "high"),
        "low|medium|high",
        "A higher effort uses more CPU and gives a smaller file.",
        "low",
    )
    codec: str | None = _quality(
        _ENCODING,
        _codec,
        "|".join(VIDEO_CODECS),
        "The video codec. Default: h264, and vp9 in WebM.",
    )
    encoder: str | None = _quality(
        _ENCODING,
        _encoder,
        "NAME",
        "Use this encoder, such as libx264. Default: a hardware encoder, if one passes a test.",
    )
    max_bitrate: int | None = _quality(
        _OUTPUT,
        parsers.bit_rate,
        "RATE",
        "Limit the bit rate, such as to 6M. With --stream, only the stream is limited.",
    )
    convert: str = _quality(
        _SCREEN,
        parsers.choice("auto", "gpu", "cpu"),
        "auto|gpu|cpu",
        "Where frames are converted to YUV. `auto` takes the GPU if it passes a test.",
        "auto",
    )
    capture: str = _quality(
        _SCREEN,
        parsers.choice("auto", "memory", "dmabuf", "texture"),
        "auto|memory|dmabuf|texture",
        "How frames are captured. `dmabuf` (Wayland) and `texture` (X11) keep them on the GPU. "
        "`auto` takes dmabuf if it passes a check.",
        "auto",
    )
    text_model: str | None = option(
        Group.OTHER,
        Taker.START | Taker.LOOK | Taker.HOSTED | Taker.STORED,
        parsers.text,
        "DIR",
        "Read text with the model in this folder, for example one for Cyrillic.",
    )
    notify: bool | None = switch(
        Group.OTHER,
        Taker.START,
        "Show desktop notifications. Default: only when there is no terminal.",
        None,
    )
    verbose: bool = switch(
        Group.OTHER, _LOCAL, "Log each choice with its reason, and FFmpeg's messages."
    )

    @classmethod
    def parse(cls, given: Mapping[str, object]) -> "Options":
        options = cls(**read_all(OPTIONS, given))
        if len(targets := [key for key in TARGETS if getattr(options, key)]) > 1:
            raise UsageError(f"{' and '.join(targets)} each choose what to record: give only one")
        if options.captures_on_gpu and options.convert == "cpu":
            raise UsageError(
                f"capture {options.capture} converts on the GPU, so leave out convert cpu"
            )
        return options

    @property
    def captures_on_gpu(self) -> bool:
        return self.capture in ("dmabuf", "texture")

    @property
    def usual_container(self) -> str:
        """The container to use where OUT's extension names none."""
        return self.container or ("mkv" if self.codec == "ffv1" else "mp4")


def _as_for_a_recording(key: str) -> Any:
    return field(metadata=Options.__dataclass_fields__[key].metadata)


_moments = partial(_when, Taker.REMOTE, moments.as_text, "T", repeats=True, keeps_duplicates=True)
_for_daemon = partial(option, Group.OTHER, Taker.NONE)


@dataclass(frozen=True, repr=False, eq=False)
class DaemonOptions:
    """Flags of `recorder daemon`, and keys of the config file's [daemon] table."""

    listen: str | None = _for_daemon(
        parsers.tcp_address,
        "tcp://HOST:PORT",
        "Also take requests at this address. Events use PORT+1.",
    )
    allow: tuple[str, ...] = _for_daemon(
        parsers.curve_key,
        "KEY",
        "Accept the client with this public key. Repeatable.",
        repeats=True,
    )
    allow_watch: tuple[str, ...] = _for_daemon(
        parsers.curve_key,
        "KEY",
        "Accept the client with this public key, but only for status, check and events. "
        "Repeatable.",
        repeats=True,
    )
    key_file: str | None = _for_daemon(
        parsers.text,
        "FILE",
        "The daemon's secret key. Default: the one that `recorder keygen` makes.",
    )
    output_folder: str | None = _for_daemon(
        parsers.text,
        "DIR",
        "The folder for recordings that have no OUT. Remote clients can reach only this folder.",
    )
    allow_display: tuple[str, ...] = _for_daemon(
        parsers.name, "NAME", "Let remote clients record this display. Repeatable.", repeats=True
    )
    allow_stream: tuple[str, ...] = _for_daemon(
        parsers.stream_url,
        "URL",
        "Let remote clients stream to addresses that begin with this one. Repeatable.",
        repeats=True,
    )
    allow_input: InputLevel | None = _for_daemon(
        _input_level,
        "|".join(InputLevel),
        "Let remote clients record and fetch input in this much detail.",
    )
    allow_footage: tuple[str, ...] = _for_daemon(
        parsers.recording_name,
        "NAME",
        "Let remote clients fetch and search the footage of this login recording. Repeatable.",
        repeats=True,
    )
    verbose: bool = _as_for_a_recording("verbose")

    @classmethod
    def parse(cls, given: Mapping[str, object]) -> "DaemonOptions":
        options = cls(**read_all(DAEMON_OPTIONS, given))
        if options.listen and not (options.allow or options.allow_watch):
            raise UsageError("listen needs the public key of at least one client: give --allow KEY")
        return options


@dataclass(frozen=True, repr=False, eq=False)
class ClipOptions:
    """Flags of `recorder clip`. There, `start` and `end` are --from and --to."""

    mask: tuple[Rect, ...] = _what(
        Taker.REMOTE,
        parsers.rect,
        "WxH+X+Y",
        "Black this part of the source out. Repeatable.",
        repeats=True,
    )
    region: Rect | None = _what(
        Taker.REMOTE, parsers.rect, "WxH+X+Y", "Crop to this part of the source."
    )
    redact: tuple[str, ...] = _what(
        Taker.REMOTE,
        parsers.sought_text,
        "TEXT",
        "Cover this text wherever it shows, and take it out of marks and keys. Repeatable.",
        repeats=True,
    )
    audio: bool = switch(Group.WHAT, Taker.REMOTE, "Keep the audio.", True)
    mono: bool = _as_for_a_recording("mono")
    separate_tracks: bool | None = switch(
        Group.WHAT,
        Taker.REMOTE,
        "Keep several audio tracks separate. Default: only in MKV and MOV, and not with --fit or "
        "--copy.",
        None,
    )
    input: InputLevel | None = _what(
        Taker.REMOTE,
        _shared_input,
        "|".join(("none", *InputLevel)),
        "How much of the recorded input to include. Only `keys` shows what was typed.",
        "shortcuts",
    )
    start: tuple[str, ...] = _moments("Begin at this moment.")
    end: tuple[str, ...] = _moments("End at this moment.")
    at: str | None = _when(
        Taker.REMOTE, moments.as_text, "T", "Save the picture at this moment, as PNG or JPEG."
    )
    skip_idle: float | None = _when(
        Taker.REMOTE,
        parsers.duration,
        "DURATION",
        "Shorten each stretch in which nothing happens to this length.",
    )
    speed: float = _when(
        Taker.REMOTE, parsers.speed, "FACTOR", "Play faster or slower. Voices keep their pitch.", 1
    )
    overwrite: bool = _as_for_a_recording("overwrite")
    copy: bool = _as_for_a_recording("copy")
    index: bool | None = switch(
        Group.WHERE, Taker.REMOTE, "Write OUT.jsonl. Default: if SOURCE has one.", None
    )
    file_mode: int = _as_for_a_recording("file_mode")
    size: Size | Scale | None = _as_for_a_recording("size")
    fps: Fraction | None = _quality(
        Taker.REMOTE, parsers.frame_rate, "N", "Keep at most N frames a second."
    )
    cfr: bool | None = switch(
        Group.QUALITY,
        Taker.REMOTE,
        "Write exactly --fps frames a second, as video editors expect. Default: only in MOV.",
        None,
    )
    fit: int | None = _quality(
        Taker.REMOTE,
        parsers.byte_size,
        "SIZE",
        "Keep the file within this size, at the best quality that fits.",
    )
    quality: int | None = _quality(
        Taker.REMOTE,
        parsers.quality,
        "LEVEL",
        "Encode everything again at this quality: low, medium, high, best, or a quantiser.",
    )
    codec: str | None = _quality(
        Taker.REMOTE, _codec, "|".join(VIDEO_CODECS), "The video codec. Default: the source's."
    )
    name: str | None = option(
        Group.OTHER,
        Taker.REMOTE,
        parsers.recording_name,
        "NAME",
        "Which series of segments to use, if the folder holds several.",
    )
    captions: bool = switch(
        Group.OTHER, Taker.REMOTE, "Draw each mark's label, and the input if it was recorded."
    )
    text_model: str | None = _as_for_a_recording("text_model")
    verbose: bool = _as_for_a_recording("verbose")

    @classmethod
    def parse(cls, given: Mapping[str, object]) -> "ClipOptions":
        given = {key: value for key, value in given.items() if value is not None}
        if given.get("input") is False:  # Elsewhere that restores the default, which is more.
            given["input"] = "none"
        for key, flag in CLIP_FLAGS.items():
            if key in given:
                CLIP_OPTIONS[key].read(flag, given[key])
        return cls(**read_all(CLIP_OPTIONS, given))

    @property
    def stretches(self) -> tuple[tuple[str | None, str | None], ...]:
        """Pairs each start with its end. One stretch alone may leave either of them out."""
        if max(len(self.start), len(self.end)) > 1 and len(self.start) != len(self.end):
            raise UsageError(
                f"--from is given {len(self.start)} times, and --to {len(self.end)} times. To "
                "join several stretches, give both for each one. Write 0 for the very start, and "
                "-0 for the very end"
            )
        return tuple(itertools.zip_longest(self.start, self.end)) or ((None, None),)


OPTIONS, DAEMON_OPTIONS, CLIP_OPTIONS = map(options_in, (Options, DaemonOptions, ClipOptions))


def taken_by(taker: Taker) -> dict[str, Option]:
    return {key: one for key, one in OPTIONS.items() if taker in one.takers}


START_OPTIONS, SCREENSHOT_OPTIONS = taken_by(Taker.START), taken_by(Taker.SCREENSHOT)
SAVE_OPTIONS = {key: OPTIONS[key] for key in ("fit", "copy")}
PICTURE_OPTIONS, DISPLAY_OPTIONS = taken_by(Taker.LOOK), taken_by(Taker.DISPLAY)
FILE_OPTIONS = taken_by(Taker.FILES)
REVIEW_OPTIONS = {key: CLIP_OPTIONS[key] for key in ("input", "text_model", *FILE_OPTIONS)}
FIND_OPTIONS = {key: CLIP_OPTIONS[key] for key in ("start", "end", "name", "text_model", "verbose")}
