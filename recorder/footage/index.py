"""Reads an index, which may be damaged, cut short, or not one at all."""

import json
import os
from collections.abc import Iterator

import msgspec

from recorder.config.paths import index_path
from recorder.errors import UsageError
from recorder.media.packet import INDEX_FORMAT, INDEX_VERSION, START_TAG

_MAX_LINE_BYTES = 1 << 16


class Row(msgspec.Struct):
    type: str
    time: float
    wall: float
    start: str | None = msgspec.field(default=None, name=START_TAG)


class _Header(msgspec.Struct):
    format: str
    version: int


class NoIndex(UsageError):
    def __init__(self, video: str) -> None:
        super().__init__(f"{video} has no index: a datetime needs a recording made with --index")


def read_rows(video: str) -> Iterator[Row | None]:
    """Yields None for a damaged line. A last line that a crash has cut short is left out."""
    path = index_path(video)
    if not os.path.lexists(path):
        raise NoIndex(video)
    if not os.path.isfile(path):
        raise UsageError(f"{path} is not an ordinary file")
    try:
        with open(path, "rb") as file:
            _check_header(path, file.readline(_MAX_LINE_BYTES))
            while line := file.readline(_MAX_LINE_BYTES):
                try:
                    # The standard parser, because a label need not be valid Unicode.
                    yield msgspec.convert(json.loads(line), Row)
                except (ValueError, RecursionError):
                    if line.strip() and file.peek(1):
                        yield None
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None


def _check_header(path: str, line: bytes) -> None:
    try:
        header = msgspec.convert(json.loads(line), _Header)
    except (ValueError, RecursionError):
        header = None
    if not header or header.format != INDEX_FORMAT:
        raise UsageError(f"{path} is empty, damaged, or not the index of a recording")
    if header.version > INDEX_VERSION:
        raise UsageError(f"{path} has index version {header.version}: upgrade recorderd")


def first_frame(video: str) -> Row:
    for row in read_rows(video):
        if row is None:
            raise UsageError(f"{index_path(video)} is damaged at its start")
        if row.type == "frame":
            return row
    raise NoIndex(video)  # It holds only marks.
