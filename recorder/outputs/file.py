"""A video file that plays at every moment, from its first frame on."""

import contextlib
import math

from recorder.config.formats import FORMATS
from recorder.config.outputs import FileSpec
from recorder.errors import OutputError
from recorder.media.packet import Item, Packet, Tracks
from recorder.media.tags import Tags
from recorder.outputs.base import SizeLimitReached, Writer
from recorder.outputs.contents import Contents
from recorder.outputs.index import IndexWriter
from recorder.outputs.muxer import Muxer, Staging
from recorder.outputs.storage import NO_HOOKS, Hooks, NewFile

# At most what a packet adds to the file beyond its own bytes, now and in the index at the end.
_INDEX_BYTES_A_PACKET = 48
_CLOSING_BYTES = 4096


class FileWriter:
    def __init__(self, spec: FileSpec, tracks: Tracks, hooks: Hooks) -> None:
        self.bytes = 0
        self.holds_annotations = False  # all of them, once it is closed
        self._format = FORMATS[spec.format]
        self._tracks = tracks
        self._max_size = spec.max_size or math.inf
        self._staging = Staging()
        self._muxer: Muxer | None = None  # Its header needs the first frame's time.
        self._header_bytes = 0
        self._held_bytes = 0  # in the muxer
        self._closing_bytes = _CLOSING_BYTES
        self._contents = Contents(self._format, is_live=True)
        self._broken = False
        self._file = NewFile(spec.destination, hooks)

    @property
    def path(self) -> str:
        return self._file.path

    def write(self, item: Item) -> None:
        if isinstance(item, Packet):
            self._write_packet(item)
        else:
            self._make_room(0, self._contents.bytes_for(item))
            self._contents.note(item)

    def follow(self) -> None:
        self._file.follow()

    def _make_room(self, now: int, at_the_end: int) -> None:
        self._closing_bytes += at_the_end
        closed_size = self._staging.committed + self._held_bytes + now + self._closing_bytes
        if closed_size > self._max_size:
            if self._contents.end is not None:
                raise SizeLimitReached
            raise OutputError(f"max_size is too small: the first frame needs {closed_size} bytes")

    def _write_packet(self, packet: Packet) -> None:
        at_the_end = _INDEX_BYTES_A_PACKET + self._contents.bytes_for(packet)
        self._make_room(len(packet.data), at_the_end)
        if self._muxer is None:
            self._muxer = self._begin(packet)
        if packet.track == 0:
            self._contents.note_frame(packet)
            self._file.follow_now_and_then()
        self._muxer.mux(packet)
        staged = len(self._staging.appended)
        if staged > (self._header_bytes if not self._staging.committed else 0):
            self._held_bytes = max(0, self._held_bytes - staged)
            self._commit()
        self._held_bytes += len(packet.data)

    def _begin(self, first: Packet) -> Muxer:
        format, tags = self._format, Tags.of(self._tracks, first.info)
        muxer = Muxer(self._staging, format.muxer, format.muxer_options, self._tracks, tags)
        self._header_bytes = len(self._staging.appended)
        self._write_placeholder(first, tags)
        return muxer

    def _write_placeholder(self, packet: Packet, tags: Tags) -> None:
        """Until the muxer lets go of its first frame, the file is a video of that frame alone."""
        placeholder = Staging()
        muxer = Muxer(placeholder, self._format.muxer, {}, Tracks(self._tracks.video), tags)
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
                self._muxer.close(self._contents.chapters, self._contents.end or 0)
            if self._muxer and not discard and not self._broken:
                self._staging.appended += self._contents.trailer()
                self._commit()
                # The patches make players read the index, so it must be there first.
                self._file.sync()
                for offset, data in self._staging.patches:
                    self._file.write_at(offset, data)
                self._contents.adopt_trailer(self._file, self.bytes)
                self.holds_annotations = self._contents.holds_all
        finally:
            self._file.close(discard)


def open_file(spec: FileSpec, tracks: Tracks, hooks: Hooks = NO_HOOKS) -> Writer:
    video = FileWriter(spec, tracks, hooks)
    return IndexWriter(video, spec, tracks, hooks, True, lambda: video.holds_annotations)
