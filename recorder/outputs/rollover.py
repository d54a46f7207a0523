"""Goes on in a second file if the encoder changes, since a file has only one header."""

import math
import time
from pathlib import Path

from msgspec.structs import replace

from recorder import events
from recorder.config.destinations import IfExists
from recorder.config.outputs import FileSpec
from recorder.outputs.base import OutputContext, Writer
from recorder.outputs.file import open_file
from recorder.outputs.multi_file import MultiFileWriter, Part
from recorder.outputs.storage import remove_index


class RolloverWriter(MultiFileWriter):
    """Writes one file, and a numbered one beside it from where the header changes."""

    def __init__(self, spec: FileSpec, context: OutputContext) -> None:
        super().__init__(context.tracks, math.inf)
        self._spec, self._context = spec, context
        self._files: list[Writer] = []
        self._begin(0, 0.0, time.time())

    @property
    def path(self) -> str:
        return self._files[-1].path

    def _open_file(self, wall: float) -> tuple[str, Writer]:
        spec = self._spec
        if self.bytes:
            destination = replace(spec.destination, if_exists=IfExists.NUMBER)
            room = spec.max_size and max(1, spec.max_size - self.bytes)
            spec = replace(spec, destination=destination, max_size=room)
        self._files.append(file := open_file(spec, self._tracks, self._context.hooks()))
        return file.path, file

    def _close_file(self, part: Part, discard: bool) -> None:
        part.writer.close(discard)
        if part.writer.bytes and self._open and not discard:
            path = part.writer.path
            self._context.warnings.add(
                f"the first {part.duration:.1f} s are in {path}, the rest in {self.path}"
            )
            self._context.emit(events.Segment(path, part.duration))

    def close(self, discard: bool) -> None:
        first_is_closed = self._closed_bytes > 0
        super().close(discard)
        if discard and first_is_closed:
            Path(self._files[0].path).unlink(missing_ok=True)
            remove_index(self._files[0].path)
