"""Gathers how each test went from pytest's reports, for the summary and the review page."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import pytest

# The page lists the tests in this order.
OUTCOMES = ("failed", "error", "flaky", "xpassed", "xfailed", "passed", "skipped")
_MOST_CHARACTERS = 50_000  # of a traceback or of captured output. Its end is what is kept.
_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*m")
_ERROR_LINE = re.compile(r"^E +(.*)", re.MULTILINE)
# xdist's name of the worker, the lines that only point at code, and our own note at the end.
_NOT_THE_FAILURE = re.compile(
    r"\A\[gw\d+\].*\n+|\n[ ^~]*\^[ ^~]*(?=\n)|\n(-+ recording -+\n|recording: )(?s:.*)"
)


def _plain(text: str) -> str:
    text = _COLOUR_CODE.sub("", text)
    return text if len(text) <= _MOST_CHARACTERS else f"…\n{text[-_MOST_CHARACTERS:]}"


def _failure(
    report: pytest.TestReport | pytest.CollectReport, config: pytest.Config
) -> dict[str, Any]:
    """Describes a failure with no more than pytest's own report shows."""
    file, line, _ = report.location or (report.nodeid.partition("::")[0], None, "")
    crash = getattr(report.longrepr, "reprcrash", None)
    place = file if line is None else f"{file}:{line + 1}"
    # Where the error was raised may lie deep in a library, so the test's own line comes first.
    entries = getattr(getattr(report.longrepr, "reprtraceback", None), "reprentries", ())
    lines = [one for entry in entries if (one := getattr(entry, "reprfileloc", None))]
    if own := [one for one in lines if one.path.endswith(file.rpartition("/")[2])] or lines:
        place = f"{own[-1].path}:{own[-1].lineno}"
    shown = config.getoption("showcapture", "all")
    traceback = _NOT_THE_FAILURE.sub("", report.longreprtext)
    # An error at collection has only a traceback, and a crash or a strict xpass only a message.
    message = crash.message if crash else "\n".join(_ERROR_LINE.findall(traceback)) or traceback
    has_traceback = message != traceback and config.getoption("tbstyle") != "no"
    return {
        "when": report.when if report.when in ("collect", "setup", "call", "teardown") else "crash",
        "message": _plain(message),
        "place": place,
        "traceback": _plain(traceback) if has_traceback else "",
        "output": [
            (title, _plain(text))
            for title, text in report.sections
            if shown in ("all", *title.split())
        ],
    }


@dataclass
class Result:
    """How one test went, over all its attempts."""

    node_id: str
    outcome: str = "passed"
    failures: list[dict[str, Any]] = field(default_factory=list)
    reason: str | None = None  # of a skip or an xfail
    video: str | None = None
    notes: list[str] = field(default_factory=list)  # about its video, or why it has none

    def add(self, report: pytest.TestReport, config: pytest.Config) -> None:
        if str(report.outcome) == "rerun":
            self.outcome = "flaky"  # unless its last attempt fails too
        elif report.failed and self.outcome != "failed":
            self.outcome = "error" if report.when in ("setup", "teardown") else "failed"
        elif hasattr(report, "wasxfail"):
            self.outcome, self.reason = "xfailed" if report.skipped else "xpassed", report.wasxfail
        elif report.skipped and isinstance(report.longrepr, tuple):
            self.outcome, self.reason = "skipped", report.longrepr[2].removeprefix("Skipped: ")
        if report.failed or str(report.outcome) == "rerun":
            self.add_failure(report, config)

    def add_failure(
        self, report: pytest.TestReport | pytest.CollectReport, config: pytest.Config
    ) -> None:
        self.failures.append(_failure(report, config))

    def for_the_page(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("outcome", "failures", "reason", "notes")}


def totals(results: list[Result]) -> dict[str, int]:
    counts = Counter(result.outcome for result in results)
    return {outcome: counts[outcome] for outcome in OUTCOMES if counts[outcome]}
