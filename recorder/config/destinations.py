"""What OUT says of the file: its place, its name and its format."""

import os
from enum import StrEnum, auto
from typing import Any, Self

from msgspec import Struct

from recorder.config import paths
from recorder.config.formats import ALL_FORMATS, FORMATS, MEDIA_EXTENSIONS
from recorder.errors import UsageError


class Spec(Struct, frozen=True, tag=True):
    """The base of all specs. The tag lets one cross to another process as its own type."""

    @classmethod
    def of(cls, options: object, **others: Any) -> Self:
        """Fills each field that is not among `others` from the option of its name, if any."""
        named = {key: one for key, one in vars(options).items() if key in cls.__struct_fields__}
        return cls(**named | others)


class IfExists(StrEnum):
    """What to do if a file of that name exists already."""

    REFUSE = auto()
    REPLACE = auto()
    NUMBER = auto()  # NAME_2, NAME_3 and so on


class Destination(Spec, frozen=True):
    """Where a file or a folder is to be made, and with which permissions."""

    path: str
    mode: int
    if_exists: IfExists


def is_folder(output: str) -> bool:
    return output.endswith("/") or os.path.isdir(output)


def extension_of(output: str | None) -> str:
    if output is None or is_folder(output):
        return ""
    _, dot, extension = os.path.basename(output).rpartition(".")
    return extension.lower() if dot else ""


def if_exists_for(overwrite: bool) -> IfExists:
    return IfExists.REPLACE if overwrite else IfExists.REFUSE


def file_destination(
    output: str | None, mode: int, if_exists: IfExists, prefix: str, extension: str
) -> Destination:
    """Returns OUT's destination. With no OUT, or a folder, the name is `prefix` and the date."""
    if output is None or is_folder(output):
        name = f"{paths.dated_name(prefix)}.{extension}"
        path = os.path.join(output or paths.recordings_folder(), name)
        return Destination(path, mode, IfExists.NUMBER)
    return Destination(output, mode, if_exists)


def format_of(output: str | None, chosen: str | None, usual: str) -> str:
    """Returns the format that OUT's extension names, or else the `chosen` or the `usual` one."""
    extension = extension_of(output)
    if extension in FORMATS:
        return extension
    if extension in MEDIA_EXTENSIONS and not chosen:
        endings = ", ".join(f".{name}" for name in FORMATS)
        raise UsageError(f"cannot record to .{extension}: end the name in one of {endings}")
    return chosen or usual


def check_codec(format: str, codec: str, encoder: str | None = None) -> None:
    if codec not in (allowed := ALL_FORMATS[format].codecs):
        what = f"{codec}, which encoder {encoder} makes" if encoder else codec
        raise UsageError(
            f"{format} cannot hold {what}: record to .mkv, or use {' or '.join(allowed)}"
        )
