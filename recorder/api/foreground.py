"""A recording that belongs to the calling program, with no daemon."""

import os
from concurrent.futures import wait
from contextlib import ExitStack
from datetime import timedelta
from typing import Any, Self

from recorder.api.virtual import VirtualDisplay
from recorder.config import layers, parsers, paths
from recorder.config.options import Options, parsed
from recorder.process.launcher import Launcher
from recorder.process.recording import STATUS_PATIENCE, Listener, RecordingProcess
from recorder.results import Mark, RecordingStatus, Saved


class Recording:
    """It runs in a child process, and closes its file even if this program is killed."""

    env: dict[str, str]
    """The environment in which a program shows its windows on the recorded display."""

    def __init__(
        self,
        output: str | os.PathLike[str] | None,
        given: dict[str, Any],
        launcher: Launcher | None = None,
        display: VirtualDisplay | None = None,
        listener: Listener = lambda *_: None,
    ) -> None:
        """Begins to start it. A `launcher` or a `display` that is lent stays open afterwards."""
        given = layers.resolve(given)
        options = Options.parse(given)
        output = paths.output(output)
        with ExitStack() as parts:
            if launcher is None:
                launcher = Launcher(own_session=True)
                parts.callback(launcher.close)
            if display is None and options.virtual:
                display = VirtualDisplay(options.virtual)
                parts.callback(display.close)
            self.env = dict(display.env if display else os.environ)
            if display:
                given["display"] = display.name
            session = layers.session(self.env)
            self.process = RecordingProcess(launcher, "record", output, given, session, listener)
            self._parts = parts.pop_all()

    @property
    def output(self) -> str | None:
        return self.process.last.output

    def status(self) -> RecordingStatus:
        wait([self.process.refresh()], STATUS_PATIENCE)
        return self.process.last

    def pause(self) -> RecordingStatus:
        return self.process.do("pause")

    def resume(self) -> RecordingStatus:
        return self.process.do("resume")

    def mark(self, label: str | None = None) -> Mark:
        """A chapter at this moment."""
        return self.process.mark(None if label is None else parsed("label", label, parsers.label))

    def save(
        self,
        output: str | os.PathLike[str] | None = None,
        *,
        last: float | str | timedelta | None = None,
        overwrite: bool = False,
    ) -> Saved:
        """Writes the replay buffer, or its `last` stretch, to a file."""
        seconds = None if last is None else parsed("last", layers.plain(last), parsers.duration)
        return self.process.save(paths.output(output), seconds, overwrite)

    def wait(self, timeout: float | None = None) -> bool:
        """Wait for it to end by itself, as at a `duration`. Returns whether it has."""
        return self.process.ended.wait(timeout)

    def stop(self, discard: bool = False) -> RecordingStatus:
        """Returns once the file is closed. Raises if the recording failed at any time."""
        self.close(discard)
        return self.process.stopped()

    def close(self, discard: bool = False) -> None:
        """Like `stop`, but raises nothing."""
        with self._parts:
            self.process.begin_stop("stop", discard)
            self.process.ended.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, raised: type[BaseException] | None, *_: object) -> None:
        if raised:
            self.close()
        else:
            self.stop()


def record(output: str | os.PathLike[str] | None = None, **options: Any) -> Recording:
    """Start recording, and return once the first frame is in the file."""
    recording = Recording(output, options)
    try:
        recording.process.started()
    except BaseException:
        recording.close()
        raise
    return recording
