"""`pytest --record`. Every pytest run loads this module, so it only declares the options."""

from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from recorder.pytest_plugin.videos import TestVideo


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("recorder", "screen recording")
    group.addoption(
        "--record", choices=["failed", "all"], help="Record each test; keep these tests' videos."
    )
    group.addoption(
        "--record-dir", metavar="DIR", default="recordings", help="Default: recordings."
    )
    group.addoption(
        "--record-virtual", metavar="WxH", help="With --record: a private Xvfb for each process."
    )


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("record"):
        from recorder.pytest_plugin.videos import TestVideos

        config.pluginmanager.register(TestVideos(config), "recorder-videos")


class _NotRecorded:
    output = None

    def mark(self, label: str | None = None) -> None:
        """Does nothing, so that a test runs the same with and without --record."""


@pytest.fixture
def recording(request: pytest.FixtureRequest) -> "TestVideo | _NotRecorded":
    """This test's video: `mark(label)` adds a chapter, and `output` is its path."""
    videos = request.config.pluginmanager.get_plugin("recorder-videos")
    return videos.current if videos and videos.current else _NotRecorded()
