"""The pytest plugin's work: one video for each test."""

import contextlib
import hashlib
import os
import re
from collections.abc import Generator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any
from unittest import mock

import pytest

from recorder.api.foreground import Recording
from recorder.api.virtual import VirtualDisplay
from recorder.config import layers
from recorder.config.options import Options
from recorder.errors import RecorderError
from recorder.process.supervisor import ForkServer

_LONGEST_NAME = 200  # bytes
# A test's video is one file, whatever the user's config file says.
_ONE_FILE = dict.fromkeys(
    ("replay", "segment", "keep_size", "keep_for", "sequence", "stream"), False
)


def _file_name(node_id: str) -> str:
    """The name is safe in any archive. If that loses something, a hash keeps names apart."""
    plain = node_id.replace("::", "--").replace("/", ".")
    name = re.sub(r"[^\w.\-\[\]]", "_", plain).lstrip(".-")
    name = name.encode()[:_LONGEST_NAME].decode(errors="ignore")
    if name != plain or "/" in node_id.partition("::")[2] or "::" in node_id.partition("[")[2]:
        name += "-" + hashlib.sha256(os.fsencode(node_id)).hexdigest()[:8]
    return name


class TestVideo:
    def __init__(self, recording: Recording) -> None:
        self.output = recording.output
        self.failed = False
        self._recording = recording

    def mark(self, label: str | None = None) -> None:
        with contextlib.suppress(RecorderError):  # A recording never fails a test.
            self._recording.mark(label)


class TestVideos:
    def __init__(self, config: pytest.Config) -> None:
        self.current: TestVideo | None = None
        self._keep_all = config.getoption("record") == "all"
        self._folder = Path(config.invocation_params.dir, config.getoption("record_dir"))
        self._parts = ExitStack()
        self._fork_server: ForkServer | None = None
        self._problem: str | None = None
        self._kept: dict[str, None] = {}
        self._problems: dict[str, None] = {}
        config.add_cleanup(self._parts.close)
        try:
            self._given = layers.merged(
                {**_ONE_FILE, "virtual": config.getoption("record_virtual")}
            )
            options = Options.parse(self._given)
            self._extension = options.usual_container
            self._given |= {"virtual": False, "overwrite": True}
            # The process that only hands out tests needs nothing more.
            if hasattr(config, "workerinput") or not config.getoption("numprocesses", None):
                self._prepare(options)
        except RecorderError as error:
            raise pytest.UsageError(f"--record: {error}") from None

    def _prepare(self, options: Options) -> None:
        # Before collection, since importing a test module may already open the display.
        if options.virtual:
            display = self._parts.enter_context(closing(VirtualDisplay(options.virtual)))
            self._parts.enter_context(mock.patch.dict(os.environ, display.env, clear=True))
            self._given["display"] = display.name
        self._fork_server = self._parts.enter_context(closing(ForkServer(own_session=True)))

    def _path(self, node_id: str) -> Path:
        return self._folder / f"{_file_name(node_id)}.{self._extension}"

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        recording, self._problem = None, None
        try:
            recording = Recording(self._path(item.nodeid), self._given, self._fork_server)
            recording.process.wait_until_started()
            self.current = TestVideo(recording)
        except RecorderError as error:
            self._problem = str(error)
        keep = True  # A run that is interrupted keeps the video of the test that hung.
        try:
            outcome = yield
            keep = self._keep_all or (self.current is not None and self.current.failed)
            return outcome
        finally:
            self.current = None
            if recording:
                recording.close(discard=not keep)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, Any]:
        report = yield
        if video := self.current:
            video.failed |= report.failed
            if video.failed or self._keep_all:
                self._attach(report, str(video.output))
        elif self._problem:
            report.user_properties.append(("recording_error", self._problem))
        return report

    @staticmethod
    def _attach(report: pytest.TestReport, path: str) -> None:
        report.user_properties.append(("recording", path))
        if report.failed and hasattr(report.longrepr, "addsection"):
            report.longrepr.addsection("recording", path)  # type: ignore[union-attr]
        elif report.failed:
            report.longrepr = f"{report.longrepr}\nrecording: {path}"

    @pytest.hookimpl(optionalhook=True)
    def pytest_handlecrashitem(self, crashitem: str, report: pytest.TestReport) -> None:
        """A worker of pytest-xdist has died. Its recording closes the file by itself."""
        self._attach(report, str(self._path(crashitem)))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        for name, value in report.user_properties:
            if name == "recording" and report.failed:
                self._kept[str(value)] = None
            elif name == "recording_error":
                self._problems[str(value)] = None

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        lines = [*self._kept, *(f"not recorded: {problem}" for problem in self._problems)]
        if lines:
            terminalreporter.section("recordings")
            terminalreporter.line("\n".join(lines))
