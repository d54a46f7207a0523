"""A ring of packets in shared memory, which stays readable whenever its writer is killed.

One process writes, and any may read, with no lock. The writer moves `end` after it has written,
and `start` before it frees memory. So a reader checks `start` after each read.
"""

import mmap
import struct
from typing import NamedTuple

_START, _END, _HEADER_SIZE = range(3)  # the words that the memory begins with
_HEADER_AT, _DATA_AT = 64, 1 << 20
_ENTRY = struct.Struct("Ih?dd")
_SPARE_BYTES = 256 << 20  # The newest GOP is never trimmed, however large its frames are.
_MOST_BYTES = 1 << 37  # The ring must fit the smallest address space of a 64-bit Linux.
NO_TRACK = -1


def memory_for(max_bytes: int) -> int:
    """Returns the size to give a ring. Only the pages that hold packets take real memory."""
    return _DATA_AT + (2 * min(max_bytes, _MOST_BYTES) + _SPARE_BYTES) // _DATA_AT * _DATA_AT


class Trimmed(Exception):
    """The writer has dropped what was being read."""


class RingEntry(NamedTuple):
    """Describes one packet or annotation in the ring, and where its bytes are."""

    offset: int  # It only grows. The place in memory is this modulo the capacity.
    size: int
    track: int
    keyframe: bool
    time: float
    end: float


class PacketRing:
    """Reads or writes the ring that lies in the shared memory of `descriptor`."""

    def __init__(self, descriptor: int) -> None:
        self._memory = mmap.mmap(descriptor, 0)
        self._words = memoryview(self._memory)[:_HEADER_AT].cast("Q")
        self._capacity = len(self._memory) - _DATA_AT

    @property
    def start(self) -> int:
        return self._words[_START]

    @property
    def end(self) -> int:
        return self._words[_END]

    @property
    def header(self) -> bytes:
        """The bytes that the writer has stored to describe its packets."""
        return self._memory[_HEADER_AT : _HEADER_AT + self._words[_HEADER_SIZE]]

    def begin_anew(self, header: bytes) -> None:
        self.trim(self.end)
        self._memory[_HEADER_AT : _HEADER_AT + len(header)] = header
        self._words[_HEADER_SIZE] = len(header)

    def _slices(self, offset: int, size: int) -> list[slice]:
        place = offset % self._capacity
        first = min(size, self._capacity - place)
        slices = [slice(_DATA_AT + place, _DATA_AT + place + first)]
        return slices if first == size else [*slices, slice(_DATA_AT, _DATA_AT + size - first)]

    def append(self, data: bytes, track: int, keyframe: bool, time: float, end: float) -> RingEntry:
        entry = RingEntry(self.end, len(data), track, keyframe, time, end)
        record = memoryview(_ENTRY.pack(*entry[1:]) + data)
        if (new_end := entry.offset + len(record)) - self.start > self._capacity - mmap.PAGESIZE:
            raise BufferError("the frames are too large for the replay buffer: raise --replay-size")
        for part in self._slices(entry.offset, len(record)):
            size = part.stop - part.start
            self._memory[part], record = record[:size], record[size:]
        self._words[_END] = new_end
        return entry

    def trim(self, start: int) -> None:
        """Drops all before that offset, and gives its pages back to the system."""
        first, last = (offset - offset % mmap.PAGESIZE for offset in (self.start, start))
        self._words[_START] = start
        if first < last:
            for part in self._slices(first, last - first):
                self._memory.madvise(mmap.MADV_REMOVE, part.start, part.stop - part.start)

    def _read(self, offset: int, size: int) -> bytes:
        data = b"".join(self._memory[part] for part in self._slices(offset, size))
        if offset < self.start:
            raise Trimmed
        return data

    def entries(self) -> list[RingEntry]:
        found: list[RingEntry] = []
        offset, end = self.start, self.end
        while offset < end:
            try:
                found.append(RingEntry(offset, *_ENTRY.unpack(self._read(offset, _ENTRY.size))))
                offset += _ENTRY.size + found[-1].size
            except Trimmed:
                found, offset, end = [], self.start, self.end
        return found

    def data(self, entry: RingEntry) -> bytes:
        return self._read(entry.offset, _ENTRY.size + entry.size)[_ENTRY.size :]

    def seconds_held(self) -> float:
        frames = [entry for entry in self.entries() if entry.track == 0]
        return next((frames[-1].end - frame.time for frame in frames if frame.keyframe), 0.0)

    def close(self) -> None:
        self._words.release()
        self._memory.close()
