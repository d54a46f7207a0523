"""`OUT.jsonl`: the notes of a recording, one a line, written as they come."""

import contextlib
import os

from recorder.config.spec import Destination, IfExists
from recorder.media.index import FORMAT, VERSION, index_path
from recorder.media.packet import Item, Note, is_frame
from recorder.outputs.base import Writer, WriterWrapper
from recorder.outputs.storage import NewFile
from recorder.system.channel import to_json


def remove_index(video: str) -> None:
    """Only one of ours."""
    with contextlib.suppress(OSError), open(index_path(video), "rb") as file:
        if file.read(64).startswith(to_json({"format": FORMAT})[:-1]):
            os.unlink(file.name)


class IndexWriter(WriterWrapper):
    """Keeps a video and its index in step: an old index goes just when the old video does."""

    def __init__(self, inner: Writer, destination: Destination, wanted: bool, live: bool) -> None:
        super().__init__(inner)
        self._replaces = destination.if_exists == IfExists.REPLACE
        self._live = live
        self._file: NewFile | None = None
        self._length = 0
        self._published = False
        if wanted:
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
            self._append(self._file, format=FORMAT, version=VERSION)
        if self._file and isinstance(item, Note):
            self._append(self._file, type=item.kind, time=round(item.time, 6), **item.details)
        elif self._live and not self._published and is_frame(item):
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
