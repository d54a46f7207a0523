"""Decides what a save, a clip and a review page are to be. Nothing is created or changed here."""

import os
from collections.abc import Mapping

from msgspec.structs import replace

from recorder.config.destinations import (
    Destination,
    IfExists,
    check_codec,
    extension_of,
    file_destination,
    format_of,
    if_exists_for,
    is_folder,
)
from recorder.config.formats import CLIP_FORMATS, FORMATS, MEDIA_EXTENSIONS, STILL_FORMATS
from recorder.config.option import check_keys
from recorder.config.options import CLIP_FLAGS, SAVE_OPTIONS, ClipOptions
from recorder.config.outputs import FileSpec
from recorder.config.spec import ClipSpec, FindSpec, RecordingSpec, SaveSpec
from recorder.errors import StateError, UsageError


def resolve_save(
    name: str,
    recording: RecordingSpec,
    output: str | None,
    last: float | None,
    overwrite: bool,
    given: Mapping[str, object] = {},
) -> SaveSpec:
    """`given` may have `fit` and `copy`. Where it does not, the recording's own apply."""
    if not (replay := recording.replay):
        raise StateError(f"recording {name!r} was started without --replay")
    format = format_of(output, None, replay.format)
    if not FORMATS[format].is_video_file:
        raise UsageError(
            f"a replay cannot be saved as .{format}: save it as .mp4, and convert that with "
            "`recorder clip`"
        )
    check_codec(format, recording.video.codec)
    if format == "webm" and recording.audio and recording.audio.encoder == "aac":
        raise UsageError("webm cannot hold this replay's AAC audio: save to .mkv or .mp4")
    destination = file_destination(
        output, replay.file_mode, if_exists_for(overwrite), "replay", format
    )
    file = FileSpec(destination, format, replay.index)
    check_keys(given, SAVE_OPTIONS)
    own = {key: SAVE_OPTIONS[key].read(key, one) for key, one in given.items() if one is not None}
    delivery = replace(recording.delivery, format=format, **own)
    return SaveSpec(
        file, last or replay.seconds, last is not None, recording.video, delivery=delivery
    )


def resolve_clip(source: str, output: str | None, options: ClipOptions) -> ClipSpec:
    extension = extension_of(output)
    if extension in STILL_FORMATS or (options.at and extension not in MEDIA_EXTENSIONS):
        format = STILL_FORMATS.get(extension, "png")
        if options.speed != 1:
            raise UsageError("speed does not apply to a picture")
        for key in ("start", "end", "skip_idle", "fit", "fps", "cfr", "quality", "codec", "index"):
            if getattr(options, key):
                key = CLIP_FLAGS.get(key, key)
                raise UsageError(f"{key} does not apply to a picture. Choose its moment with --at")
    elif options.at:
        raise UsageError(
            "--at takes one picture, so OUT must end in .png or .jpg. For a video, give --from "
            "and --to"
        )
    elif extension in MEDIA_EXTENSIONS - set(CLIP_FORMATS):
        endings = ", ".join(f".{name}" for name in CLIP_FORMATS)
        raise UsageError(f"a clip cannot be .{extension}: use {endings} or .png")
    else:
        usual = "mkv" if options.codec == "ffv1" else "mp4"
        format = extension if extension in CLIP_FORMATS else usual
        if options.codec:
            check_codec(format, options.codec)
    if_exists = if_exists_for(options.overwrite)
    # Most players play only the first audio track.
    is_for_editing = format in ("mkv", "mov") and not (options.fit or options.copy)
    separate = (
        True if is_for_editing and options.separate_tracks is None else options.separate_tracks
    )
    return ClipSpec.of(
        options,
        source=source,
        destination=file_destination(output, options.file_mode, if_exists, "clip", format),
        format=format,
        series=options.name,
        masks=options.mask,
        stretches=options.stretches,
        constant_rate=format == "mov" if options.cfr is None else options.cfr,
        separate_tracks=separate,
    )


def resolve_find(query: str, source: str, options: ClipOptions) -> FindSpec:
    (start, end), *others = options.stretches
    if others:
        raise UsageError("find takes only one --from and one --to")
    return FindSpec.of(
        options, query=query, source=source, series=options.name, start=start, end=end
    )


def resolve_review(sources: list[str], output: str | None, options: ClipOptions) -> Destination:
    if not sources:
        raise UsageError("review needs a recording or a folder")
    if extension_of(output) in MEDIA_EXTENSIONS:
        raise UsageError(f"the page is HTML, so it cannot be {output}")
    if output and not is_folder(output):
        return Destination(output, options.file_mode, if_exists_for(options.overwrite))
    if output or sources[1:] or os.path.isdir(sources[0]):
        path = os.path.join(output or (os.getcwd() if sources[1:] else sources[0]), "review.html")
    else:
        path = f"{os.path.splitext(sources[0])[0]}.html"
    if_exists = IfExists.REPLACE if options.overwrite else IfExists.NUMBER
    return Destination(path, options.file_mode, if_exists)
