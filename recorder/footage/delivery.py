"""The last step of a recording or a save: making its file small enough, and copying it."""

import contextlib
import itertools
import logging
import os
from typing import TypeVar

from msgspec.structs import replace

from recorder.config.destinations import Destination, IfExists
from recorder.config.paths import index_path
from recorder.config.spec import ClipSpec, Delivery
from recorder.errors import OutputError, RecorderError
from recorder.footage.clip import make_clip
from recorder.footage.video import Video
from recorder.outputs.storage import remove_text, writing
from recorder.results import Clip, RecordingStatus, Saved
from recorder.system.clipboard import copy_to_clipboard

Result = TypeVar("Result", RecordingStatus, Saved)
log = logging.getLogger(__name__)


def _rename(old: str, new: str) -> None:
    with writing(new):
        os.rename(old, new)
        with contextlib.suppress(FileNotFoundError):
            os.rename(index_path(old), index_path(new))
    remove_text(old)


def _name_for_full(path: str) -> str:
    stem, extension = os.path.splitext(path)
    numbers = itertools.chain([""], (f"_{number}" for number in itertools.count(2)))
    names = (f"{stem}-full{number}{extension}" for number in numbers)
    return next(one for one in names if not any(map(os.path.lexists, (one, index_path(one)))))


def _has_separate_tracks(path: str) -> bool:
    with contextlib.closing(Video(path)) as video:
        return len(video.audio) > 1


def _make_sendable(path: str, full: str, format: str, size: int | None) -> Clip:
    """Renames the file to `full`. In its place comes one that fits, and has one audio track."""
    destination = Destination(path, os.stat(path).st_mode & 0o777, IfExists.REFUSE)
    _rename(path, full)
    try:
        return make_clip(
            ClipSpec(
                source=full, destination=destination, format=format, fit=size, separate_tracks=False
            )
        )
    except RecorderError as error:
        _rename(full, path)
        raise OutputError(f"it was not made smaller: {error}") from None


def deliver(result: Result, delivery: Delivery) -> Result:
    """Does what `fit` and `copy` ask for, and returns the result with the file's new size."""
    if not (path := result.output):
        return result
    is_too_large = delivery.fit and os.path.getsize(path) > delivery.fit
    # Most players play only the first audio track.
    if is_too_large or ((delivery.fit or delivery.copy) and _has_separate_tracks(path)):
        made = _make_sendable(path, full := _name_for_full(path), delivery.format, delivery.fit)
        change = "it was made smaller to fit" if is_too_large else "its audio tracks were mixed"
        note = f"{change}, and the full recording is {full}"
        log.warning("%s", note)
        result = replace(result, bytes=made.bytes, frames=made.frames, notes=[*result.notes, note])
    if delivery.copy:
        copy_to_clipboard(path)
    return result
