"""How each kind of output is opened, and the list of them that one recording writes to."""

import logging
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partial
from typing import Any

from recorder import events
from recorder.config import outputs as spec
from recorder.errors import RecorderError, explain
from recorder.media.packet import Item, Tracks
from recorder.outputs.base import Output, OutputContext, OutputStatus, SizeLimitReached, Writer
from recorder.outputs.disk import DiskOutput
from recorder.outputs.file import PipeWriter, open_file
from recorder.outputs.hls import HlsWriter
from recorder.outputs.images import open_gif, open_sequence
from recorder.outputs.replay import ReplayBuffer
from recorder.outputs.rollover import RolloverWriter
from recorder.outputs.segments import SegmentWriter
from recorder.outputs.storage import Hooks
from recorder.outputs.stream import LiveStream
from recorder.system.logs import WarningKind

_Opener = Callable[[Any, OutputContext], Output]
log = logging.getLogger(__name__)


def _file(one: spec.FileSpec, context: OutputContext) -> Output:
    if context.tracks.video.header_may_change:
        return DiskOutput(RolloverWriter(one, context), context)
    return DiskOutput(open_file(one, context.tracks, context.hooks()), context)


def _with_thread(open_writer: Callable[[Any, Tracks, Hooks], Writer]) -> _Opener:
    return lambda one, ctx: DiskOutput(open_writer(one, ctx.tracks, ctx.hooks()), ctx)


def _series(kind: type[SegmentWriter | HlsWriter]) -> _Opener:
    return lambda one, context: DiskOutput(writer := kind(one, context), context, writer.series)


OUTPUTS: dict[type[spec.OutputSpec], _Opener] = {
    spec.FileSpec: _file,
    spec.PipeSpec: _with_thread(PipeWriter),
    spec.GifSpec: _with_thread(open_gif),
    spec.SequenceSpec: _with_thread(open_sequence),
    spec.SegmentsSpec: _series(SegmentWriter),
    spec.HlsSpec: _series(HlsWriter),
    spec.ReplaySpec: ReplayBuffer,
    spec.StreamSpec: LiveStream,
}


class Outputs:
    """Passes each item to every output. If one fails, the others go on."""

    def __init__(
        self, contexts: Mapping[spec.OutputSpec, OutputContext], unattended: bool = False
    ) -> None:
        self.members: dict[spec.OutputSpec, Output] = {}
        self._context = next(iter(contexts.values()))
        self._has_several, self._unattended = len(contexts) > 1, unattended
        self._failure: RecorderError | None = None  # of an output that the others have outlived
        with ExitStack() as undo:
            for one, context in contexts.items():
                log.info("output: %r", one)
                context = context._replace(fail=partial(self._on_failure, one))
                try:
                    self.members[one] = OUTPUTS[type(one)](one, context)
                except (RecorderError, OSError) as error:
                    if not (unattended and self._has_several and isinstance(one, spec.DiskSpec)):
                        raise
                    self._go_on_without(error)
                else:
                    undo.callback(self.members[one].close, discard=True)
            undo.pop_all()

    def _on_failure(self, one: spec.OutputSpec, error: Exception) -> None:
        may_go_on = self._unattended or self.members[one].status().frames > 0
        if self._has_several and may_go_on and not isinstance(error, SizeLimitReached):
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
        for output in self.members.values():
            output.write(item)

    def is_backed_up(self) -> bool:
        return any(output.is_backed_up() for output in self.members.values())

    def wait_for_start(self, timeout: float) -> bool:
        """Waits for the first output only: a stream beside a file may connect at any time."""
        return next(iter(self.members.values())).wait_for_start(timeout)

    def status(self) -> OutputStatus:
        """Returns the first output's status, with the fields that it lacks from the others."""
        fields = zip(*(output.status() for output in self.members.values()), strict=True)
        return OutputStatus._make(
            next((value for value in values if value is not None), None) for values in fields
        )

    def close(self, discard: bool) -> None:
        with ExitStack() as steps:  # Every output is closed, even if one of them raises.
            for output in reversed(self.members.values()):
                steps.callback(output.close, discard)
        if self._failure:
            self._context.fail(self._failure)
