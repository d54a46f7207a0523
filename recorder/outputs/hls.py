"""HLS as RFC 8216 lays it down: one MPEG-TS stream cut into files, and a playlist of them."""

import contextlib
import math
import os
import re
import time
from collections import deque
from pathlib import Path
from typing import NamedTuple

from recorder import events
from recorder.config.destinations import Destination, IfExists
from recorder.config.formats import FORMATS
from recorder.config.outputs import HlsSpec
from recorder.media.clock import segment_at
from recorder.media.packet import Item, Packet
from recorder.outputs.base import OutputContext
from recorder.outputs.muxer import Muxer, Staging
from recorder.outputs.series import Series
from recorder.outputs.storage import Hooks, NewFile, read_start, replace_whole

_MIN_TARGET_DURATIONS = 3  # A live playlist must last this long before it loses a segment.
_MAX_PLAYLIST_BYTES = 1 << 26
_DISCONTINUITY = "#EXT-X-DISCONTINUITY"


class _Entry(NamedTuple):
    name: str
    duration: float
    bytes: int
    follows_break: bool


class _Playlist:
    def __init__(self, spec: HlsSpec, hooks: Hooks) -> None:
        self._spec, self._hooks = spec, hooks
        self.path = spec.destination.path
        self._target = math.ceil(spec.length - 0.1)
        self._entries: deque[_Entry] = deque()
        self._sequence = self._break_sequence = 0  # how many of each have left the list
        self._longest = 0.0  # the longest duration that the list has had
        self._retired: dict[str, float] = {}  # files off the list, and until when they must stay
        self._after_break = False
        if spec.destination.if_exists == IfExists.REPLACE:
            with contextlib.suppress(OSError, ValueError):
                self._continue_from(read_start(self.path, _MAX_PLAYLIST_BYTES).decode())

    def _continue_from(self, text: str) -> None:
        """Carries on from an old playlist. Viewers may still have it, so no number is reused."""

        def number(tag: str) -> int:
            found = re.search(rf"^#EXT-X-{tag}:(\d+)", text, re.M)
            return int(found[1]) if found else 0

        self._sequence = number("MEDIA-SEQUENCE")
        self._break_sequence = number("DISCONTINUITY-SEQUENCE")
        folder = os.path.dirname(self.path)
        for marker, duration, name in re.findall(
            rf"^({_DISCONTINUITY}\n)?#EXTINF:([\d.]+),\n(.+)$", text, re.M
        ):
            path = os.path.join(folder, name)
            size = os.path.getsize(path) if os.path.exists(path) else 0
            self._entries.append(_Entry(name, float(duration), size, bool(marker)))
        self._longest, self._after_break = self._duration(), bool(self._entries)
        goes_on = self._spec.resumes and "#EXT-X-ENDLIST" not in text
        if not goes_on or number("TARGETDURATION") != self._target:
            while self._entries:
                self._retire_oldest()

    def _duration(self) -> float:
        return sum(entry.duration for entry in self._entries)

    def spared(self) -> set[str]:
        """Returns the files that a viewer may still ask for."""
        now = time.monotonic()
        self._retired = {name: until for name, until in self._retired.items() if until > now}
        return {*self._retired, *(entry.name for entry in self._entries)}

    def add(self, name: str, duration: float, size: int) -> None:
        self._entries.append(_Entry(name, duration, size, self._after_break))
        self._after_break = False
        while self._is_too_long():
            self._retire_oldest()
        self._longest = max(self._longest, self._duration())
        self.write()

    def _is_too_long(self) -> bool:
        retention = self._spec.retention
        rest = self._duration() - self._entries[0].duration
        if rest < _MIN_TARGET_DURATIONS * self._target - 1e-3:
            return False
        # A file stays for as long again after it has left the list, so the list gets half the size.
        listed_bytes = sum(entry.bytes for entry in self._entries)
        too_large = retention.keep_size is not None and 2 * listed_bytes > retention.keep_size
        return too_large or rest >= (retention.keep_for or math.inf)

    def _retire_oldest(self) -> None:
        entry = self._entries.popleft()
        self._sequence += 1
        self._break_sequence += entry.follows_break
        self._retired[entry.name] = time.monotonic() + entry.duration + self._longest

    def write(self, ended: bool = False) -> None:
        lines = [
            "#EXTM3U",
            "#EXT-X-VERSION:3",
            f"#EXT-X-TARGETDURATION:{self._target}",
            f"#EXT-X-MEDIA-SEQUENCE:{self._sequence}",
            f"#EXT-X-DISCONTINUITY-SEQUENCE:{self._break_sequence}",
        ]
        for entry in self._entries:
            if entry.follows_break:
                lines.append(_DISCONTINUITY)
            lines += [f"#EXTINF:{entry.duration:.6f},", entry.name]
        if ended:
            lines.append("#EXT-X-ENDLIST")
        text = "\n".join([*lines, ""]).encode()
        replace_whole(self.path, text, self._spec.destination.mode, self._hooks)


# MPEG-TS, as far as cutting it needs. The PIDs are FFmpeg's defaults.
_PACKET_BYTES = 188
_PAT_PID, _SDT_PID, _PMT_PID, _VIDEO_PID = 0, 0x11, 0x1000, 0x100
_UNIT_START, _HAS_ADAPTATION, _RANDOM_ACCESS = 0x40, 0x20, 0x40


def _pid(packet: bytes) -> int:
    return int.from_bytes(packet[1:3], "big") & 0x1FFF


def _begins_keyframe(packet: bytes) -> bool:
    starts = packet[1] & _UNIT_START and packet[3] & _HAS_ADAPTATION and packet[4]
    return bool(starts and packet[5] & _RANDOM_ACCESS) and _pid(packet) == _VIDEO_PID


class HlsWriter:
    """Writes HLS. One muxer makes all segments, so timestamps and counters run on across them."""

    def __init__(self, spec: HlsSpec, context: OutputContext) -> None:
        self._spec, self._context = spec, context
        NewFile(spec.destination).close()  # This refuses a playlist that must not be replaced.
        folder, name = os.path.split(os.path.splitext(spec.destination.path)[0])
        self.series = Series(folder, name, spec.retention, context.warnings)
        self._hooks = context.hooks(self.series.make_room)
        self._playlist = _Playlist(spec, self._hooks)
        self.series.spared = self._playlist.spared()
        self.path, self.bytes = self._playlist.path, 0
        self._staging, format = Staging(), FORMATS["m3u8"]
        self._muxer = Muxer(self._staging, format.muxer, format.muxer_options, context.tracks)
        self._keyframes: deque[float] = deque()  # the times of those that the muxer still holds
        self._tables: dict[int, bytes] = {}
        self._names: list[str] = []  # of this run's files; the last is the open one
        self._file: NewFile | None = None
        self._file_bytes = 0
        self._start = self._end = 0.0

    def write(self, item: Item) -> None:
        if not isinstance(item, Packet):
            return
        if item.track == 0:
            if not self._end:
                self._playlist.write()
            self._end = item.end
            if item.keyframe:
                self._keyframes.append(item.time)
        self._muxer.mux(item)
        self._drain()

    def follow(self) -> None:
        if self._file:
            self._file.follow()

    def _drain(self) -> None:
        staged, pending = self._staging.take(), bytearray()
        for at in range(0, len(staged), _PACKET_BYTES):
            packet = staged[at : at + _PACKET_BYTES]
            if (pid := _pid(packet)) in (_PAT_PID, _PMT_PID, _SDT_PID):
                self._tables[pid] = packet
                continue
            if _begins_keyframe(packet):
                start, length = self._keyframes.popleft(), self._spec.length
                if segment_at(start, length) > segment_at(self._start, length):
                    self._append(pending)
                    self._finish(start)
                    pending = self._begin(start)
            pending += packet
        self._append(pending)

    def _begin(self, start: float) -> bytearray:
        """Opens the next file, and returns the two tables that it must begin with."""
        self._names.append(name := self.series.open_next("ts", time.time()))
        mode = self._spec.destination.mode
        destination = Destination(self.series.path(name), mode, IfExists.REFUSE)
        self._file, self._file_bytes, self._start = NewFile(destination, self._hooks), 0, start
        tables = bytearray()
        for pid in (_PAT_PID, _PMT_PID):
            table = bytearray(self._tables[pid])
            table[3] = table[3] & 0xF0 | (len(self._names) - 1) % 16  # its continuity counter
            tables += table
        return tables

    def _append(self, data: bytearray) -> None:
        if not data:
            return
        if not self._file:
            data = self._begin(0.0) + data
        assert self._file
        self._file.write_at(self._file_bytes, data)
        if not self._file_bytes:
            self._file.publish()
            self._file.keep_synced()
        self._file.follow_now_and_then()
        self._file_bytes += len(data)
        self.bytes += len(data)

    def _finish(self, end: float) -> None:
        file, self._file = self._file, None
        if not file:
            return
        name, duration = self._names[-1], round(end - self._start, 6)
        try:
            file.close()
        finally:
            self.series.mark_closed(name)
        if self._file_bytes:
            self.series.spared = {name, *self._playlist.spared()}
            self._playlist.add(name, duration, self._file_bytes)
            self.series.prune(0)
            self._context.emit(events.Segment(file.path, duration))

    def close(self, discard: bool) -> None:
        with contextlib.closing(self.series):
            self._muxer.close()
            if discard:
                self._discard()
            elif self._end:
                try:
                    self._drain()
                finally:
                    self._finish(self._end)
                # A login recording goes on after a fault, so that is not the end for its viewers.
                self._playlist.write(ended=not (self._spec.resumes and self._context.has_failed()))

    def _discard(self) -> None:
        if self._file:
            self._file.close(discard=True)
        for name in self._names:
            self.series.delete(name)
        if self._end:
            Path(self.path).unlink(missing_ok=True)
