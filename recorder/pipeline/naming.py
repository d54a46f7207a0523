"""What OUT means: which file, in which format."""

import os

from recorder.config import paths
from recorder.config.formats import CONTAINERS
from recorder.config.options import Options
from recorder.errors import UsageError
from recorder.outputs.disk import Destination

_STILLS = {"png": "png", "jpg": "jpeg", "jpeg": "jpeg"}
# A file with one of these endings and something else inside would mislead every player.
MEDIA_EXTENSIONS = {
    *CONTAINERS,
    *_STILLS,
    *("avi", "bmp", "flv", "mov", "mp3", "mpeg", "mpg", "ogg", "ogv", "tif"),
    *("tiff", "ts", "wav", "webp", "wmv"),
}


def _is_folder(output: str) -> bool:
    return output.endswith("/") or os.path.isdir(output)


def extension_of(output: str | None) -> str:
    if output is None or _is_folder(output):
        return ""
    _, dot, extension = os.path.basename(output).rpartition(".")
    return extension.lower() if dot else ""


def _destination(output: str | None, options: Options, prefix: str, extension: str) -> Destination:
    if output is None or _is_folder(output):
        name = f"{paths.dated_name(prefix)}.{extension}"
        path = os.path.join(output or paths.recordings_folder(), name)
        return Destination(path, options.file_mode, "number")
    return Destination(output, options.file_mode, "replace" if options.overwrite else "refuse")


def video_file(
    output: str | None, options: Options, prefix: str = "recording"
) -> tuple[Destination, str]:
    """The file, and its container."""
    extension = extension_of(output)
    if extension in CONTAINERS:
        container = extension
    elif extension in MEDIA_EXTENSIONS and not options.container:
        endings = ", ".join(f".{name}" for name in CONTAINERS)
        raise UsageError(f"cannot record to .{extension}: end the name in one of {endings}")
    else:
        container = options.usual_container
    return _destination(output, options, prefix, container), container


def still_file(output: str | None, options: Options) -> tuple[Destination, str]:
    """The file, and png or jpeg."""
    extension = extension_of(output)
    if extension in MEDIA_EXTENSIONS and extension not in _STILLS:
        raise UsageError(f"a screenshot cannot be .{extension}: end the name in .png or .jpg")
    return _destination(output, options, "screenshot", "png"), _STILLS.get(extension, "png")
