"""The output of `recorder check` for Nagios and for Prometheus."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from recorder.results import Health

_OK, _CRITICAL, UNKNOWN = 0, 2, 3  # Nagios's exit statuses


class _Metric(NamedTuple):
    field: str  # of Health
    name: str  # for Prometheus, after "recorder_"
    unit: str  # for Nagios
    help: str


_METRICS = (
    _Metric("restarts", "restarts_total", "c", "How often it was started again after a fault."),
    _Metric("dropped", "dropped_changes_total", "c", "Changes that were lost since its start."),
    _Metric(
        "last_change_age", "last_change_age_seconds", "s", "How long the screen has been still."
    ),
    _Metric("oldest_footage_age", "oldest_footage_age_seconds", "s", "The oldest segment's age."),
    _Metric("disk_used", "disk_used_bytes", "B", "What its files take on the disk."),
)


class Report(NamedTuple):
    """What to print, and the exit status."""

    lines: list[str]
    exit_status: int


def nagios_line(state: str, text: str) -> str:
    # Nagios takes all after a bar for figures.
    return f"RECORDER {state} - {' '.join(text.replace('|', '/').split())}"


def for_nagios(found: list[Health], obstacle: str | None) -> Report:
    """`obstacle` says why no daemon has answered, if none has."""
    failing = [one for one in found if not one.ok]
    if obstacle or not found:
        return Report([nagios_line("CRITICAL", obstacle or "nothing is being recorded")], _CRITICAL)
    text = "; ".join(f"{one.name}: {one.detail}" for one in failing or found)
    figures = [
        "'{}_{}'={}{}".format(re.sub(r"['=|]", "_", one.name), metric.field, value, metric.unit)
        for one in found
        for metric in _METRICS
        if (value := getattr(one, metric.field)) is not None
    ]
    line = nagios_line("CRITICAL" if failing else "OK", text)
    return Report(
        [" | ".join(filter(None, [line, " ".join(figures)]))], _CRITICAL if failing else _OK
    )


def _family(name: str, help: str, samples: dict[str | None, object]) -> Iterator[str]:
    yield f"# HELP recorder_{name} {help}"
    yield f"# TYPE recorder_{name} {'counter' if name.endswith('_total') else 'gauge'}"
    for recording, value in samples.items():
        escaped = re.sub(r'(["\\])', r"\\\1", recording or "")
        labels = f'{{name="{escaped}"}}' if recording else ""
        yield from [f"recorder_{name}{labels} {value}"] if value is not None else []


def for_prometheus(found: list[Health], obstacle: str | None) -> Report:
    """The exit status is always 0, since the figures themselves say what is wrong."""
    is_well = bool(found) and all(one.ok for one in found)
    lines = [
        *_family("up", "Whether the daemon answers.", {None: int(not obstacle)}),
        *_family("ok", "Whether there is a recording, and all are well.", {None: int(is_well)}),
        *_family("healthy", "Whether this one is well.", {one.name: int(one.ok) for one in found}),
    ]
    for field, name, _, help in _METRICS:
        lines += _family(name, help, {one.name: getattr(one, field) for one in found})
    return Report(lines, 0)


REPORTS: dict[str, Callable[[list[Health], str | None], Report]] = {
    "nagios": for_nagios,
    "prometheus": for_prometheus,
}
