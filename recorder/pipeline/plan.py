"""What OUT and the options mean together. Nothing is touched here."""

import os
from fractions import Fraction
from typing import Any, NamedTuple

from recorder.config import layers, paths
from recorder.config.formats import CONTAINERS
from recorder.config.options import Options
from recorder.errors import UsageError
from recorder.media.clock import Pacer
from recorder.outputs.disk import Destination
from recorder.pipeline.naming import extension_of, video_file

_HLS_SEGMENT = 2.0
_GIF_MOST_FPS = Fraction(50)
_STREAM_HEARTBEAT = 0.1  # players and servers take a longer silence for a stall

_NO_VIDEO = ("audio", "replay", "segment", "stream", "codec", "encoder")
_RETENTION = ("keep_size", "keep_for")
# For each kind of output: how to name it, and the options that it has no use for.
_KINDS = {
    "file": ("one file; add --segment", _RETENTION),
    "segments": ("segments; --keep-size limits those", ("max_size",)),
    "m3u8": ("an HLS playlist", ("max_size", "index")),
    "gif": ("a GIF", (*_NO_VIDEO, *_RETENTION)),
    "sequence": ("a sequence", (*_NO_VIDEO, *_RETENTION)),
    "none": ("a recording with no OUT", (*_RETENTION, "max_size")),
}


class Plan(NamedTuple):
    kind: str  # one of _KINDS
    destination: Destination
    container: str
    codec: str
    sound_encoder: str
    fps: Fraction
    heartbeat: float
    after_change: float  # the heartbeat that follows a change
    segment: float | None  # a whole number of ticks

    @property
    def rgb(self) -> bool:
        return self.kind in ("gif", "sequence")


def _undo(key: str) -> str:
    return f"--no-{key.replace('_', '-')} turns off what the config sets"


def _folder(output: str | None, options: Options, prefix: str) -> Destination:
    if extension_of(output) in CONTAINERS:
        key = "sequence" if options.sequence else "segment"
        raise UsageError(f"with {key}, OUT is a folder, not {output} ({_undo(key)})")
    path = output or os.path.join(paths.recordings_folder(), prefix)
    return Destination(path, options.file_mode, "replace" if options.overwrite else "refuse")


def _kind(output: str | None, options: Options, container: str) -> str:
    if container in ("gif", "m3u8") and not options.sequence:
        return container
    if options.sequence or options.segment:
        return "sequence" if options.sequence else "segments"
    return "none" if output is None and (options.replay or options.stream) else "file"


def make_plan(output: str | None, options: Options, numbered: bool = False) -> Plan:
    """With `numbered`, a file that exists makes way for NAME_2, NAME_3 and so on."""
    destination, container = video_file(output, options)
    kind = _kind(output, options, container)
    described, useless = _KINDS[kind]
    for key in useless:
        if getattr(options, key):
            raise UsageError(f"{key} does not apply to {described} ({_undo(key)})")
    if kind == "segments":
        destination = _folder(output, options, "")
    elif kind == "sequence":
        destination = _folder(output, options, paths.dated_name("sequence"))
    if numbered:  # but a playlist keeps its address
        destination = destination._replace(if_exists="replace" if kind == "m3u8" else "number")

    codec, sound = options.codec_in(container), CONTAINERS[container].sound_encoder
    heartbeat = CONTAINERS[container].heartbeat
    if options.stream:
        if codec not in ("h264", "hevc") or container == "webm":
            raise UsageError(f"a stream carries h264 or hevc, not {codec}")
        if options.separate_tracks and len(options.audio) > 1:
            raise UsageError("a stream carries one sound track: leave out separate_tracks")
        sound, heartbeat = "aac", _STREAM_HEARTBEAT
    fps = min(options.fps, _GIF_MOST_FPS) if kind == "gif" else options.fps
    segment = options.segment or (_HLS_SEGMENT if kind == "m3u8" else None)
    if segment and (options.keep_for or segment) < segment:
        raise UsageError(f"keep_for is {options.keep_for:g} s, which is less than one segment")
    if segment:
        tick = Pacer(fps, options.cfr).time_base
        segment = float(max(1, round(segment / tick)) * tick)
    heartbeat = 0.0 if options.cfr else heartbeat
    # A receiver sees the end of a frame only when the next begins.
    after_change = 0.0 if options.stream else heartbeat
    return Plan(kind, destination, container, codec, sound, fps, heartbeat, after_change, segment)


def checked_standing_recordings() -> dict[str, tuple[str | None, dict[str, Any]]]:
    """One that can never start is an error now, not a recording that waits for ever."""
    standing = layers.standing_recordings()
    for name, (output, options) in standing.items():
        try:
            make_plan(output, Options.parse(options))
        except UsageError as error:
            raise UsageError(f"{paths.config_file()}: [recordings.{name}] {error}") from None
    return standing
