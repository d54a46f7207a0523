"""The video of one test, over all its attempts.

Starting a recording costs more than many a test. So if a test's video is not kept and shows no
change, the next test takes its recording over. A video that is kept is then cut to its own test.
"""

import contextlib
import os
from collections.abc import Callable
from concurrent.futures import Future, wait
from pathlib import Path
from time import monotonic  # The test may replace `time.monotonic`.
from typing import NamedTuple

from recorder.api.foreground import Recording
from recorder.config.destinations import Destination, IfExists
from recorder.config.outputs import DiskSpec
from recorder.config.paths import index_path
from recorder.config.spec import ClipSpec
from recorder.errors import RecorderError, UsageError
from recorder.process import messages
from recorder.pytest_plugin.toolkits import let_programs_draw
from recorder.results import FAILURE_MARK, Mark, State
from recorder.system.liveness import STOP_GRACE

_SUCCESS_MARK = "passed"
_DISPLAY_VARIABLES = ("DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY")

Start = Callable[[Path], Recording]


class Spare(NamedTuple):
    """A running recording that holds only a still picture, and the display that it shows."""

    recording: Recording
    path: Path
    session: list[str | None]


class TestVideo:
    """Records one test. A fault of the recording goes to `problem`, and never fails the test."""

    __test__ = False

    def __init__(self, path: Path, start: Start, spare: Spare | None, may_be_spared: bool) -> None:
        self.spare = spare  # from the test before, and then for the next
        self.path, self._picture_path = path, path.with_suffix(".png")
        self.failed = False  # in any attempt
        self.is_failure_noted = self.is_in_html = False  # in this attempt
        self.picture: Path | None = None  # of the failure
        self.cut_off: list[str] = []  # the windows that this picture does not show whole
        self.shows_change = False
        self.problem: str | None = None
        self._start, self._may_be_spared = start, may_be_spared
        self._attempts, self._has_footage = 0, False
        self._recording: Recording | None = None
        self._session: list[str | None] | None = None
        self._chapter = ""
        self._unsent: list[messages.AddMark] = []  # chapters that would spoil a spare
        self._chapters: list[Future[Mark]] = []
        self._is_taken_over = self._is_marked = False
        self._first_change: float | None = None

    @property
    def output(self) -> str | None:
        return str(self.path) if self._recording or self._has_footage else None

    def begin_attempt(self) -> None:
        self._attempts, self._session = self._attempts + 1, None
        self.is_failure_noted = self.is_in_html = False
        self.chapter("set-up" if self._attempts == 1 else f"attempt {self._attempts}: set-up")

    def follow_display(self) -> bool:
        """Starts over if the display is new, as a fixture's is, and returns whether it did."""
        if (session := [os.environ.get(name) for name in _DISPLAY_VARIABLES]) == self._session:
            return False
        self._session, self.problem = session, None
        if self._recording:
            self._recording.delete()
        later = self.path.with_name(f".{self.path.name}")  # It is joined to the earlier attempts.
        self._recording, self._unsent, self._chapters, self._is_marked = None, [], [], False
        try:
            self._recording = self._take_over() or self._start(
                later if self._has_footage else self.path
            )
            self._first_change = self._recording.process.status.last_change
            self._add_chapter(self._chapter)
        except RecorderError as error:
            self.problem = str(error)
        return True

    def _take_over(self) -> Recording | None:
        spare, self.spare, self._is_taken_over = self.spare, None, False
        if spare and spare.session == self._session and not spare.recording.process.ended.is_set():
            with contextlib.suppress(OSError):
                spare.path.rename(self.path)  # A recording follows its file.
                self._is_taken_over = True
                return spare.recording
        if spare:
            spare.recording.delete()
        return None

    def _add_chapter(self, label: str) -> None:
        self._unsent.append(messages.AddMark(label, clock=monotonic()))
        if self._is_marked or not self._may_be_spared:
            self._send_chapters()

    def _send_chapters(self) -> None:
        if self._recording:  # To wait for the answers now would only cost time.
            self._chapters += map(self._recording.process.ask, self._unsent)
        self._unsent, self._is_marked = [], True

    def chapter(self, label: str) -> None:
        self._chapter = label
        if not self.follow_display():
            self._add_chapter(label)

    def mark(self, label: str | None = None, *, data: object = None) -> None:
        self._send_chapters()
        try:
            if self._recording:
                self._recording.mark(label, data=data)
        except UsageError:
            raise
        except RecorderError:
            pass

    def note_failure(self) -> None:
        """Marks the failure and takes a picture of it. Call it before anything is torn down."""
        self.failed = self.is_failure_noted = True
        if recording := self._recording:
            self._send_chapters()
            let_programs_draw()
            mode = recording.process.spec.on_disk[0].destination.mode
            destination = Destination(str(self._picture_path), mode, IfExists.REPLACE)
            with contextlib.suppress(RecorderError):
                recording.mark(FAILURE_MARK)
                recording.process.ask(messages.SavePicture(destination)).result()
                self.picture = self._picture_path
                # On somebody's desktop, other programs' windows may stick out.
                if display := recording.process.spec.source.display:
                    from recorder.sources.choice import windows_that_stick_out  # It loads numpy.

                    self.cut_off = windows_that_stick_out(display) if ":" in display else []

    def note_success(self) -> None:
        """Marks how a rerun has ended, for the page to show beside the attempt that failed."""
        if self.failed and not self.is_failure_noted:
            let_programs_draw()
            self.mark(_SUCCESS_MARK)

    def end_attempt(self, keep: bool) -> bool:
        """Keeps or gives up this attempt's recording, and returns whether there is a video."""
        if keep and self._recording:
            self._send_chapters()
        recording, self._recording = self._recording, None
        if not self.picture:
            self._picture_path.unlink(missing_ok=True)  # An earlier run may have left it.
        if recording and keep:
            self._keep(recording)
        elif recording and self._session and self._is_untouched(recording):
            self.spare = Spare(recording, self.path, self._session)
        elif recording:
            recording.delete()
        return self._has_footage

    def _is_untouched(self, recording: Recording) -> bool:
        spec = recording.process.spec
        if self._is_marked or spec.audio or spec.input or spec.timing.duration:
            return False
        status = recording.status()
        return status.state is State.RECORDING and status.last_change == self._first_change

    def _keep(self, recording: Recording) -> None:
        wait(self._chapters, STOP_GRACE)  # A stop would overtake them.
        recording.close()
        status = recording.process.final_status()
        self.shows_change |= status.last_change != self._first_change
        if status.error and status.reason != "display_lost":  # A fixture may close it.
            self.problem = status.error
        if status.output and (self._has_footage or self._is_taken_over):
            self._cut_and_join(status.output, recording.process.spec.on_disk[0])
        self._has_footage |= bool(status.output)

    def _cut_and_join(self, latest: str, spec: DiskSpec) -> None:
        """Leaves out what came before this test, or appends `latest` to the earlier attempts."""
        from recorder.footage.clip import join

        destination = Destination(str(self.path), spec.destination.mode, IfExists.REPLACE)
        try:
            start = self._chapters[0].result().time if self._is_taken_over else 0.0
            parts = [(str(self.path), 0.0)] * self._has_footage + [(latest, start)]
            join(
                parts, ClipSpec(source=latest, destination=destination, format=self.path.suffix[1:])
            )
        except RecorderError as error:
            if self._has_footage:  # Otherwise it merely begins with a still picture.
                self.problem = f"attempt {self._attempts} is in {latest}: {error}"
            return
        for path in (latest, index_path(latest)) if self._has_footage else ():
            Path(path).unlink(missing_ok=True)
