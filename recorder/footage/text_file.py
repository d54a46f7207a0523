"""Keeps what has been read of a video in VIDEO.ocr: see docs/text.md.

The file is a row of chunks, which are added as the reading goes on. Each is compressed JSON with a
checksum, so whatever is damaged or cut short is noticed, and only that is read again.
"""

import contextlib
import fcntl
import os
import stat
import struct
import zlib
from collections.abc import Iterator
from typing import BinaryIO, Self

import msgspec

from recorder.config.paths import text_path
from recorder.errors import OutputError
from recorder.media.levels import InputLevel
from recorder.media.wall_clock import Anchor
from recorder.outputs.storage import remove_text, replace_whole
from recorder.text.line import Line

_MAGIC = b"recorder-text 1\n"
_LENGTH = struct.Struct(">I")
_SAMPLE_BYTES = 4096
_line_decoder = msgspec.json.Decoder(Line)


class Chunk(msgspec.Struct):
    """The lines of a stretch of one video, and all that a search needs to know of that video."""

    model: str
    fingerprint: str  # of the video's file when this was read
    growing: str | None  # the video's start tag, if it was still being written
    until: float
    duration: float
    anchors: list[Anchor]
    drawn_input: InputLevel | None
    texts: list[str]
    lines: list[msgspec.Raw]  # A search decodes only those whose texts match.

    def line(self, number: int) -> Line:
        return _line_decoder.decode(self.lines[number])

    def with_lines(self, lines: list[Line]) -> Self:
        encoded = [msgspec.Raw(msgspec.json.encode(line)) for line in lines]
        return msgspec.structs.replace(self, texts=[line.text for line in lines], lines=encoded)


def fingerprint_of(video: str) -> str:
    """Tells one video from another without decoding it. A copy has the same fingerprint."""
    try:
        with open(video, "rb") as file:
            head, size = file.read(_SAMPLE_BYTES), os.fstat(file.fileno()).st_size
            file.seek(max(0, size - _SAMPLE_BYTES))
            return f"{size}:{zlib.crc32(head + file.read(_SAMPLE_BYTES)):08x}"
    except OSError as error:
        raise OutputError(f"cannot read {video}: {error.strerror}") from None


def _as_private_as(video: str) -> int:
    """Returns the video's mode, or only its owner's part if a new file would get another group."""
    file, folder = os.stat(video), os.stat(os.path.dirname(video))
    group = folder.st_gid if folder.st_mode & stat.S_ISGID else os.getegid()
    return file.st_mode & (0o666 if group == file.st_gid else 0o600) | 0o600


def _chunks_in(file: BinaryIO) -> Iterator[Chunk]:
    size = os.fstat(file.fileno()).st_size
    with contextlib.suppress(struct.error, zlib.error, msgspec.MsgspecError):
        while (length := _LENGTH.unpack(file.read(_LENGTH.size))[0]) <= size:
            yield msgspec.json.decode(zlib.decompress(file.read(length)), type=Chunk)


class TextFile:
    """Reads a video's chunks, and adds more. In a read-only folder, they are not kept."""

    def __init__(self, video: str) -> None:
        self._video, self._path = video, text_path(video)
        self._kept = 0  # the bytes that hold the chunks that are valid
        self._can_write = True

    def _open(self, flags: int) -> BinaryIO:
        descriptor = os.open(self._path, flags | os.O_NOFOLLOW | os.O_NONBLOCK)
        return open(descriptor, "r+b" if flags else "rb")

    def chunks(self) -> Iterator[Chunk]:
        """Yields the stored chunks. One counts as valid once the caller asks for the next."""
        with contextlib.suppress(OSError), self._open(os.O_RDONLY) as file:
            if file.read(len(_MAGIC)) == _MAGIC:
                for chunk in _chunks_in(file):
                    yield chunk
                    self._kept = file.tell()
            if self._kept and os.fstat(file.fileno()).st_mode & 0o066 & ~_as_private_as(
                self._video
            ):
                os.fchmod(file.fileno(), _as_private_as(self._video))

    def add(self, chunk: Chunk) -> None:
        """Writes the chunk after the valid ones, in place of anything else that is there."""
        packed = zlib.compress(msgspec.json.encode(chunk))
        record = _LENGTH.pack(len(packed)) + packed
        try:
            if self._can_write:
                self._write(record)
        except OSError:
            self._can_write = False
        if not os.path.exists(self._video):  # Retention has deleted it meanwhile.
            remove_text(self._video)

    def _write(self, record: bytes) -> None:
        if not self._kept:
            replace_whole(self._path, _MAGIC + record, _as_private_as(self._video))
            self._kept = len(_MAGIC + record)
            return
        with self._open(os.O_RDWR) as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            file.seek(self._kept)
            file.write(record)
            self._kept = file.truncate()
