"""Decides what OUT and the options mean together. Nothing is created or changed here."""

from collections.abc import Iterable, Mapping
from fractions import Fraction
from typing import Any

from recorder.config import layers, paths
from recorder.config.destinations import (
    IfExists,
    check_codec,
    extension_of,
    file_destination,
    format_of,
    if_exists_for,
)
from recorder.config.formats import (
    CAPPED_ENCODERS,
    CODEC_OF,
    FORMATS,
    MEDIA_EXTENSIONS,
    STILL_FORMATS,
)
from recorder.config.options import OPTIONS, START_OPTIONS, Options
from recorder.config.outputs import (
    DoesNotApply,
    FileSpec,
    GifSpec,
    HlsSpec,
    OutputRequest,
    OutputSpec,
    SegmentsSpec,
    outputs_for,
)
from recorder.config.spec import (
    AudioSpec,
    Delivery,
    InputSpec,
    RecordingSpec,
    Route,
    ScreenshotSpec,
    SourceSpec,
    TimingSpec,
    VideoSpec,
)
from recorder.errors import UsageError
from recorder.media.levels import InputLevel

# Decoders hold a few frames back, so a still picture must not leave a segment nearly empty.
_HLS_MIN_FRAMES = 12
_STREAM_HEARTBEAT = 0.1  # Players and servers take a longer silence for a stall.
_PAYLOAD_SHARE, _AUDIO_BITRATE = 0.92, 180_000


def _codec(options: Options, format: str) -> str:
    made = CODEC_OF[options.encoder] if options.encoder else None
    codec = options.codec or made or FORMATS[format].codecs[0]
    if made and made != codec:
        raise UsageError(f"encoder {options.encoder} makes {made}, not {codec}")
    try:
        check_codec(format, codec, options.encoder)
    except UsageError as error:
        raise DoesNotApply("encoder" if options.encoder else "codec", str(error)) from None
    return codec


def _timing(options: Options, format: str, first_output: OutputSpec) -> TimingSpec:
    max_fps = FORMATS[format].max_fps
    heartbeat = _STREAM_HEARTBEAT if options.stream else FORMATS[format].heartbeat
    if isinstance(first_output, HlsSpec):
        heartbeat = min(heartbeat, first_output.length / _HLS_MIN_FRAMES)
    return TimingSpec(
        fps=min(options.fps, Fraction(max_fps)) if max_fps else options.fps,
        constant_rate=options.cfr,
        duration=options.duration,
        heartbeat=0.0 if options.cfr else heartbeat,
        # A stream's receiver sees the end of a frame only when the next begins.
        repeat_changes=bool(options.stream),
        segment=first_output.length if isinstance(first_output, SegmentsSpec | HlsSpec) else None,
    )


def _audio(options: Options, format: str) -> AudioSpec | None:
    if not options.audio:
        return None
    if options.stream and options.separate_tracks and len(options.audio) > 1:
        raise UsageError("a stream carries one audio track: leave out separate_tracks")
    encoder = "aac" if options.stream else FORMATS[format].audio_encoder
    return AudioSpec(options.audio, options.separate_tracks, encoder, options.mono)


def _video_bitrate(options: Options, codec: str) -> int | None:
    """Returns the part of `max_bitrate` that the audio and the container leave for video."""
    if not options.max_bitrate:
        return None
    if codec not in ("h264", "hevc") or options.encoder not in (None, *CAPPED_ENCODERS):
        raise DoesNotApply(
            "max_bitrate", f"max_bitrate needs one of the encoders {', '.join(CAPPED_ENCODERS)}"
        )
    tracks = len(options.audio) if options.separate_tracks else bool(options.audio)
    rate = round(options.max_bitrate * _PAYLOAD_SHARE) - tracks * _AUDIO_BITRATE
    if rate < options.max_bitrate / 4:
        raise UsageError(f"max_bitrate is too low: the audio alone takes {_AUDIO_BITRATE // 1000}k")
    return rate


def _input(options: Options, outputs: list[OutputSpec]) -> InputSpec | None:
    if not (options.input or options.show_input):
        return None
    is_kept = bool(options.input and any(getattr(output, "index", False) for output in outputs))
    if not (is_kept or options.show_input):
        raise DoesNotApply(
            "input",
            "input is stored in an index, and this output cannot have one. To draw the input "
            "on the picture instead, use --show-input",
        )
    return InputSpec(options.input or InputLevel.CLICKS, is_kept, options.show_input)


def _max_marks(first_output: OutputSpec, options: Options) -> int | None:
    """Returns the limit on marks. There is one only if a file's chapters alone hold them."""
    if isinstance(first_output, FileSpec) and not (first_output.index or options.replay):
        return FORMATS[first_output.format].max_chapters
    return None


def _delivery(options: Options, format: str, outputs: list[OutputSpec]) -> Delivery:
    makes_files = isinstance(outputs[0], FileSpec | GifSpec) or options.replay
    for key in ("fit", "copy"):
        if getattr(options, key) and not makes_files:
            raise DoesNotApply(
                key,
                f"--{key} needs one file as OUT or a replay, not a folder, a pipe or a stream",
            )
        if getattr(options, key) and options.keep == "failed":
            raise DoesNotApply(key, f"{key} does not go with keep failed")
    if options.copy and options.virtual:
        raise DoesNotApply(
            "copy", "copy cannot be used with virtual: a virtual display has its own clipboard"
        )
    return Delivery(format, options.fit, options.copy)


def resolve_source(options: Options) -> SourceSpec:
    return SourceSpec.of(
        options,
        masks=options.desktop_mask + (() if options.window else options.mask),
        window_masks=options.mask if options.window else (),
        capture=None if options.capture == "auto" else Route(options.capture),
    )


def resolve_recording(
    output: str | None, options: Options, series: str | None = None, numbered: bool = False
) -> RecordingSpec:
    """Builds the spec. `series` names the segments. If `numbered`, a taken OUT gets a number."""
    format = format_of(output, options.container, options.usual_container)
    if_exists = IfExists.NUMBER if numbered else if_exists_for(options.overwrite)
    request = OutputRequest(output, options, format, if_exists, series or "segment")
    outputs = outputs_for(request)
    if options.keep == "failed" and not isinstance(outputs[0], FileSpec | GifSpec):
        raise DoesNotApply("keep", "keep failed needs one file as OUT")
    codec = "png" if options.sequence else _codec(options, format)
    if options.stream and codec not in ("h264", "hevc"):
        raise UsageError(f"a stream carries h264 or hevc, not {codec}")
    convert = "gpu" if options.captures_on_gpu else options.convert
    max_bitrate = _video_bitrate(options, codec)
    return RecordingSpec(
        resolve_source(options),
        VideoSpec.of(options, convert=convert, codec=codec, max_bitrate=max_bitrate),
        _timing(options, format, outputs[0]),
        _audio(options, format),
        tuple(outputs),
        _max_marks(outputs[0], options),
        options.verbose,
        _input(options, outputs),
        options.notify,
        delivery=_delivery(options, format, outputs),
    )


def applicable(output: str | None, settings: dict[str, Any], asked_for: set[str]) -> dict[str, Any]:
    """Turns off each of the settings that does not apply to OUT, unless it was asked for.

    Stored settings are for recordings in general, so `audio` in the config must not forbid a GIF.
    """
    while True:
        try:
            resolve_recording(output, Options.parse(settings))
            return settings
        except DoesNotApply as refusal:
            if refusal.key in asked_for or settings.get(refusal.key) is False:
                raise UsageError(str(refusal)) from None
            if refusal.key == "max_size":  # Without that limit, a disk might fill.
                hint = "--no-max-size turns off what the config sets"
                raise UsageError(f"{refusal} ({hint})") from None
            settings = settings | {refusal.key: False}


def recording_options(
    output: str | None,
    given: Mapping[str, object],
    keys: Iterable[str] = OPTIONS,
    name: str | None = None,
) -> dict[str, Any]:
    """Returns the given options, laid over the stored settings that apply to OUT."""
    return applicable(output, layers.merged(given, keys, name), layers.asked_for(given, name))


def resolve_screenshot(output: str | None, options: Options) -> ScreenshotSpec:
    extension = extension_of(output)
    if extension in MEDIA_EXTENSIONS and extension not in STILL_FORMATS:
        raise UsageError(f"a screenshot cannot be .{extension}: end the name in .png or .jpg")
    if_exists = if_exists_for(options.overwrite)
    destination = file_destination(output, options.file_mode, if_exists, "screenshot", "png")
    format = STILL_FORMATS.get(extension, "png")
    copies = options.copy and not paths.is_pipe(output)
    return ScreenshotSpec(resolve_source(options), options.size, destination, format, copies)


def resolve_login(name: str) -> RecordingSpec:
    """Returns the spec of the login recording in the config file's [recordings.NAME]."""
    outputs = layers.login_outputs()
    try:
        if name not in outputs:  # The defaults would record what its masks or its region hid.
            raise UsageError("is gone")
        options = Options.parse(recording_options(outputs[name], {}, START_OPTIONS, name))
        return resolve_recording(outputs[name], options, name, numbered=True)
    except UsageError as error:
        raise UsageError(f"{paths.config_file()}: [recordings.{name}] {error}") from None


def checked_login_names() -> list[str]:
    """Returns the login recordings' names. One that could never start is an error right now."""
    names = list(layers.login_outputs())
    for name in names:
        resolve_login(name)
    return names
