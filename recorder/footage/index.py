"""Reads an index, which may be damaged, cut short, still growing, or not one at all."""

import json
import mmap
import os
from collections.abc import Iterator
from typing import Any

import msgspec

from recorder.config.formats import INDEX_FORMAT, INDEX_VERSION
from recorder.errors import UsageError
from recorder.media.frame import Damage, FrameInfo
from recorder.media.geometry import Rect, Size
from recorder.media.packet import Annotation, AnnotationType
from recorder.media.tags import START_TAG

_MAX_LINE_BYTES = 1 << 20
_MAX_DISORDER = 2.0  # Rows are in order of time, except that input may come this much later.
_SMALL_ENOUGH = 1 << 12
_COMMON_FIELDS = ("type", "time", "wall", "monotonic", "label")
_ANNOTATIONS = frozenset(AnnotationType)


class IndexRow(msgspec.Struct):
    """A line of an index, usually that of a frame."""

    type: str
    time: float
    wall: float
    monotonic: float | None = None
    changed: tuple[Rect, ...] = ()
    pointer: tuple[int, int] | None = None
    label: str | None = None
    start: str | None = msgspec.field(default=None, name=START_TAG)

    def info(self, size: Size) -> FrameInfo:
        return FrameInfo(self.wall, self.monotonic, size, Damage(self.changed), self.pointer)


class _Header(msgspec.Struct):
    format: str
    version: int


_frame_decoder = msgspec.json.Decoder(IndexRow)


def _parse(line: bytes) -> IndexRow | Annotation | None:
    """Parses a line, or returns None if it is damaged. An unknown type gives an `IndexRow`."""
    try:
        if line.startswith(b'{"type":"frame"'):
            return _frame_decoder.decode(line)
        # The standard parser is slower, but a label need not be valid Unicode.
        fields: dict[str, Any] = json.loads(line)
        row = msgspec.convert(fields, IndexRow)
    except (ValueError, RecursionError):
        return None
    if row.type not in _ANNOTATIONS:
        return row
    rest = {key: value for key, value in fields.items() if key not in _COMMON_FIELDS}
    type = AnnotationType(row.type)
    return Annotation(type, row.time, row.wall, row.monotonic, row.label, fields=rest)


class EmptyIndex(Exception):
    """The index has no row, because a kill or a power cut came before the first was on disk."""


class Index:
    """Reads the rows of an index file. It parses only the part that is asked for."""

    def __init__(self, path: str, pinned_path: str | None = None) -> None:
        """Checks the header. Given a `pinned_path`, it reads that, and names `path` in errors."""
        self.path, self._readable = path, pinned_path or path
        if not os.path.isfile(self._readable):
            raise UsageError(f"{path} is not an ordinary file")
        try:
            with open(self._readable, "rb") as file:
                header = file.readline(_MAX_LINE_BYTES)
                self._body = file.tell()
                line = file.readline(_MAX_LINE_BYTES)
        except OSError as error:
            raise UsageError(f"cannot read {path}: {error.strerror}") from None
        if not header.strip(b"\0"):
            raise EmptyIndex
        self._check_header(header)
        self.first = _parse(line)
        if not self.first:
            if not line.endswith(b"\n"):
                raise EmptyIndex
            raise UsageError(f"{path} is damaged at its start")

    def _check_header(self, line: bytes) -> None:
        try:
            header = msgspec.convert(json.loads(line), _Header)
        except (ValueError, RecursionError):
            header = None
        if not header or header.format != INDEX_FORMAT:
            raise UsageError(f"{self.path} is damaged, or not the index of a recording")
        if header.version > INDEX_VERSION:
            raise UsageError(f"{self.path} has index version {header.version}: upgrade recorderd")

    def _mapped(self) -> mmap.mmap:
        try:
            with open(self._readable, "rb") as file:
                return mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
        except (OSError, ValueError) as error:
            raise UsageError(f"cannot read {self.path}: {error}") from None

    def _offset_before(self, text: mmap.mmap, time: float) -> int:
        low, high = self._body, len(text)
        while high - low > _SMALL_ENOUGH:
            text.seek(middle := (low + high) // 2)
            text.readline()
            line_start, row = text.tell(), _parse(text.readline())
            if row and row.time < time and line_start < high:
                low = line_start
            else:
                high = middle
        return low

    def rows(self, start: float, end: float) -> Iterator[IndexRow | Annotation]:
        """Yields the rows from `start` to `end`, and some around them, but no damaged ones."""
        with self._mapped() as text:
            text.seek(self._offset_before(text, start - _MAX_DISORDER))
            for row in filter(None, map(_parse, iter(text.readline, b""))):
                if row.time > end + _MAX_DISORDER:
                    return
                yield row

    def frames(self, start: float, end: float) -> Iterator[IndexRow]:
        rows = self.rows(start, end)
        return (row for row in rows if row.type == "frame" and type(row) is IndexRow)

    def annotations(self, *types: AnnotationType) -> list[Annotation]:
        """Returns all annotations of those types by time. Only lines that name one are parsed."""
        found: dict[int, Annotation] = {}
        with self._mapped() as text:
            for name in types:
                while (at := text.find(f'"{name}"'.encode(), text.tell())) >= 0:
                    text.seek(line_start := text.rfind(b"\n", 0, at) + 1)
                    row = _parse(text.readline())
                    if isinstance(row, Annotation) and row.type in types:
                        found[line_start] = row
                text.seek(0)
        return sorted((found[at] for at in sorted(found)), key=lambda one: one.time)
