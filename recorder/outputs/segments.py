"""A recording as a series of files of one length."""

import os
import time
from contextlib import ExitStack

from recorder import events
from recorder.config.destinations import Destination, IfExists
from recorder.config.outputs import FileSpec, SegmentsSpec
from recorder.media.packet import Item
from recorder.outputs.base import OutputContext, Writer
from recorder.outputs.file import open_file
from recorder.outputs.multi_file import MultiFileWriter, Part
from recorder.outputs.series import Series
from recorder.outputs.text_queue import TextQueue


class SegmentWriter(MultiFileWriter):
    """Writes segments. The first frame from each multiple of the length on must be a keyframe."""

    def __init__(self, spec: SegmentsSpec, context: OutputContext) -> None:
        super().__init__(context.tracks, spec.length)
        self.path = spec.destination.path
        self._spec, self._emit = spec, context.emit
        self.series = Series(self.path, spec.series, spec.retention, context.warnings)
        self._hooks = context.hooks(self.series.make_room)
        self._text = TextQueue(spec.text_model, context.warnings) if spec.text else None
        self._written: list[str] = []  # the closed files of this run
        try:
            self.series.prune(0)
            self._begin(0, 0.0, time.time())
        except BaseException:
            self.series.close()
            raise

    def _open_file(self, wall: float) -> tuple[str, Writer]:
        spec, name = self._spec, self.series.open_next(self._spec.format, wall)
        destination = Destination(self.series.path(name), spec.destination.mode, IfExists.REFUSE)
        file = FileSpec(destination, spec.format, spec.index)
        return name, open_file(file, self._tracks, self._hooks)

    def write(self, item: Item) -> None:
        closed = len(self._written)
        super().write(item)
        if len(self._written) > closed or self.series.is_over_size(self.open_bytes()):
            self.series.prune(self.open_bytes())

    def _close_file(self, part: Part, discard: bool) -> None:
        writer = part.writer
        try:
            writer.close(discard)
        finally:
            self.series.mark_closed(part.name)
        if writer.bytes and not discard:
            self._written.append(part.name)
            if not self._open and not os.path.isdir(self.path):  # The folder was renamed.
                self.path = os.path.dirname(writer.path)
            self._emit(events.Segment(writer.path, part.duration))
            if self._text:
                self._text.add(writer.path)

    def close(self, discard: bool) -> None:
        with ExitStack() as steps:  # The steps run in reverse, even if one of them raises.
            steps.callback(self.series.close)
            if self._text:
                steps.callback(self._text.close)
            if discard:
                for name in self._written:
                    self.series.delete(name)
            elif self.bytes:
                steps.callback(self.series.prune, 0)
            super().close(discard)
