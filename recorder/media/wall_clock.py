"""Ties time in a file to the wall clock, and keeps that tie in the file's last bytes."""

import bisect
import struct
from collections.abc import Sequence
from typing import BinaryIO, NamedTuple

import msgspec

_MAGIC = b"recorderd-clock1"  # It also serves as the 16-byte type of an MP4's `uuid` box.
_FOOT = struct.Struct(">I16s")  # the length of the JSON, and the magic
_EBML_VOID, _EBML_LONG_SIZE = b"\xec", 1 << 56
_MATROSKA_SEGMENT = bytes.fromhex("18538067")
_MAX_BYTES = 1 << 26


class Anchor(NamedTuple):
    """From this time in the file until the next anchor, the two clocks run together."""

    time: float
    wall: float


class Stretch(NamedTuple):
    """A part of a file with no pause in it."""

    start: float
    end: float
    wall_start: float

    @property
    def wall_end(self) -> float:
        return self.wall_start + self.end - self.start


class WallClock:
    def __init__(self, anchors: Sequence[Anchor], duration: float) -> None:
        ends = [anchor.time for anchor in anchors[1:]] + [duration]
        self.stretches = [
            Stretch(anchor.time, min(end, duration), anchor.wall)
            for anchor, end in zip(anchors, ends, strict=True)
            if anchor.time < min(end, duration)
        ] or [Stretch(0.0, duration, anchors[0].wall)]

    def wall_at(self, time: float) -> float:
        after = bisect.bisect(self.stretches, time, key=lambda stretch: stretch.start)
        stretch = self.stretches[max(0, after - 1)]
        return stretch.wall_start + time - stretch.start


def trailer(anchors: Sequence[Anchor], muxer: str) -> bytes:
    """An element that players skip: a `uuid` box in MP4, and a Void in Matroska."""
    payload = msgspec.json.encode([(round(time, 6), round(wall, 6)) for time, wall in anchors])
    payload += _FOOT.pack(len(payload), _MAGIC)
    if muxer == "mp4":
        return (24 + len(payload)).to_bytes(4) + b"uuid" + _MAGIC + payload
    return _EBML_VOID + (_EBML_LONG_SIZE | len(payload)).to_bytes(8) + payload


def segment_size_patch(head: bytes, file_size: int) -> tuple[int, bytes]:
    """Where and what to write so that a Matroska file's Segment takes the trailer in."""
    offset = head.index(_MATROSKA_SEGMENT) + len(_MATROSKA_SEGMENT)
    return offset, (_EBML_LONG_SIZE | file_size - offset - 8).to_bytes(8)


def read_trailer(file: BinaryIO) -> list[Anchor]:
    """Empty if the file has none, as when it was killed or is still being written."""
    try:
        file.seek(-_FOOT.size, 2)
        length, magic = _FOOT.unpack(file.read(_FOOT.size))
        if magic != _MAGIC or length > _MAX_BYTES:
            return []
        file.seek(-_FOOT.size - length, 2)
        return msgspec.json.decode(file.read(length), type=list[Anchor])
    except (OSError, ValueError, struct.error):
        return []
