"""A recording that belongs to the calling program, with no daemon."""

import logging
import os
from contextlib import ExitStack
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from msgspec.structs import replace

from recorder import events
from recorder.api.virtual import VirtualDisplay
from recorder.config import layers, parsers, paths
from recorder.config.option import parsed
from recorder.config.options import Options
from recorder.config.resolve import recording_options, resolve_recording
from recorder.config.resolve_footage import resolve_save
from recorder.config.spec import Owner, RecordingSpec
from recorder.errors import StateError
from recorder.outputs.storage import remove_index, remove_text
from recorder.process import messages
from recorder.process.recording import Listener, RecordingProcess, refresh
from recorder.process.supervisor import ForkServer
from recorder.results import Mark, Match, Reason, RecordingStatus, Saved
from recorder.system import logs

if TYPE_CHECKING:
    from recorder.api.looking import Duration, Screen
    from recorder.media.frame import Bytes

_FOR_EVER = 1e9
log = logging.getLogger(__name__)


def warn_of_early_end(process: RecordingProcess, event: events.Event) -> None:
    """Warns of an unexpected end that is no failure. A failure is raised by `stop` instead."""
    if isinstance(event, events.Stopped) and process.began and not process.error:
        reason = event.reason
        if reason and reason not in (Reason.STOP, Reason.DURATION):
            log.warning("the recording has ended early: %s", reason.in_words)


def resolve_foreground(
    output: str | os.PathLike[str] | None, given: dict[str, Any]
) -> tuple[Options, RecordingSpec]:
    path = paths.output(output, may_be_standard=True)
    options = Options.parse(recording_options(path, given))
    return options, resolve_recording(path, options)


class Recording:
    """A recording in a child process, which closes its file even if this program is killed."""

    env: dict[str, str]
    """The environment in which a program shows its windows on the recorded display."""

    def __init__(
        self,
        output: str | os.PathLike[str] | None,
        given: dict[str, Any],
        fork_server: ForkServer | None = None,
        display: VirtualDisplay | None = None,
        listener: Listener = warn_of_early_end,
        owner: Owner | None = None,
    ) -> None:
        """Begins the start. A `fork_server` or a `display` that is given stays open afterwards."""
        options, spec = resolve_foreground(output, given)
        logs.be_verbose_if(options.verbose)
        self._given = given
        self._keeps_only_failures = options.keep == "failed"
        with ExitStack() as parts:
            if fork_server is None:
                fork_server = ForkServer(True, shares_stdout=output == paths.STANDARD_OUTPUT)
                parts.callback(fork_server.close)
            if display is None and options.virtual:
                display = VirtualDisplay(options.virtual, options.wm)
                parts.callback(display.close)
            self._display = display
            self.env = dict(display.env if display else os.environ)
            source = spec.source
            if display:
                source = replace(source, display=display.name, is_virtual=True)
            if owner:
                source = replace(source, owner=owner, wait=source.wait or _FOR_EVER)
            spec = replace(spec, source=source)
            session = layers.session(self.env)
            self.process = RecordingProcess(fork_server, "record", spec, session, listener)
            parts.callback(self.process.release_replay)
            self._parts = parts.pop_all()

    @property
    def output(self) -> str | None:
        return self.process.status.output

    def status(self) -> RecordingStatus:
        refresh([self.process])
        return self.process.status

    def pause(self) -> RecordingStatus:
        return self.process.ask(messages.Pause()).result()

    def resume(self) -> RecordingStatus:
        return self.process.ask(messages.Resume()).result()

    def mark(self, label: str | None = None, *, data: object = None) -> Mark:
        """Adds a chapter at this moment. `data` is any JSON value, and goes into the index."""
        text = None if label is None else parsed("label", label, parsers.label)
        return self.process.ask(messages.AddMark(text, parsed("data", data, parsers.data))).result()

    def grab(self, **options: Any) -> "Bytes":
        """Does as `recorder.grab`, for what this records. Its masks and its size apply."""
        return self._screen().grab(**options)

    def wait_still(
        self, duration: "Duration" = 0.3, timeout: "Duration | None" = None, **options: Any
    ) -> "Bytes":
        """Does as `recorder.wait_still`, for what this records."""
        return self._screen().wait_still(duration, timeout, **options)

    def wait_change(self, timeout: "Duration | None" = None, **options: Any) -> "Bytes":
        """Does as `recorder.wait_change`, for what this records."""
        return self._screen().wait_change(timeout, **options)

    def wait_text(
        self, text: str, timeout: "Duration | None" = None, *, gone: bool = False, **options: Any
    ) -> Match | None:
        """Does as `recorder.wait_text`, for what this records."""
        return self._screen().wait_text(text, timeout, gone=gone, **options)

    def _screen(self) -> "Screen":
        from recorder.api.looking import Screen  # A program that only records is spared numpy.

        if self.process.ended.is_set():
            raise StateError("the recording has ended")
        return Screen(self._given, self._display)

    def save(
        self,
        output: str | os.PathLike[str] | None = None,
        *,
        last: float | str | timedelta | None = None,
        overwrite: bool = False,
        **options: Any,
    ) -> Saved:
        """Writes the replay buffer, or its `last` stretch, to a file. It works until `stop`.

        The other options are `fit` and `copy`.
        """
        seconds = layers.seconds("last", last)
        process = self.process
        spec = resolve_save(
            process.name, process.spec, paths.output(output), seconds, overwrite, options
        )
        return process.save(spec)

    def wait(self, timeout: float | None = None) -> bool:
        """Waits for the recording to end by itself, as at a `duration`. Returns whether it has."""
        return self.process.ended.wait(timeout)

    def stop(self, discard: bool = False) -> RecordingStatus:
        """Stops, and returns once the file is closed. Raises if the recording ever failed."""
        self.close(discard)
        return self.process.wait_until_stopped()

    def close(self, discard: bool = False) -> None:
        """Stops the recording as `stop` does, but raises nothing."""
        with self._parts:
            self.process.begin_stop(Reason.STOP, discard)
            self.process.ended.wait()

    def delete(self) -> None:
        """Stops a recording to one file, and deletes the file even if it had ended before."""
        self.close(discard=True)
        if path := self.process.final_status().output:
            Path(path).unlink(missing_ok=True)
            remove_index(path)
            remove_text(path)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, raised: type[BaseException] | None, *_: object) -> None:
        if raised:
            self.close()
        elif self._keeps_only_failures:
            self.delete()
        else:
            self.stop()


def record(output: str | os.PathLike[str] | None = None, **options: Any) -> Recording:
    """Starts a recording, and returns once the first frame is in the file."""
    recording = Recording(output, options)
    try:
        recording.process.wait_until_started()
    except BaseException:
        recording.close()
        raise
    return recording
