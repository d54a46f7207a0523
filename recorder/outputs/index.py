"""Writes `OUT.jsonl`: a row for each frame, mark and pause, as they come."""

from collections.abc import Callable

from recorder.config.destinations import Destination, IfExists
from recorder.config.formats import INDEX_FORMAT, INDEX_VERSION
from recorder.config.outputs import FileSpec, GifSpec, SequenceSpec
from recorder.config.paths import index_path
from recorder.media.clock import iso_time
from recorder.media.frame import FrameInfo
from recorder.media.geometry import Rect, Size
from recorder.media.packet import INPUT_TYPES, Annotation, AnnotationType, Item, Tracks, is_frame
from recorder.media.tags import START_TAG
from recorder.outputs.base import Writer, WriterWrapper
from recorder.outputs.storage import Hooks, NewFile, remove_index
from recorder.system.channel import to_json


def _row(type: str, time: float, stamp: Annotation | FrameInfo) -> dict[str, object]:
    clocks = {"time": time, "wall": stamp.wall, "monotonic": stamp.monotonic}
    return {"type": type} | {name: value and round(value, 6) for name, value in clocks.items()}


def _row_of(item: Item, frame: Size) -> dict[str, object] | None:
    """Returns the index row of a frame or an annotation, and None for audio."""
    if isinstance(item, Annotation):
        label = {} if item.label is None else {"label": item.label}
        return _row(item.type, item.time, item) | label | dict(item.fields)
    if not (info := item.info):
        return None

    def in_frame(rect: Rect) -> Rect:
        return rect if frame in (info.size, info.size.even) else rect.fitted(info.size, frame)

    pointer = in_frame(Rect(*info.pointer, 1, 1))[:2] if info.pointer else None
    changed = [in_frame(rect) for rect in info.damage]
    return _row("frame", item.time, info) | {"changed": changed, "pointer": pointer}


class IndexWriter(WriterWrapper):
    """Keeps a video and its index in step: they get their names, move and go together.

    A video gets its marks, pauses and resizes only at the close. So even if no index is asked
    for, they are kept in one from the first of them, until the video holds them all.
    """

    def __init__(
        self,
        inner: Writer,
        spec: FileSpec | GifSpec | SequenceSpec,
        tracks: Tracks,
        hooks: Hooks,
        live: bool = True,
        holds_annotations: Callable[[], bool] | None = None,
    ) -> None:
        """Wraps a writer. A video's `holds_annotations` is called only after the close."""
        super().__init__(inner)
        self._wanted, self._live, self._holds_annotations = spec.index, live, holds_annotations
        self._mode, self._frame = spec.destination.mode, tracks.video.size
        self._replaces = spec.destination.if_exists == IfExists.REPLACE
        self._hooks = Hooks(hooks.make_room)
        self._file: NewFile | None = None
        self._length = self._rows = 0
        self._source_size: Size | None = None
        self._video_path: str | None = None  # once the video has its name
        if self._wanted:
            try:
                self._open(spec.destination.if_exists)
            except BaseException:
                inner.close(discard=True)
                raise

    def _open(self, if_exists: IfExists) -> NewFile:
        self._file = NewFile(Destination(index_path(self.path), self._mode, if_exists), self._hooks)
        self._append({"format": INDEX_FORMAT, "version": INDEX_VERSION})
        return self._file

    def _append(self, row: dict[str, object]) -> None:
        assert self._file
        line = to_json(row) + b"\n"
        self._file.write_at(self._length, line)
        self._length += len(line)

    def write(self, item: Item) -> None:
        if is_frame(item) and (info := item.info) and info.source_size:
            before, self._source_size = self._source_size, info.source_size
            if before not in (None, info.source_size):
                clocks, fields = (item.time, info.wall, info.monotonic), {"size": info.source_size}
                self.write(Annotation(AnnotationType.RESIZE, *clocks, fields=fields))
        self._inner.write(item)
        is_first = self._rows == 0
        if self._wanted and (row := _row_of(item, self._frame)):
            if is_first and self._holds_annotations and is_frame(item) and item.info:
                row[START_TAG] = iso_time(item.info.wall)
            self._append(row)
            self._rows += 1
        elif self._holds_annotations and _belongs_in_the_video(item):
            self._keep_until_close(item)
        if self._live and is_frame(item):
            self._keep_in_step()

    def _keep_until_close(self, item: Item) -> None:
        row = _row_of(item, self._frame)
        assert row
        if self._file:
            self._append(row)
            return
        file = self._open(IfExists.NUMBER)
        self._append(row)
        if self._live:
            file.publish()
            file.keep_synced()

    def follow(self) -> None:
        self._inner.follow()
        if self._video_path:
            self._keep_in_step()

    def _keep_in_step(self) -> None:
        before, self._video_path = self._video_path, self.path
        if before is None and self._file:
            self._file.publish(index_path(self.path))
            self._file.keep_synced()
        elif before is None and self._replaces:
            remove_index(self.path)
        elif self._file and before != self.path:
            self._file.move(index_path(self.path))
        elif self._file:
            self._file.follow_now_and_then()

    def close(self, discard: bool) -> None:
        try:
            self._inner.close(discard)
            if self._file and not self._live and self._is_redundant():
                self._file.close()
                self._file = None
            if not discard and self.bytes:
                self._keep_in_step()
        finally:
            if self._file:
                self._file.close(discard or self._is_redundant())

    def _is_redundant(self) -> bool:
        return bool(not self._wanted and self._holds_annotations and self._holds_annotations())


def _belongs_in_the_video(item: Item) -> bool:
    return isinstance(item, Annotation) and item.type not in INPUT_TYPES
