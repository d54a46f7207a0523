"""`OUT.jsonl`: the notes of a recording, one a line, written as they come."""

import contextlib
import os

from recorder.channel import to_json
from recorder.media import Item, Note, is_frame
from recorder.sinks.base import Sink, Wrapper
from recorder.sinks.disk import Destination, NewFile

FORMAT, VERSION = "recorder-index", 1


def index_path(video: str) -> str:
    return video.rstrip("/") + ".jsonl"


def remove_index(video: str) -> None:
    """Only one of ours."""
    with contextlib.suppress(OSError), open(index_path(video), "rb") as file:
        if file.read(64).startswith(to_json({"format": FORMAT})[:-1]):
            os.unlink(file.name)


class Indexed(Wrapper):
    def __init__(self, inner: Sink, destination: Destination) -> None:
        super().__init__(inner)
        if_exists = "replace" if destination.if_exists == "replace" else "refuse"
        try:
            self._file = NewFile(Destination(index_path(inner.path), destination.mode, if_exists))
        except BaseException:
            inner.close(discard=True)
            raise
        self._length = 0
        self._begun = False

    def _append(self, **row: object) -> None:
        line = to_json(row) + b"\n"
        self._file.write_at(self._length, line)
        self._length += len(line)

    def write(self, item: Item) -> None:
        self._inner.write(item)
        if not self._length:
            self._append(format=FORMAT, version=VERSION)
        if isinstance(item, Note):
            self._append(type=item.kind, time=round(item.time, 6), **item.details)
        elif is_frame(item) and not self._begun:
            self._file.publish()
            self._file.keep_synced()
            self._begun = True

    def close(self, discard: bool) -> None:
        try:
            self._inner.close(discard)
        finally:
            self._file.close(discard or not self._begun)
