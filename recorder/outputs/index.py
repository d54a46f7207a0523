"""Writes `OUT.jsonl`: a row for each frame, mark and pause, as they come."""

import contextlib
import os

from recorder.config.paths import index_path
from recorder.config.spec import Destination, FileSpec, GifSpec, IfExists, SequenceSpec
from recorder.media.frame import FrameInfo
from recorder.media.geometry import Rect, Size
from recorder.media.packet import INDEX_FORMAT, INDEX_VERSION, Annotation, Item, Tracks, is_frame
from recorder.outputs.base import Writer, WriterWrapper
from recorder.outputs.storage import NewFile
from recorder.system.channel import to_json


def remove_index(video: str) -> None:
    """Leaves a file of that name alone unless it is one of our indexes."""
    with contextlib.suppress(OSError), open(index_path(video), "rb") as file:
        if file.read(64).startswith(to_json({"format": INDEX_FORMAT})[:-1]):
            os.unlink(file.name)


def _row(type: str, time: float, stamp: Annotation | FrameInfo) -> dict[str, object]:
    clocks = {"time": time, "wall": stamp.wall, "monotonic": stamp.monotonic}
    return {"type": type} | {name: round(value, 6) for name, value in clocks.items()}


def row_of(item: Item, frame: Size) -> dict[str, object] | None:
    """Audio has no row."""
    if isinstance(item, Annotation):
        label = {} if item.label is None else {"label": item.label}
        return _row(item.type, item.time, item) | label
    if not (info := item.info):
        return None

    def in_frame(rect: Rect) -> Rect:
        return rect if frame in (info.size, info.size.even) else rect.fitted(info.size, frame)

    pointer = in_frame(Rect(*info.pointer, 1, 1))[:2] if info.pointer else None
    changed = [in_frame(rect) for rect in info.damage]
    return _row("frame", item.time, info) | {"changed": changed, "pointer": pointer}


class IndexWriter(WriterWrapper):
    """Keeps a video and its index in step: an old index goes just when the old video does."""

    def __init__(
        self, inner: Writer, spec: FileSpec | GifSpec | SequenceSpec, tracks: Tracks, live: bool
    ) -> None:
        super().__init__(inner)
        destination, self._frame = spec.destination, tracks.video.size
        self._replaces = destination.if_exists == IfExists.REPLACE
        self._live = live
        self._file: NewFile | None = None
        self._length = 0
        self._published = False
        if spec.index:
            if_exists = IfExists.REPLACE if self._replaces else IfExists.REFUSE
            try:
                self._file = NewFile(
                    Destination(index_path(inner.path), destination.mode, if_exists)
                )
            except BaseException:
                inner.close(discard=True)
                raise

    def _append(self, file: NewFile, **row: object) -> None:
        line = to_json(row) + b"\n"
        file.write_at(self._length, line)
        self._length += len(line)

    def write(self, item: Item) -> None:
        self._inner.write(item)
        if self._file and not self._length:
            self._append(self._file, format=INDEX_FORMAT, version=INDEX_VERSION)
        if self._file and (row := row_of(item, self._frame)):
            self._append(self._file, **row)
        if self._live and not self._published and is_frame(item):
            self._publish()

    def _publish(self) -> None:
        self._published = True
        if self._file:
            self._file.publish()
            self._file.keep_synced()
        elif self._replaces:
            remove_index(self.path)

    def close(self, discard: bool) -> None:
        try:
            self._inner.close(discard)
            if not self._live and not discard:
                self._publish()
        finally:
            if self._file:
                self._file.close(discard or not self._published)
