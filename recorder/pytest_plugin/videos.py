"""The pytest plugin's hooks: one video for each test, and a page for the run."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Callable, Generator
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any
from unittest import mock

import pytest

from recorder.api.foreground import Recording
from recorder.api.virtual import VirtualDisplay
from recorder.config import layers
from recorder.config.destinations import Destination, IfExists
from recorder.config.options import Options
from recorder.errors import RecorderError
from recorder.process.supervisor import ForkServer
from recorder.pytest_plugin import attachments
from recorder.pytest_plugin.results import OUTCOMES, Result, totals
from recorder.pytest_plugin.video import Spare, TestVideo

_LONGEST_NAME = 200  # bytes
# A test's video is one file, whatever the user's config file says.
_ONE_FILE = dict.fromkeys(
    (
        "replay",
        "segment",
        "keep_size",
        "keep_for",
        "sequence",
        "stream",
        "keep",
        "capture",
        "fit",
        "copy",
    ),
    False,
)
_SHOWS_NOTHING = "nothing changed on the display, as with a headless browser or another display"
_LEFT_OUT = "the test is marked record(False)"
_PAGE = "index.html"
_OUR_PAGE = b'<meta name="generator" content="recorderd">'


def _file_name(node_id: str) -> str:
    """Returns a name that is safe in any archive, with a hash if names could otherwise clash."""
    node_id = re.sub(r"@[^\]/:]*$", "", node_id)  # xdist's loadgroup adds the test's group.
    plain = node_id.replace("::", "--").replace("/", ".")
    name = re.sub(r"[^\w.\-\[\]]", "_", plain).lstrip(".-")
    name = name.encode()[:_LONGEST_NAME].decode(errors="ignore")
    if name != plain or "/" in node_id.partition("::")[2] or "::" in node_id.partition("[")[2]:
        name += "-" + hashlib.sha256(os.fsencode(node_id)).hexdigest()[:8]
    return name


def _noting_failure(video: TestVideo, report: Callable[..., object]) -> Callable[..., object]:
    def note_and_report(*arguments: object) -> object:
        if not video.is_failure_noted:
            video.note_failure()
        return report(*arguments)

    return note_and_report


class TestVideos:
    """The plugin that `--record` turns on: it records each test, and reports the videos."""

    def __init__(
        self,
        config: pytest.Config,
        keep_all: bool,
        folder: Path,
        virtual: str | None,
        display_at_start: str | None,
    ) -> None:
        self.current: TestVideo | None = None
        self._config, self._keep_all, self._folder = config, keep_all, folder
        self._display_at_start = display_at_start
        self._parts = ExitStack()
        self._fork_server: ForkServer | None = None
        self._display: VirtualDisplay | None = None
        self._spare: Spare | None = None
        self._is_setting_up = False
        self._results: dict[str, Result] = {}  # by node id
        self._problems: dict[str, None] = {}
        self._page: str | None = None
        config.add_cleanup(self._parts.close)
        try:
            self._given = layers.merged({**_ONE_FILE, "virtual": virtual})
            self._options = Options.parse(self._given)
            self._given |= {"virtual": False, "overwrite": True}
            # The process that only hands out tests needs nothing more.
            if hasattr(config, "workerinput") or not config.getoption("numprocesses", None):
                self._prepare()
        except RecorderError as error:
            raise pytest.UsageError(f"--record: {error}") from None

    def _prepare(self) -> None:
        # This runs before collection, since importing a test module may already open the display.
        if self._options.virtual:
            self._display = VirtualDisplay(self._options.virtual, self._options.wm)
            self._parts.callback(self._display.close)
            self._parts.enter_context(mock.patch.dict(os.environ, self._display.env, clear=True))
        self._fork_server = self._parts.enter_context(closing(ForkServer(own_session=True)))

    def _path(self, node_id: str) -> Path:
        return self._folder / f"{_file_name(node_id)}.{self._options.usual_container}"

    def _start(self, path: Path) -> Recording:
        given, name = dict(self._given), os.environ.get("DISPLAY")
        ours = self._display if self._display and self._display.name == name else None
        if name and name != self._display_at_start:  # A plugin or a fixture has started it.
            given["display"] = name
        recording = Recording(path, given, self._fork_server, ours, lambda *_: None)
        try:
            recording.process.wait_until_started()
        except BaseException:
            recording.close()
            raise
        return recording

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        marker = item.get_closest_marker("record")
        if marker and marker.args and not marker.args[0]:
            self._drop_spare()
        else:
            spare, self._spare = self._spare, None
            may_be_spared = not (self._keep_all or self._options.index)
            self.current = TestVideo(self._path(item.nodeid), self._start, spare, may_be_spared)
        try:
            return (yield)
        finally:
            video, self.current = self.current, None
            if video:  # A run that is interrupted keeps the video of the test that hung.
                video.end_attempt(keep=True)
                self._spare = video.spare

    def _drop_spare(self) -> None:
        if self._spare:
            self._spare.recording.delete()
        self._spare = None

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_setup(self) -> Generator[None, None, None]:
        if self.current:
            self.current.begin_attempt()
        self._is_setting_up = True
        try:
            return (yield)
        finally:
            self._is_setting_up = False

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self) -> Generator[None, object, object]:
        value = yield
        if self.current and self._is_setting_up:
            self.current.follow_display()
        return value

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        with ExitStack() as patches:
            if video := self.current:
                video.chapter("call")
                # A TestCase's tearDown runs inside the call. unittest tells the item before that.
                for name in ("addFailure", "addError"):
                    if report := getattr(item, name, None):
                        wrapped = _noting_failure(video, report)
                        patches.enter_context(mock.patch.object(item, name, wrapped))
            return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Generator[None, None, None]:
        video = self.current
        try:
            yield
        except BaseException:
            if video and not video.failed:
                video.note_failure()
            raise
        finally:
            if video and video.end_attempt(keep=video.failed or self._keep_all):
                attachments.to_allure(self._config, video.path, video.picture)
                item.ihook.pytest_recording_saved(item=item, path=video.path)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self) -> Generator[None, Any, Any]:
        report = yield
        if not (video := self.current):
            if report.failed:
                report.user_properties.append(("recording_note", _LEFT_OUT))
            return report
        is_last = report.when == "teardown"
        if report.failed and not is_last and not video.is_failure_noted:
            video.note_failure()
        if report.passed and report.when == "call":
            video.note_success()
        if video.output and (video.failed or self._keep_all):
            report.user_properties.append(("recording", video.output))
            if report.failed:
                attachments.to_failure(report, video.output)
            # pytest-html 4.0, which SeleniumBase asks for, ignores a teardown that passes.
            if (report.failed or report.when == "call") and not video.is_in_html:
                video.is_in_html = True
                attachments.to_html(self._config, report, video.path, video.picture)
            if is_last and not video.shows_change:
                report.user_properties.append(("recording_note", _SHOWS_NOTHING))
            if is_last:
                report.user_properties += [("recording_note", one) for one in video.cut_off]
        if is_last and video.problem:
            report.user_properties.append(("recording_error", video.problem))
        return report

    @pytest.hookimpl(optionalhook=True)
    def pytest_handlecrashitem(self, crashitem: str, report: pytest.TestReport) -> None:
        """Reports the video of an xdist worker that died. Its recording closes the file itself."""
        if (path := self._path(crashitem)).exists():
            report.user_properties.append(("recording", str(path)))
            attachments.to_failure(report, str(path))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        result = self._results.setdefault(report.nodeid, Result(report.nodeid))
        result.add(report, self._config)
        notes = []
        for name, value in report.user_properties:
            if name == "recording":
                result.video = str(value)
            elif name == "recording_note":
                notes.append(str(value))
            elif name == "recording_error":
                self._problems[str(value)] = None
                notes.append(f"not recorded: {value}")
        result.notes = notes or result.notes

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            result = self._results[report.nodeid] = Result(report.nodeid, "error")
            result.add_failure(report, self._config)
            result.notes = ["its tests could not be collected"]

    def _reports(self) -> bool:
        return not (hasattr(self._config, "workerinput") or self._config.getoption("collectonly"))

    def pytest_sessionstart(self) -> None:
        """Deletes an earlier run's page. After a crash, it would pass for this run's."""
        with suppress(OSError):
            if self._reports() and _OUR_PAGE in (page := self._folder / _PAGE).read_bytes():
                page.unlink()

    def pytest_sessionfinish(self) -> None:
        self._drop_spare()
        if not self._reports():
            return
        try:
            if (page := self._folder / _PAGE).exists() and _OUR_PAGE not in page.read_bytes():
                raise RecorderError(f"{page} is not ours, so it is left as it is")
            if any(one.video or one.failures for one in self._results.values()):
                self._write_page(page)
        except (RecorderError, OSError) as error:
            self._problems[f"the page: {error}"] = None

    def _write_page(self, page: Path) -> None:
        from recorder.footage.archive import with_padded_numbers
        from recorder.footage.review import write_page
        from recorder.footage.review_data import ReviewEntry

        results = list(self._results.values())
        results.sort(
            key=lambda one: (OUTCOMES.index(one.outcome), with_padded_numbers(one.node_id))
        )
        entries = [
            ReviewEntry(one.video, None, one.node_id, one.for_the_page())
            for one in results
            if one.video or one.outcome != "passed"
        ]
        destination = Destination(str(page), self._options.file_mode, IfExists.REPLACE)
        self._page = write_page(entries, destination, "Test run", totals=totals(results)).path

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        lines = []
        recorded = [one for one in self._results.values() if one.video]
        for result in (one for one in recorded if one.failures):
            remarks = ["passed on a rerun"] * (result.outcome == "flaky") + result.notes
            lines.append("  ".join([str(result.video), *(f"({one})" for one in remarks)]))
        unchanged = sum(not one.failures and _SHOWS_NOTHING in one.notes for one in recorded)
        lines += [f"in {unchanged} passing tests, {_SHOWS_NOTHING}"] if unchanged else []
        lines += [f"not recorded: {problem}" for problem in self._problems]
        lines += [f"review: {self._page}"] if self._page else []
        if lines:
            terminalreporter.section("recordings")
            terminalreporter.line("\n".join(lines))
