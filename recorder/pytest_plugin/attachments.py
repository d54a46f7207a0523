"""Puts a test's video and picture into the reports: pytest's own, pytest-html's and Allure's."""

import base64
import os
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pytest


def to_failure(report: pytest.TestReport, text: str) -> None:
    if hasattr(report.longrepr, "addsection"):
        report.longrepr.addsection("recording", text)  # type: ignore[union-attr]
    elif isinstance(report.longrepr, str):
        report.longrepr = f"{report.longrepr}\nrecording: {text}"


def to_html(config: pytest.Config, report: Any, video: Path, picture: Path | None) -> None:
    if not (page := config.getoption("htmlpath", None)):
        return
    from pytest_html import extras

    folder = (config.invocation_params.dir / os.path.expandvars(page)).expanduser().parent
    url = f"./{quote(os.fsencode(os.path.relpath(video, folder)))}"
    found = [extras.png(base64.b64encode(picture.read_bytes()).decode())] if picture else []
    found += [extras.url(url, name="Video")]
    if not config.getoption("self_contained_html", False):  # That would warn of each linked file.
        found.append(extras.video(url, mime_type=f"video/{video.suffix[1:]}"))
    report.extras = [*getattr(report, "extras", ()), *found]


def to_allure(config: pytest.Config, video: Path, picture: Path | None) -> None:
    if not config.getoption("allure_report_dir", None):
        return
    import allure

    for path, kind in (picture, "image"), (video, "video"):
        if path:
            extension = path.suffix[1:]
            allure.attach.file(str(path), kind, f"{kind}/{extension}", extension)
