"""Reads and writes a video's trailer, with what is known only at the close: see docs/index.md."""

import os
import struct
from typing import BinaryIO, TypeVar

import msgspec

from recorder.media.geometry import Size
from recorder.media.wall_clock import Anchor

T = TypeVar("T")
_CLOCK_MAGIC = b"recorderd-clock1"  # It also serves as the 16-byte type of an MP4's `uuid` box.
_EVENTS_MAGIC = b"recorderd-event1"
_FOOT = struct.Struct(">I16s")  # the length of the JSON before it, and the magic
_EBML_VOID, _EBML_LONG_SIZE = b"\xec", 1 << 56
_MATROSKA_SEGMENT = bytes.fromhex("18538067")
_MAX_BYTES = 1 << 26


class Events(msgspec.Struct):
    """The resizes and pointer moves in a video, which its pictures do not reliably show."""

    resizes: list[tuple[float, Size]] = []  # the time, and the source's size from then on
    pointing: list[tuple[float, float]] = []  # the start and the end of each move of the pointer


def _part(value: object, magic: bytes) -> bytes:
    text = msgspec.json.encode(value)
    return text + _FOOT.pack(len(text), magic)


def trailer(anchors: list[Anchor], events: Events, has_boxes: bool) -> bytes:
    """Returns the trailer as an element that players skip: MP4's `uuid`, or Matroska's Void."""
    rounded = [(round(time, 6), round(wall, 6)) for time, wall in anchors]
    payload = _part(events, _EVENTS_MAGIC) + _part(rounded, _CLOCK_MAGIC)
    if has_boxes:
        return (24 + len(payload)).to_bytes(4) + b"uuid" + _CLOCK_MAGIC + payload
    return _EBML_VOID + (_EBML_LONG_SIZE | len(payload)).to_bytes(8) + payload


def segment_size_patch(head: bytes, file_size: int) -> tuple[int, bytes]:
    """Returns an offset and the bytes that make a Matroska Segment include the trailer."""
    offset = head.index(_MATROSKA_SEGMENT) + len(_MATROSKA_SEGMENT)
    return offset, (_EBML_LONG_SIZE | file_size - offset - 8).to_bytes(8)


def _read_part(file: BinaryIO, magic: bytes, kind: type[T]) -> T | None:
    """Reads the part that ends where the file stands, and leaves the file at the part's start."""
    try:
        foot = file.seek(-_FOOT.size, os.SEEK_CUR)
        length, found = _FOOT.unpack(file.read(_FOOT.size))
        if found != magic or length > _MAX_BYTES:
            return None
        start = file.seek(foot - length)
        text = file.read(length)
        file.seek(start)
        return msgspec.json.decode(text, type=kind)
    except (OSError, ValueError, struct.error):
        return None


def read_trailer(file: BinaryIO) -> tuple[list[Anchor], Events]:
    """Returns the anchors and the events. A killed or unfinished file has neither."""
    file.seek(0, os.SEEK_END)
    anchors = _read_part(file, _CLOCK_MAGIC, list[Anchor]) or []
    events = _read_part(file, _EVENTS_MAGIC, Events) if anchors else None
    return anchors, events or Events()
