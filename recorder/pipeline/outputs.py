"""The sinks of one recording, behind one `write`."""

from collections.abc import Callable
from contextlib import ExitStack

from recorder.config.options import Options
from recorder.errors import OutputError, explain
from recorder.media.geometry import Size
from recorder.media.packet import Item, Tracks, is_frame
from recorder.outputs.base import Full
from recorder.outputs.replay import ReplayBuffer
from recorder.outputs.segments import segment_at
from recorder.outputs.stream import LiveStream
from recorder.outputs.writer import Writer
from recorder.pipeline.files import open_on_disk
from recorder.pipeline.plan import Plan
from recorder.results import StreamStatus


class Outputs:
    def __init__(
        self,
        plan: Plan,
        options: Options,
        on_error: Callable[[Exception], None],
        emit: Callable[..., None] = lambda *_, **__: None,
    ) -> None:
        """Nothing is touched until `open`."""
        self.plan = plan
        self.path: str | None = None
        self.tracks: Tracks
        self.replay: ReplayBuffer | None = None
        self.failure: Exception | None = None  # of the file, where other sinks have gone on
        self._options = options
        self._on_error = on_error
        self._emit = emit
        self._writer: Writer | None = None
        self._stream: LiveStream | None = None
        self._sinks: list[Writer | ReplayBuffer | LiveStream] = []
        self._keyframe_at = self._end = 0.0

    def open(self, frame: Size, tracks: Tracks, series: str = "") -> None:
        options, self.tracks = self._options, tracks
        if self.plan.kind != "none":
            sink = open_on_disk(self.plan, frame, tracks, options, series, self._emit)
            self.path, self._writer = sink.path, Writer(sink, self._on_disk_error)
        if options.replay:
            self.replay = ReplayBuffer(options.replay, options.replay_size, tracks)
        if options.stream:
            self._stream = LiveStream(options.stream, tracks, self._emit)
        self._sinks = [sink for sink in (self._writer, self.replay, self._stream) if sink]

    def _on_disk_error(self, error: Exception) -> None:
        assert self._writer
        if len(self._sinks) == 1 or isinstance(error, Full) or not self._writer.frames:
            self._on_error(error)
        elif self.failure is None:
            self.failure = explain(error)
            self._emit("output_failed", cause=str(self.failure))

    def wants_keyframe(self, time: float) -> bool:
        length = self.plan.segment
        return bool(
            (length and segment_at(time, length) > segment_at(self._keyframe_at, length))
            or (self.replay and self.replay.wants_keyframe(time))
            or (self._stream and self._stream.wants_keyframe(time))
        )

    def write(self, item: Item) -> None:
        if is_frame(item):
            self._end = item.end
            if item.keyframe:
                self._keyframe_at = item.time
        for sink in self._sinks:
            sink.write(item)

    def wait_for_first_frame(self, timeout: float) -> bool:
        """True also if it will never come. Raises if a stream that is alone cannot connect."""
        if self._writer:
            return self._writer.begun.wait(timeout)
        if self.replay:
            return self.replay.wait_for(0, timeout)
        assert self._stream
        if (tried := self._stream.tried.wait(timeout)) and self._stream.problem:
            raise OutputError(f"cannot stream to {self._stream.address}: {self._stream.problem}")
        return tried

    @property
    def backed_up(self) -> bool:
        return self._writer is not None and self._writer.backed_up

    def progress(self) -> tuple[int, float, int]:
        """Frames, seconds and bytes that the main sink has taken."""
        if self._writer:
            return self._writer.frames, self._writer.duration, self._writer.sink.bytes
        sink = self.replay or self._stream
        return (sink.frames, self._end, sink.bytes) if sink else (0, 0.0, 0)

    def stream_status(self) -> StreamStatus | None:
        stream = self._stream
        return StreamStatus(stream.address, stream.state, stream.problem) if stream else None

    def notes(self) -> list[str]:
        notes = [f"the file has ended early: {self.failure}"] if self.failure else []
        if self.replay and self.replay.cut_short:
            notes.append("the replay buffer is full, and holds less time: raise --replay-size")
        return notes

    def close(self, discard: bool) -> None:
        with ExitStack() as steps:
            if self._stream:
                steps.callback(self._stream.close)
            if self._writer:
                self._writer.close(discard)
        if discard or not self.progress()[0]:
            self.path = None
        if self.failure:
            self._on_error(self.failure)
