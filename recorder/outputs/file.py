"""A video file that plays at every moment, from its first frame on."""

import contextlib
import math

from recorder.config.formats import FORMATS
from recorder.config.spec import FileSpec
from recorder.errors import OutputError
from recorder.media.clock import iso_time
from recorder.media.packet import AnnotationType, Item, Packet, Tracks
from recorder.outputs.base import SizeLimitReached, Writer
from recorder.outputs.index import IndexWriter
from recorder.outputs.muxer import Muxer, Staging
from recorder.outputs.storage import NO_HOOKS, Hooks, NewFile

# At most what a packet adds to the file beyond its own bytes, now and in the index at the end.
_INDEX_BYTES_A_PACKET = 48
_CLOSING_BYTES = 4096


class FileWriter:
    def __init__(self, spec: FileSpec, tracks: Tracks, live: bool, hooks: Hooks) -> None:
        self.bytes = 0
        self.holds_all_marks = False  # as chapters, once it is closed
        self._format = FORMATS[spec.format]
        self._tracks, self._live = tracks, live
        self._max_size = spec.max_size or math.inf
        self._staging = Staging()
        self._muxer: Muxer | None = None  # Its header needs the first frame's time.
        self._header_bytes = 0
        self._held_bytes = 0  # in the muxer
        self._closing_bytes = _CLOSING_BYTES
        self._marks: list[tuple[float, str]] = []
        self._end: float | None = None  # of the last frame
        self._broken = False
        self._file = NewFile(spec.destination, hooks)

    @property
    def path(self) -> str:
        return self._file.path

    def write(self, item: Item) -> None:
        if isinstance(item, Packet):
            self._write_packet(item)
        elif item.type == AnnotationType.MARK:
            self._add_chapter(item.time, (item.label or "").replace("\0", " "))

    def follow(self) -> None:
        self._file.follow()

    def _make_room(self, now: int, at_the_end: int) -> None:
        self._closing_bytes += at_the_end
        closed_size = self._staging.committed + self._held_bytes + now + self._closing_bytes
        if closed_size > self._max_size:
            if self._end is not None:
                raise SizeLimitReached
            raise OutputError(f"max_size is too small: the first frame needs {closed_size} bytes")

    def _add_chapter(self, time: float, label: str) -> None:
        title = label.encode(errors="replace")[: self._format.max_title_bytes]
        self._make_room(0, len(title) + _INDEX_BYTES_A_PACKET)
        self._marks.append((time, title.decode(errors="ignore")))

    def _write_packet(self, packet: Packet) -> None:
        self._make_room(len(packet.data), _INDEX_BYTES_A_PACKET)
        if self._muxer is None:
            self._muxer = self._begin(packet)
        if packet.track == 0:
            self._end = packet.end
            self._file.follow_now_and_then()
        self._muxer.mux(packet)
        staged = len(self._staging.appended)
        if staged > (self._header_bytes if not self._staging.committed else 0):
            self._held_bytes = max(0, self._held_bytes - staged)
            self._commit()
        self._held_bytes += len(packet.data)

    def _begin(self, first: Packet) -> Muxer:
        format, start = self._format, iso_time(first.info.wall) if first.info else None
        muxer = Muxer(self._staging, format.muxer, format.muxer_options, self._tracks, start)
        self._header_bytes = len(self._staging.appended)
        if self._live:
            self._write_placeholder(first, start)
        return muxer

    def _write_placeholder(self, packet: Packet, start: str | None) -> None:
        """Until the muxer lets go of its first frame, the file is a video of that frame alone."""
        placeholder = Staging()
        muxer = Muxer(placeholder, self._format.muxer, {}, Tracks(self._tracks.video), start)
        muxer.mux(packet)
        muxer.close()
        self._file.write_at(0, placeholder.appended)
        self._file.publish()
        self._file.keep_synced()
        self.bytes = len(placeholder.appended)

    def _commit(self) -> None:
        staging = self._staging
        if not staging.appended:
            return
        end = staging.committed + len(staging.appended)
        try:
            # Room is taken first, so that a full disk leaves the placeholder as it is.
            if not staging.committed and end > self.bytes:
                self._file.write_at(self.bytes, bytes(end - self.bytes))
            self._file.write_at(staging.committed, staging.appended)
        except OutputError:
            self._broken = True
            # The error still holds a view of the old array, so that cannot be resized.
            staging.appended = staging.appended.copy()
            with contextlib.suppress(OutputError):
                self._file.truncate(self.bytes)
            raise
        if end < self.bytes:
            self._file.truncate(end)
        self.bytes = staging.committed = end
        staging.appended = bytearray()

    def close(self, discard: bool) -> None:
        try:
            if self._muxer:
                self._muxer.close(self._marks, self._end or 0)
            if self._muxer and not discard and not self._broken:
                self._commit()
                if self._live:  # The patches make players read the index: it must be there first.
                    self._file.sync()
                for offset, data in self._staging.patches:
                    self._file.write_at(offset, data)
                self._file.publish()
                self.holds_all_marks = len(self._marks) <= (self._format.max_chapters or math.inf)
        finally:
            self._file.close(discard)


def open_file(spec: FileSpec, tracks: Tracks, hooks: Hooks = NO_HOOKS, live: bool = True) -> Writer:
    """A file that is not `live` gets its name, and replaces another, only once it is whole."""
    video = FileWriter(spec, tracks, live, hooks)
    return IndexWriter(video, spec, tracks, hooks, live, lambda: video.holds_all_marks)
