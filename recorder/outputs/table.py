"""How each kind of output is opened, and the list of them that one recording writes to."""

import logging
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

from recorder import events
from recorder.config import spec
from recorder.errors import RecorderError, explain
from recorder.media.packet import Item, Packet, VideoTrack
from recorder.outputs.base import Output, OutputContext, OutputStatus, SizeLimitReached
from recorder.outputs.disk import DiskOutput, KeyframeAfterChange, KeyframeAtBoundary
from recorder.outputs.file import open_file
from recorder.outputs.hls import HlsWriter
from recorder.outputs.images import open_gif, open_sequence
from recorder.outputs.piped_video import PipeWriter
from recorder.outputs.replay import ReplayBuffer
from recorder.outputs.segments import SegmentWriter
from recorder.outputs.sequel import FileWithSequel
from recorder.outputs.stream import LiveStream
from recorder.system.logs import WarningKind

# A seek decodes every frame since the keyframe before it, so the GOP is counted in frames.
# Keyframes by the clock alone would be most of a still screen's bytes. A repeat decodes faster.
_GOP_CHANGES, _GOP_REPEATS = 600, 3600
log = logging.getLogger(__name__)


def _file(one: spec.FileSpec, context: OutputContext) -> Output:
    keyframes = KeyframeAfterChange(context.tracks.video.fps)
    if context.tracks.video.header_may_change:
        return DiskOutput(FileWithSequel(one, context), context, keyframes)
    return DiskOutput(open_file(one, context.tracks, context.hooks()), context, keyframes)


def _pipe(one: spec.PipeSpec, context: OutputContext) -> Output:
    keyframes = KeyframeAfterChange(context.tracks.video.fps)
    return DiskOutput(PipeWriter(one, context.tracks), context, keyframes)


def _gif(one: spec.GifSpec, context: OutputContext) -> Output:
    return DiskOutput(open_gif(one, context.tracks, context.hooks()), context)


def _sequence(one: spec.SequenceSpec, context: OutputContext) -> Output:
    return DiskOutput(open_sequence(one, context.tracks, context.hooks()), context)


def _segments(one: spec.SegmentsSpec, context: OutputContext) -> Output:
    writer = SegmentWriter(one, context)
    return DiskOutput(writer, context, KeyframeAtBoundary(one.length), writer.series)


def _hls(one: spec.HlsSpec, context: OutputContext) -> Output:
    writer = HlsWriter(one, context)
    return DiskOutput(writer, context, KeyframeAtBoundary(one.length), writer.series)


OUTPUTS: dict[type[spec.Spec], Callable[[Any, OutputContext], Output]] = {
    spec.FileSpec: _file,
    spec.PipeSpec: _pipe,
    spec.GifSpec: _gif,
    spec.SequenceSpec: _sequence,
    spec.SegmentsSpec: _segments,
    spec.HlsSpec: _hls,
    spec.ReplaySpec: ReplayBuffer,
    spec.StreamSpec: LiveStream,
}


class Lane:
    """Outputs that get the same video packets."""

    def __init__(self, members: list[Output]) -> None:
        self._members = members
        self._changes = _GOP_CHANGES  # since the keyframe
        self._repeats = 0

    def wants_keyframe(self, time: float) -> bool:
        if self._changes >= _GOP_CHANGES or self._repeats >= _GOP_REPEATS:
            return True
        return any(output.wants_keyframe(time) for output in self._members)

    def write(self, frame: Packet) -> None:
        if frame.keyframe:
            self._changes = self._repeats = 0
        if frame.info and not frame.info.damage:
            self._repeats += 1
        else:
            self._changes += 1
        for output in self._members:
            output.write(frame)


class Outputs:
    """Passes each item to every output. If one fails, the others go on."""

    def __init__(
        self,
        specs: Sequence[spec.OutputSpec],
        context: OutputContext,
        unattended: bool = False,
        stream_track: VideoTrack | None = None,
    ) -> None:
        """With a `stream_track`, the stream, which comes last, has that and a lane of its own."""
        self.members: list[Output] = []
        self._context = context
        self._has_spares, self._unattended = len(specs) > 1, unattended
        self._failure: RecorderError | None = None  # of an output that the others have outlived
        with ExitStack() as undo:
            for one in specs:
                log.info("output: %r", one)
                own_context = context._replace(fail=partial(self._on_failure, len(self.members)))
                if stream_track and isinstance(one, spec.StreamSpec):
                    own_context = own_context._replace(
                        tracks=context.tracks._replace(video=stream_track)
                    )
                try:
                    self.members.append(output := OUTPUTS[type(one)](one, own_context))
                except (RecorderError, OSError) as error:
                    if not (unattended and self._has_spares and isinstance(one, spec.DiskSpec)):
                        raise
                    self._go_on_without(error)
                else:
                    undo.callback(output.close, discard=True)
            undo.pop_all()
        # A replay or a stream needs many keyframes, which would inflate the file beside it.
        on_disk: list[Output] = [one for one in self.members if isinstance(one, DiskOutput)]
        others = [one for one in self.members if one not in on_disk]
        groups = (on_disk, others[:-1], others[-1:]) if stream_track else (on_disk, others)
        self.lanes = [Lane(members) for members in groups if members]

    def _on_failure(self, number: int, error: Exception) -> None:
        may_go_on = self._unattended or self.members[number].status().frames > 0
        if self._has_spares and may_go_on and not isinstance(error, SizeLimitReached):
            self._go_on_without(error)
        else:
            self._context.fail(error)

    def _go_on_without(self, error: Exception) -> None:
        if self._failure is None:
            self._failure = explain(error)
            self._context.warnings.add(
                f"the file has ended early: {self._failure}", WarningKind.PROBLEM
            )
            self._context.emit(events.OutputFailed(str(self._failure)))

    def write(self, item: Item) -> None:
        for output in self.members:
            output.write(item)

    def is_backed_up(self) -> bool:
        return any(output.is_backed_up() for output in self.members)

    def wait_for_start(self, timeout: float) -> bool:
        """Only the first output counts: a stream beside a file may connect at any time."""
        return self.members[0].wait_for_start(timeout)

    def status(self) -> OutputStatus:
        """The first output's status, with the fields that it lacks taken from the others."""
        fields = zip(*(output.status() for output in self.members), strict=True)
        return OutputStatus._make(
            next((value for value in values if value is not None), None) for values in fields
        )

    def close(self, discard: bool) -> None:
        with ExitStack() as steps:  # Each is closed, whatever the others raise.
            for output in reversed(self.members):
                steps.callback(output.close, discard)
        if self._failure:
            self._context.fail(self._failure)
