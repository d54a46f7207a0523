"""Results, for people or as JSON."""

from collections.abc import Iterable
from typing import Any

import click

from recorder.channel import to_json
from recorder.results import Check, RecordingStatus, Sources, Status


def wants_json() -> bool:
    return bool(click.get_current_context().meta.get("json"))


def show(result: object, lines: Iterable[str | None]) -> None:
    for line in [to_json(result).decode()] if wants_json() else lines:
        if line is not None:
            print(line, flush=True)


def warn(message: object) -> None:
    click.echo(f"recorder: {message}", err=True)


def progress(status: RecordingStatus) -> str:
    minutes, seconds = divmod(int(status.duration), 60)
    return (
        f"{minutes // 60}:{minutes % 60:02}:{seconds:02}  {status.frames} frames  "
        f"{sum(status.dropped.values())} dropped  {status.bytes / 1e6:.1f} MB"
    )


def status_lines(status: Status) -> Iterable[str]:
    if not status.recordings:
        yield "nothing is being recorded"
    for one in status.recordings:
        yield f"{one.name}  {one.state}  {progress(one)}  {one.output or ''}"
        if one.encoder:
            yield f"  {one.source}, {one.width}x{one.height}, {one.convert}, {one.encoder}"
        yield from (f"  {note}" for note in one.notes)
    for one in status.ended[-5:]:
        why = f"{one.reason}: {one.error}" if one.error else one.reason
        yield f"{one.name}  {one.state} ({why})  {progress(one)}  {one.output or ''}"


def source_lines(sources: Sources) -> Iterable[str]:
    yield f"display {sources.display}  {sources.size}"
    for monitor in sources.monitors:
        primary = "  primary" if monitor.primary else ""
        yield f"monitor {monitor.number}  {monitor.name}  {monitor.region}{primary}"


def check_lines(checks: list[Check]) -> Iterable[str]:
    for check in checks:
        yield f"{check.verdict:5}{check.name:10}{check.detail}"
        if check.remedy:
            yield f"{'':15}{check.remedy}"


def config_lines(report: dict[str, Any]) -> Iterable[str]:
    yield f"# {report['file']}"
    for key, setting in report["settings"].items():
        value = setting["value"]
        line = f"# {key} is not set" if value is None else f"{key} = {to_json(value).decode()}"
        yield f"{line:32}  # {setting['origin']}"
