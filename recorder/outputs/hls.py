"""HLS: a series of MPEG-TS segments, and a playlist of those that have been closed."""

import math
import os
from collections import deque
from contextlib import ExitStack
from pathlib import Path

from recorder.config.spec import Destination, HlsSpec, SegmentsSpec
from recorder.outputs.base import OutputContext, Writer
from recorder.outputs.segments import SegmentWriter
from recorder.outputs.storage import NewFile, replace_whole


class Playlist:
    def __init__(self, destination: Destination, length: float) -> None:
        self._mode = destination.mode
        self._target = math.ceil(length - 0.1)
        self._entries: deque[str] = deque()
        self._dropped = 0
        # This reserves the name. A playlist that it replaces stays until there is a segment.
        self._reservation: NewFile | None = NewFile(destination)
        self.path = self._reservation.path

    def add(self, path: str, duration: float) -> None:
        self._entries.append(f"#EXTINF:{duration:.6f},\n{os.path.basename(path)}")
        self._write()

    def drop_oldest(self) -> None:
        self._entries.popleft()
        self._dropped += 1
        self._write()

    def _write(self, *ending: str) -> None:
        header = ["#EXTM3U", "#EXT-X-VERSION:3", f"#EXT-X-TARGETDURATION:{self._target}"]
        header.append(f"#EXT-X-MEDIA-SEQUENCE:{self._dropped}")
        text = "\n".join([*header, *self._entries, *ending, ""])
        replace_whole(self.path, text.encode(), self._mode)
        if reservation := self._reservation:
            self._reservation = None
            reservation.close(discard=True)

    def close(self, discard: bool) -> None:
        if self._reservation:
            self._reservation.close(discard=True)
        elif discard:
            Path(self.path).unlink(missing_ok=True)
        else:
            self._write("#EXT-X-ENDLIST")


def open_hls(spec: HlsSpec, context: OutputContext) -> Writer:
    with ExitStack() as undo:
        playlist = Playlist(spec.destination, spec.length)
        undo.callback(playlist.close, discard=True)
        folder, name = os.path.split(os.path.splitext(playlist.path)[0])
        destination = Destination(folder, spec.destination.mode, spec.destination.if_exists)
        segments = SegmentsSpec(destination, "m3u8", False, name, spec.length, spec.retention)
        writer = SegmentWriter(segments, context, playlist)
        undo.pop_all()
    return writer
