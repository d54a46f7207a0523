"""The sinks of one recording, behind one `write`."""

from collections.abc import Callable, Sequence

from av.stream import Stream

from recorder.formats import CONTAINERS
from recorder.media import Packet
from recorder.options import Options
from recorder.pipeline.naming import video_file
from recorder.sinks.disk import NewFile
from recorder.sinks.file import FileSink
from recorder.sinks.writer import Writer


class Outputs:
    def __init__(
        self, output: str | None, options: Options, on_error: Callable[[Exception], None]
    ) -> None:
        """Checks that the options go together. Nothing is touched until `open`."""
        self._options = options
        self._on_error = on_error
        self._destination, container = video_file(output, options)
        self._container = CONTAINERS[container]
        self.codec = options.codec_in(container)
        self.heartbeat = self._container.heartbeat
        self.path: str | None = None
        self._writers: list[Writer] = []

    def open(self, tracks: Sequence[Stream]) -> None:
        file = NewFile(self._destination)
        try:
            sink = FileSink(file, self._container, tracks, self._options.max_size)
        except BaseException:
            file.close(discard=True)
            raise
        self.path = file.path
        self._writers.append(Writer(sink, self._on_error))

    def write(self, packet: Packet) -> None:
        for writer in self._writers:
            writer.write(packet)

    def begun(self, timeout: float) -> bool:
        return all(writer.begun.wait(timeout) for writer in self._writers)

    @property
    def backed_up(self) -> bool:
        return any(writer.backed_up for writer in self._writers)

    def progress(self) -> tuple[int, float, int]:
        """Frames, seconds and bytes that have been written."""
        if not self._writers:
            return 0, 0.0, 0
        writer = self._writers[0]
        return writer.frames, writer.duration, writer.sink.bytes

    def close(self, discard: bool) -> None:
        for writer in self._writers:
            writer.close(discard)
        if discard or not self.progress()[0]:
            self.path = None
