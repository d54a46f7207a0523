"""Runs one command, and turns its failure into a message and an exit status."""

import io
import itertools
import os
import signal
import sys

import click

from recorder.cli import footage, hotkey, monitoring, tools, verbs  # noqa: F401
from recorder.cli.group import recorder
from recorder.cli.printing import warn
from recorder.errors import CancelledError, RecorderError, UsageError, explain
from recorder.system.channel import to_json
from recorder.system.signals import leave_process_1


def main() -> None:
    if os.getpid() == 1:
        leave_process_1()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="surrogateescape")  # A path is printed byte for byte.
    error: RecorderError
    reached: dict[str, click.Context] = {}
    try:
        sys.exit(recorder.main(prog_name="recorder", standalone_mode=False, obj=reached) or 0)
    except click.Abort:
        sys.exit(128 + signal.SIGINT)
    except click.ClickException as wrong:
        wrong.show()
        error = UsageError(wrong.format_message())
    except Exception as failure:
        error = explain(failure)
        warn(error)
    if (context := reached.get("context")) and not isinstance(error, CancelledError):
        hotkey.tell(f"recorder {context.invoked_subcommand} failed", str(error), context=context)
    ours = sys.argv[: sys.argv.index("--")] if "--" in sys.argv else sys.argv
    if "--json" in ours:
        print(to_json({"error": {"kind": error.kind, "message": str(error)}}).decode())
    flags = {*ours, *map("=".join, itertools.pairwise(ours))}
    if "--format=prometheus" in flags:  # An empty file would never raise an alert.
        print("\n".join(monitoring.for_prometheus([], str(error)).lines))
    if "--format=nagios" in flags:
        print(monitoring.nagios_line("UNKNOWN", str(error)))
        sys.exit(monitoring.UNKNOWN)
    sys.exit(error.exit_status)
