"""The outputs whose frames are images: an animated GIF, and a folder of PNG files."""

import itertools
import math
import os
import re
import struct
from pathlib import Path

from recorder.config.destinations import Destination, IfExists
from recorder.config.outputs import GifSpec, SequenceSpec
from recorder.errors import OutputExistsError
from recorder.media.packet import Item, Tracks, is_frame
from recorder.media.tags import Tags
from recorder.outputs.base import SizeLimitReached, Writer
from recorder.outputs.index import IndexWriter
from recorder.outputs.storage import (
    Hooks,
    Lock,
    NewFile,
    locate,
    make_folders,
    replace_whole,
    writing,
)

_FRAME_NAME = re.compile(r"\d{6,}\.png")
_LOOP_FOR_EVER = b"!\xff\x0bNETSCAPE2.0\x03\x01\0\0\0"
_COMMENT, _TRAILER = b"!\xfe", b";"
# One transparent pixel, to go on showing a picture for longer than one delay can say.
_NOTHING_NEW = b"!\xf9\x04\x05\0\0\0\0,\0\0\0\0\x01\0\x01\0\x80\0\0\0\0\0\0\x02\x02\x44\x01\0"
_DELAY_OFFSET = 4
# Delays are in hundredths of a second. Browsers stretch a shorter one to a tenth.
_SHORTEST, _LONGEST = 2, 0xFFFF


class GifWriter:
    """Writes a GIF that is valid after every frame, and patches the last delay as time passes."""

    def __init__(
        self, file: NewFile, tracks: Tracks, max_size: int | None, live: bool = True
    ) -> None:
        """Writes to `file`, and names it at the first frame if `live`, or else at the close."""
        self.bytes = 0
        self._file, self._live = file, live
        self._header = b"GIF89a" + struct.pack("<HHBxx", *tracks.video.size, 0x70) + _LOOP_FOR_EVER
        if comment := Tags.of(tracks, None).comment.encode():
            self._header += _COMMENT + bytes([len(comment)]) + comment + b"\0"
        self._max_size = max_size or math.inf
        self._last_offset = 0
        self._last_start = 0
        self._delay = 0

    @property
    def path(self) -> str:
        return self._file.path

    def write(self, item: Item) -> None:
        if not is_frame(item):
            return
        self._file.follow_now_and_then()
        if not self.bytes:
            self._append(item.data)
            if self._live:
                self._file.publish()
                self._file.keep_synced()
        elif item.data:
            self._show_until(item.time)
            self._append(item.data)
        self._show_until(item.end)

    def follow(self) -> None:
        self._file.follow()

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
            raise SizeLimitReached
        # The old trailer goes last, so a crash or a full disk leaves the file as it was.
        self._file.write_at(offset + 1, frame[1:] + _TRAILER)
        if self.bytes:
            self._file.write_at(offset, frame[:1])
            self._last_start += self._delay
        else:
            self._file.write_at(0, self._header + frame[:1])
        self._last_offset, self.bytes = offset, end

    def close(self, discard: bool) -> None:
        try:
            if not (discard or self._live):
                self._file.publish()
        finally:
            self._file.close(discard)


class SequenceWriter:
    """Writes numbered PNG files. Each appears whole or not at all."""

    def __init__(self, destination: Destination, max_size: int | None) -> None:
        self.path = destination.path
        self.bytes = 0
        self._mode = destination.mode
        self._max_size = max_size or math.inf
        self._count = 0
        numbers = itertools.count(2)
        while destination.if_exists == IfExists.NUMBER and os.path.lexists(self._name(1)):
            self.path = f"{destination.path.rstrip('/')}_{next(numbers)}"
        with writing(self.path):
            make_folders(self.path)
            self._old = list(filter(_FRAME_NAME.fullmatch, os.listdir(self.path)))
            self._lock = Lock(self.path, f"{self.path} is being recorded to right now")
        if self._old and destination.if_exists != IfExists.REPLACE:
            self._lock.release()
            raise OutputExistsError(
                f"{self.path} already holds frames: choose another folder, or add --overwrite"
            )

    def follow(self) -> None:
        """Follows a renamed folder, or makes a deleted one anew, without the files that it had."""
        self.path = locate(self._lock.descriptor, self.path) or self.path
        with writing(self.path):
            make_folders(self.path)

    def _name(self, number: int) -> str:
        return os.path.join(self.path, f"{number:06}.png")

    def write(self, item: Item) -> None:
        if not is_frame(item) or not item.data:
            return
        if self.bytes + len(item.data) > self._max_size:
            raise SizeLimitReached
        self.follow()
        with writing(self.path):
            # All old frames go, or a longer old sequence would seem to continue this one.
            while self._old:
                os.unlink(os.path.join(self.path, self._old.pop()))
        replace_whole(self._name(self._count + 1), item.data, self._mode)
        self._count += 1
        self.bytes += len(item.data)

    def close(self, discard: bool) -> None:
        try:
            self.follow()
            for number in range(1, self._count + 1) if discard else ():
                Path(self._name(number)).unlink(missing_ok=True)
        finally:
            self._lock.release()


def open_gif(spec: GifSpec, tracks: Tracks, hooks: Hooks) -> Writer:
    writer = GifWriter(NewFile(spec.destination, hooks), tracks, spec.max_size)
    return IndexWriter(writer, spec, tracks, hooks)


def open_sequence(spec: SequenceSpec, tracks: Tracks, hooks: Hooks) -> Writer:
    writer = SequenceWriter(spec.destination, spec.max_size)
    return IndexWriter(writer, spec, tracks, hooks)
