"""A video file that plays at every moment, from its first frame on."""

import contextlib
import math
from collections.abc import Sequence

from av.stream import Stream

from recorder.errors import OutputError
from recorder.formats import Container
from recorder.media import Packet
from recorder.sinks.base import Full
from recorder.sinks.disk import NewFile
from recorder.sinks.muxer import Muxer, Staging

# At most what a packet adds to the file beyond its own bytes, now and in the index at the end.
_INDEX_BYTES_A_PACKET = 48
_CLOSING_BYTES = 4096


class FileSink:
    def __init__(
        self,
        file: NewFile,
        container: Container,
        tracks: Sequence[Stream],
        max_size: int | None = None,
    ) -> None:
        self.path = file.path
        self.bytes = 0
        self._file = file
        self._container = container
        self._tracks = tracks
        self._max_size = max_size or math.inf
        self._staging = Staging()
        self._muxer = Muxer(self._staging, container.muxer, container.muxer_options, tracks)
        self._header_bytes = len(self._staging.appended)
        self._held_bytes = 0  # in the muxer
        self._packets = 0
        self._broken = False

    def write(self, packet: Packet) -> None:
        closed_size = self._staging.committed + self._held_bytes + len(packet.data)
        closed_size += _INDEX_BYTES_A_PACKET * self._packets + _CLOSING_BYTES
        if closed_size > self._max_size:
            if self._packets:
                raise Full
            raise OutputError(f"max_size is too small: the first frame needs {closed_size} bytes")
        if not self._packets:
            self._write_poster(packet)
        self._packets += 1
        self._muxer.mux(packet)
        if self._staging.committed + len(self._staging.appended) > self._header_bytes:
            self._held_bytes = max(0, self._held_bytes - len(self._staging.appended))
            self._commit()
        self._held_bytes += len(packet.data)

    def _write_poster(self, packet: Packet) -> None:
        """Until the muxer lets go of its first frame, the file is a video of that frame alone."""
        poster = Staging()
        muxer = Muxer(poster, self._container.muxer, {}, self._tracks[:1])
        muxer.mux(packet)
        muxer.close()
        self._file.write_at(0, poster.appended)
        self._file.publish()
        self._file.keep_synced()
        self.bytes = len(poster.appended)

    def _commit(self) -> None:
        staging = self._staging
        if not staging.appended:
            return
        end = staging.committed + len(staging.appended)
        try:
            # Room first: a full disk must leave the poster, or the last whole fragment, as it is.
            if not staging.committed and end > self.bytes:
                self._file.write_at(self.bytes, bytes(end - self.bytes))
            self._file.write_at(staging.committed, staging.appended)
        except OutputError:
            self._broken = True
            with contextlib.suppress(OutputError):
                self._file.truncate(self.bytes)
            raise
        if end < self.bytes:
            self._file.truncate(end)
        self.bytes = staging.committed = end
        staging.appended = bytearray()

    def close(self, discard: bool) -> None:
        discard = discard or not self.bytes
        try:
            self._muxer.close()
            if not discard and not self._broken:
                self._commit()
                # The patches make players read the index, so it must be on the disk before them.
                self._file.sync()
                for offset, data in self._staging.patches:
                    self._file.write_at(offset, data)
        finally:
            self._file.close(discard)
