"""`pytest --record`. Every pytest run loads this module, so it only declares the options."""

from __future__ import annotations

import itertools
import os
from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from recorder.pytest_plugin.video import TestVideo

_DISPLAY_AT_START = os.environ.get("DISPLAY")  # before another plugin starts one of its own


class _HookSpecs:
    @pytest.hookspec
    def pytest_recording_saved(self, item: pytest.Item, path: Path) -> None:
        """Is called once a test's video is closed and kept, before its teardown is reported."""


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.add_hookspecs(_HookSpecs)


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("record", "Record each test, and keep the videos of these: failed, all or off.")
    parser.addini("record_dir", "Where the videos go. Default: recordings.")
    parser.addini("record_virtual", "WxH: a private Xvfb for each process.")


def _is_taken(parser: pytest.Parser, flag: str) -> bool:
    try:
        return not parser.parse_known_and_unknown_args([f"{flag}=all"])[1]
    except (pytest.UsageError, SystemExit):
        return True


@pytest.hookimpl(hookwrapper=True)
def pytest_load_initial_conftests(
    early_config: pytest.Config, parser: pytest.Parser, args: list[str]
) -> Generator[None, object, None]:
    """Adds our flags last, and skips any that another plugin has taken, as SeleniumBase does."""
    # So far pytest takes our folder for a path of tests, and would look for conftests only there.
    paths = early_config.known_args_namespace.file_or_dir
    for flag, value in itertools.pairwise(args):
        if flag == "--record-dir" and value in paths:
            paths.remove(value)
    yield
    group = parser.getgroup("recorder", "screen recording")
    for flag, metavar, help in (
        ("--record", "failed|all|off", "Record each test, and keep these tests' videos."),
        ("--record-dir", "DIR", "Where the videos go. Default: recordings."),
        ("--record-virtual", "WxH", "With --record: a private Xvfb for each process."),
    ):
        if not _is_taken(parser, flag):
            dest = f"recorderd_{flag[2:].replace('-', '_')}"
            group.addoption(flag, dest=dest, metavar=metavar, help=help)


def _setting(config: pytest.Config, key: str) -> str | None:
    return config.getoption(f"recorderd_{key}", None) or config.getini(key) or None


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "record(False): make no video of this test")
    if (keep := str(_setting(config, "record") or "off").lower()) in ("off", "false"):
        return
    if keep not in ("failed", "all"):
        raise pytest.UsageError(f"record {keep!r}: expected failed, all or off")
    from recorder.pytest_plugin.videos import TestVideos

    # A flag is relative to where it was typed, and a key to its file.
    in_file = config.getini("record_dir") and not config.getoption("recorderd_record_dir", None)
    base = config.inipath.parent if in_file and config.inipath else config.invocation_params.dir
    folder = base / os.path.expanduser(_setting(config, "record_dir") or "recordings")
    virtual = _setting(config, "record_virtual")
    videos = TestVideos(config, keep == "all", folder, virtual, _DISPLAY_AT_START)
    config.pluginmanager.register(videos, "recorder-videos")


class _NotRecorded:
    output = None

    def mark(self, label: str | None = None, *, data: object = None) -> None:
        """Does nothing, so that a test runs the same with and without --record."""


@pytest.fixture
def recording(request: pytest.FixtureRequest) -> TestVideo | _NotRecorded:
    """This test's video: `mark(label)` adds a chapter, and `output` is its path."""
    videos = request.config.pluginmanager.get_plugin("recorder-videos")
    return videos.current if videos and videos.current else _NotRecorded()
