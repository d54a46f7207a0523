"""A live video, in a file or a pipe. It plays at every moment, from its first frame on."""

import contextlib
import math
import os
from types import SimpleNamespace

from recorder.config.outputs import FileSpec, PipeSpec
from recorder.errors import OutputError
from recorder.media.packet import Item, Packet, Tracks
from recorder.media.tags import Tags
from recorder.outputs.base import SizeLimitReached, Writer
from recorder.outputs.index import IndexWriter
from recorder.outputs.muxer import Muxer, Staging
from recorder.outputs.pipe import open_pipe, send
from recorder.outputs.storage import NO_HOOKS, Hooks, NewFile
from recorder.outputs.video import VideoWriter

# At most what a packet adds to the file beyond its own bytes, now and in the index at the end.
_INDEX_BYTES_A_PACKET = 48
_CLOSING_BYTES = 4096
_FRAGMENTS_ONLY = {"movflags": "frag_keyframe+delay_moov+default_base_moof"}


class FileWriter(VideoWriter):
    """Puts the muxer's bytes on disk in an order that is safe at every step."""

    def __init__(self, spec: FileSpec, tracks: Tracks, hooks: Hooks) -> None:
        super().__init__(spec.format, tracks, is_live=True)
        self._max_size = spec.max_size or math.inf
        self._staging = Staging()
        self._header_bytes = 0
        self._held_bytes = 0  # in the muxer
        self._closing_bytes = _CLOSING_BYTES
        self._is_broken = self._is_complete = False
        self._file = NewFile(spec.destination, hooks)

    @property
    def path(self) -> str:
        return self._file.path

    def follow(self) -> None:
        self._file.follow()

    def holds_annotations(self) -> bool:
        return self._is_complete and super().holds_annotations()

    def write(self, item: Item) -> None:
        size = len(item.data) if isinstance(item, Packet) else 0
        self._closing_bytes += self._bytes_for(item) + (_INDEX_BYTES_A_PACKET if size else 0)
        closed_size = self._staging.committed + self._held_bytes + size + self._closing_bytes
        if closed_size > self._max_size:
            if self._end:
                raise SizeLimitReached
            raise OutputError(f"max_size is too small: the first frame needs {closed_size} bytes")
        super().write(item)
        self._file.follow_now_and_then()
        staged = len(self._staging.appended)
        if staged > (self._header_bytes if not self._staging.committed else 0):
            self._held_bytes = max(0, self._held_bytes - staged)
            self._commit()
        self._held_bytes += size

    def _open_muxer(self, first: Packet, tags: Tags) -> Muxer:
        format = self._format
        muxer = Muxer(self._staging, format.muxer, format.muxer_options, self._tracks, tags)
        self._header_bytes = len(self._staging.appended)
        self._write_placeholder(first, tags)
        return muxer

    def _write_placeholder(self, packet: Packet, tags: Tags) -> None:
        """Writes a video of the first frame alone, to play until the muxer releases that frame."""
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
            self._is_broken = True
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
                self._muxer.close(self._chapters, self._end)
            if self._muxer and not discard and not self._is_broken:
                self._staging.appended += self._trailer()
                self._commit()
                # The patches make players read the index, so it must be there first.
                self._file.sync()
                for offset, data in self._staging.patches:
                    self._file.write_at(offset, data)
                self._include_trailer(self._file)
                self._is_complete = True
        finally:
            self._file.close(discard)


def open_file(spec: FileSpec, tracks: Tracks, hooks: Hooks = NO_HOOKS) -> Writer:
    video = FileWriter(spec, tracks, hooks)
    return IndexWriter(video, spec, tracks, hooks, holds_annotations=video.holds_annotations)


class PipeWriter(VideoWriter):
    """Writes a video for a reader that cannot seek. It has no chapters and no trailer."""

    def __init__(self, spec: PipeSpec, tracks: Tracks, _: Hooks) -> None:
        super().__init__(spec.format, tracks, is_live=True)
        self.path, self._staging, self._descriptor = spec.path, Staging(), open_pipe(spec.path)

    def _open_muxer(self, first: Packet, tags: Tags) -> Muxer:
        muxer = self._format.muxer
        options = {**self._format.muxer_options, **(_FRAGMENTS_ONLY if muxer == "mp4" else {})}
        unseekable = SimpleNamespace(write=self._staging.write)  # With no `seek`, FFmpeg streams.
        return Muxer(unseekable, muxer, options, self._tracks, tags)

    def write(self, item: Item) -> None:
        super().write(item)
        self._send()

    def _send(self) -> None:
        send(self._descriptor, self._staging.take(), self.path)
        self.bytes = self._staging.committed

    def close(self, discard: bool) -> None:
        try:
            if self._muxer:
                self._muxer.close()
                self._send()
        finally:
            os.close(self._descriptor)
