"""An animated GIF that is whole after every frame."""

import math
import struct

from recorder.media.geometry import Size
from recorder.media.packet import Item, is_frame
from recorder.outputs.base import Full
from recorder.outputs.disk import NewFile

_LOOP_FOR_EVER = b"!\xff\x0bNETSCAPE2.0\x03\x01\0\0\0"
_TRAILER = b";"
# One transparent pixel, to go on showing a picture for longer than one delay can say.
_NOTHING_NEW = b"!\xf9\x04\x05\0\0\0\0,\0\0\0\0\x01\0\x01\0\x80\0\0\0\0\0\0\x02\x02\x44\x01\0"
_DELAY_OFFSET = 4
_SHORTEST, _LONGEST = 2, 0xFFFF  # in hundredths; browsers stretch a shorter delay to a tenth


class GifSink:
    """A frame's delay stands before its pixels, so it is patched as time goes by."""

    def __init__(self, file: NewFile, size: Size, max_size: int | None) -> None:
        self.path = file.path
        self.bytes = 0
        self._file = file
        self._header = b"GIF89a" + struct.pack("<HHBxx", *size, 0x70) + _LOOP_FOR_EVER
        self._max_size = max_size or math.inf
        self._last_offset = 0
        self._last_start = 0
        self._delay = 0

    def write(self, item: Item) -> None:
        if not is_frame(item):
            return
        if not self.bytes:
            self._append(item.data)
            self._file.publish()
            self._file.keep_synced()
        elif item.data:
            self._show_until(item.time)
            self._append(item.data)
        self._show_until(item.end)

    def _show_until(self, time: float) -> None:
        while True:
            self._delay = min(max(round(time * 100) - self._last_start, _SHORTEST), _LONGEST)
            self._file.write_at(self._last_offset + _DELAY_OFFSET, struct.pack("<H", self._delay))
            if self._delay < _LONGEST:
                return
            self._append(_NOTHING_NEW)

    def _append(self, frame: bytes) -> None:
        offset = self.bytes - len(_TRAILER) if self.bytes else len(self._header)
        if (end := offset + len(frame) + len(_TRAILER)) > self._max_size:
            raise Full
        # The old trailer goes last, so a crash or a full disk leaves the file as it was.
        self._file.write_at(offset + 1, frame[1:] + _TRAILER)
        if self.bytes:
            self._file.write_at(offset, frame[:1])
            self._last_start += self._delay
        else:
            self._file.write_at(0, self._header + frame[:1])
        self._last_offset, self.bytes = offset, end

    def close(self, discard: bool) -> None:
        self._file.close(discard or not self.bytes)
