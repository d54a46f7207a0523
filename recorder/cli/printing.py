"""Results, for people or as JSON."""

import json
import os
import shlex
import time
from collections.abc import Iterable
from typing import Any

import click

from recorder import results
from recorder.config.paths import STANDARD_OUTPUT
from recorder.errors import UsageError
from recorder.media.geometry import Rect
from recorder.results import RecordingStatus, State
from recorder.system.channel import to_json

_MOST_GAPS = 10
HAS_BEGUN = "the recording has begun"


def wants_json() -> bool:
    return bool(click.get_current_context().meta.get("json"))


def keep_stdout_for(output: str | None) -> None:
    """Stops all other printing to standard output if the video or the picture goes there."""
    if output == STANDARD_OUTPUT:
        if wants_json():
            raise UsageError("--json and OUT `-` both need standard output: give only one")
        click.get_current_context().meta["stdout_is_taken"] = True


def stdout_is_taken() -> bool:
    return bool(click.get_current_context().meta.get("stdout_is_taken"))


def show(result: object, lines: Iterable[str | None]) -> None:
    if stdout_is_taken():
        return
    for line in [to_json(result).decode()] if wants_json() else lines:
        if line is not None:
            print(line, flush=True)


def warn(message: object) -> None:
    click.echo(f"recorder: {message}", err=True)


def show_warnings(
    result: results.Clip
    | results.Found
    | results.Mark
    | results.Saved
    | RecordingStatus
    | results.Screenshot,
) -> None:
    for warning in result.notes:
        warn(warning)


def tell_window(status: RecordingStatus) -> None:
    """Says which window is recorded, since a title may match another one than the user meant."""
    if window := (status.source or "").partition(" window ")[2]:
        warn(f"recording window {window}")


def progress(status: RecordingStatus) -> str:
    minutes, seconds = divmod(int(status.duration), 60)
    return (
        f"{minutes // 60}:{minutes % 60:02}:{seconds:02}  {status.frames} frames  "
        f"{sum(status.dropped.values())} dropped  {status.bytes / 1e6:.1f} MB"
    )


def _one_line(text: str) -> str:
    return "".join(one if one.isprintable() else " " for one in text)


def live_line(status: RecordingStatus, width: int) -> str:
    """Fits the progress into `width`, so it can be redrawn. The least useful parts give way."""
    time, *_ = progress(status).split()
    dropped = sum(status.dropped.values())
    parts = [
        f"{'⏸' if status.state == State.PAUSED else '●'} {time}",
        *(f"{audio.name} {audio.level:.0f} dB" for audio in status.audio),
        f"{status.bytes / 1e6:.1f} MB" + (f", {dropped} dropped" if dropped else ""),
    ]
    ending = "Ctrl-C stops"
    room = max(8, width - len("  ".join([*parts, ending])) - 4)
    file = os.path.basename(status.output or "")
    if len(file) > (most := max(room // 2, room - len(status.source or ""))):
        file = f"…{file[1 - most :]}"
    source = (status.source or "")[: room - len(file)]
    return _one_line("  ".join(filter(None, [parts[0], file, source, *parts[1:], ending])))[:width]


def status_lines(status: results.Status) -> Iterable[str]:
    if not status.recordings:
        yield "nothing is being recorded"
    for one in status.recordings:
        yield f"{one.name}  {one.state}  {progress(one)}  {one.output or ''}"
        if one.encoder:
            size = f"{one.width}x{one.height}"
            yield f"  {one.source}, {size}, {one.capture}, {one.convert}, {one.encoder}"
        if one.waiting_for or one.error:
            yield f"  waiting for {one.waiting_for}" if one.waiting_for else f"  {one.error}"
        if one.input:
            yield f"  input: {one.input}"
        if one.last_change:
            yield f"  last change {_clock(one.last_change)}"
        if one.oldest_footage:
            yield f"  footage since {_clock(one.oldest_footage)}"
        if one.replay is not None:
            yield f"  replay holds {one.replay:.0f} s"
        if stream := one.stream:
            yield f"  stream {stream.address}: {stream.state} {stream.problem or ''}".rstrip()
        for audio in one.audio:
            yield f"  audio {audio.name}: {audio.device or 'no device'}, {audio.level:.0f} dB"
        yield from (f"  {warning}" for warning in one.notes)
    if status.ended:
        yield "ended:"
    for one in status.ended:
        if one.replay is None and one not in status.ended[-5:]:
            continue
        why = f"{one.reason}: {one.error}" if one.error else one.reason
        yield f"{one.name}  {one.state} ({why})  {progress(one)}  {one.output or ''}"
        if one.replay is not None:
            yield f"  replay holds {one.replay:.0f} s, which can be saved until `stop`"


def _clock(wall: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S%z", time.localtime(wall))


def gap_lines(clip: results.Clip) -> Iterable[str]:
    for gap in clip.gaps[:_MOST_GAPS]:
        what = "gap: there is no footage" if gap.end > gap.start else "the clock went back"
        seconds = abs(gap.end - gap.start)
        length = f"{seconds:.1f} s" if seconds < 3600 else f"{seconds / 3600:.1f} hours"
        yield f"{what} from {_clock(gap.start)} to {_clock(gap.end)} ({length})"
    if more := len(clip.gaps[_MOST_GAPS:]):
        yield f"and {more} more gaps, which --json lists"


def covered_line(covered: results.Covered) -> str:
    times = f" from {covered.time:.3f} to {covered.time + covered.duration:.3f} s"
    place = f"{Rect(*covered.box)} in the source"
    return f"covered secret {covered.redact}{times if covered.duration else ''} ({place})"


def match_line(match: results.Match) -> str:
    when = f"{_clock(match.wall)}  " if match.wall else ""
    place = f"{match.video} at {match.time:.3f} s for {match.duration:.1f} s"
    return _one_line(f"{when}{place}  {Rect(*match.box)}  {match.text}")


def health_line(health: results.Health) -> str:
    detail = " ".join(health.detail.split())
    return f"{'OK' if health.ok else 'FAIL'} {health.name}: {detail}"


def source_lines(sources: results.Sources) -> Iterable[str]:
    """Lists the sources. Names are quoted for a shell, so they can be pasted after an option."""

    def quoted(name: str) -> str:
        visible = "".join(one for one in name if one.isprintable() or one.isspace())
        return shlex.quote(_one_line(visible))

    yield f"display {quoted(sources.display)}  {sources.size or ''}"
    for monitor in sources.monitors:
        primary = "  primary" if monitor.primary else ""
        yield f"monitor {monitor.number}  {quoted(monitor.name)}  {monitor.region}{primary}"
    for window in sources.windows:
        yield "  ".join(filter(None, (f"window {window.id}", window.size, quoted(window.title))))
    for device in sources.audio:
        roles = "".join(f"  ({role})" for role in device.default_for)
        names = dict.fromkeys((device.name, device.description))
        yield f"audio {'  '.join(map(quoted, names))}{roles}"


def action_line(action: dict[str, Any]) -> str:
    held = () if action["type"] == "shortcut" else action["modifiers"]  # Its text names them.
    words = [f"{action['time']:9.3f} ", "+".join([*held, action["type"]])]
    words += [f"×{action['clicks']}"] if (action["clicks"] or 0) > 1 else []
    words += [action["button"]] if action["button"] else []
    words += [json.dumps(action["text"], ensure_ascii=False)] if action["text"] else []
    for field, label in (("scroll", "by"), ("position", "at"), ("end_position", "to")):
        words += ["{} {},{}".format(label, *action[field])] if action[field] else []
    return " ".join(words)


def check_lines(checks: list[results.Check]) -> Iterable[str]:
    for check in checks:
        yield f"{check.verdict:5}{check.name:10}{check.detail}"
        if check.remedy:
            yield f"{'':15}{check.remedy}"


def _toml(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def config_lines(report: dict[str, Any]) -> Iterable[str]:
    for title, table in ((f"# {report['file']}", "settings"), ("\n[daemon]", "daemon")):
        yield title
        for key, setting in report[table].items():
            value = setting["value"]
            line = f"# {key} is not set" if value is None else f"{key} = {_toml(value)}"
            yield f"{line:32}  # {setting['origin']}"
    for name, table in report["recordings"].items():
        yield f"\n[recordings.{_toml(name)}]"
        yield from (f"{key} = {_toml(value)}" for key, value in table.items())


def bench_lines(report: dict[str, Any]) -> Iterable[str]:
    """Formats the report as Markdown that also reads well in a terminal."""
    yield from ("```", report["versions"], report["system"], report["renderer"], "")
    yield f"{'convert':45}{'CPU ms':>11}{'latency ms':>12}{'MB more':>9}"
    for row in report["paths"]:
        yield (
            "{size:11}{change:6}{path:28}{cpu_ms:11.3f}{latency_ms:12.3f}{memory_mb:9.0f}"
        ).format(**row)
    yield f"\n{'readback':45}{'blocked ms':>11}{'p99':>9}{'GPU ms':>9}{'frames/s':>10}{'bytes':>10}"
    for row in report["rows"]:
        yield (
            "{size:11}{format:6}{what:28}{blocked_ms:11.3f}{blocked_p99_ms:9.3f}{gpu_ms:9.3f}"
            "{fps:10.1f}{bytes:10}"
        ).format(**row)
    yield "```"
