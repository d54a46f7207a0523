"""The commands that make and steer recordings."""

import contextlib
import re
import signal
import sys
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from recorder.cli import hotkey, printing
from recorder.cli.group import (
    client,
    client_command,
    command,
    download_flag,
    given,
    is_remote,
    name_flag,
    output_argument,
    with_options,
)
from recorder.cli.help import Purpose, VerbCommand
from recorder.cli.monitoring import REPORTS
from recorder.cli.printing import show, show_warnings, warn
from recorder.config import layers, parsers
from recorder.config.option import parsed
from recorder.config.options import OPTIONS, SAVE_OPTIONS, START_OPTIONS
from recorder.errors import DeadlineError, NoDaemonError, RecorderError, UsageError
from recorder.results import Health, Reason, RecordingStatus, State
from recorder.system.channel import to_json

if TYPE_CHECKING:
    from recorder.rpc.client import Client

_ASK_WHY_SECONDS = 0.7

# A client gives up after twice this, which must come before Nagios's usual limit of 10 s.
_MONITORING_TIMEOUT = 4.0


class _TakesCommand(VerbCommand):
    """Keeps what follows `--` apart, so that its first word is never taken for OUT."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if args[-1:] == ["--"]:
            raise click.UsageError("there is no COMMAND after --")
        if "--" in args:
            args, ctx.meta["command"] = args[: args.index("--")], args[args.index("--") + 1 :]
        return super().parse_args(ctx, args)

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- COMMAND...]"]


@with_options(OPTIONS)
@command(Purpose.RECORD, for_hotkeys=True, cls=_TakesCommand)
@output_argument
def record(output: str | None, **flags: Any) -> int:
    """Record in the foreground, with no daemon.

    \b
      recorder record a.mp4 --select --audio mic
      recorder record a.mp4 --window active --delay 3s --size 720p
      recorder record test.mp4 --virtual 1280x720 -- pytest

    It ends at Ctrl-C, at a limit, or with COMMAND. The exit status is COMMAND's, or 125 if only
    the recording failed. --no-OPTION turns off what the config file turns on.
    """
    from recorder.cli.record import RecordCommand

    program = click.get_current_context().meta.get("command", [])
    return RecordCommand(output, given(flags), program).run()


@contextlib.contextmanager
def _telling_what_it_waits_for(daemon: "Client", name: str | None) -> Iterator[None]:
    def watch() -> None:
        told: set[str | None] = set()
        while not done.wait(_ASK_WHY_SECONDS):
            with contextlib.suppress(RecorderError):
                for awaited in {one.waiting_for for one in daemon.status(name).recordings} - told:
                    told.add(awaited)
                    if awaited:
                        warn(f"waiting for {awaited}; `recorder stop` cancels")

    done, watcher = threading.Event(), threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()


def _start_options(flags: dict[str, Any]) -> dict[str, Any]:
    """Adds our `notify` to the options, as the daemon reports a recording that ends by itself."""
    notify = None if is_remote() else hotkey.notify_setting(click.get_current_context())
    return given(flags) | ({} if notify is None else {"notify": notify})


def _tell_warnings(status: RecordingStatus) -> None:
    show_warnings(status)
    if status.notes and status.state == State.RECORDING:
        hotkey.tell("Recording, with a warning", "\n".join(status.notes))


@with_options(START_OPTIONS)
@client_command(Purpose.RECORD, for_hotkeys=True)
@output_argument
@click.option(
    "--name", metavar="NAME", help="Name the recording, so that other commands can pick it."
)
def start(output: str | None, name: str | None, **flags: Any) -> None:
    """Start a recording in the daemon, and the daemon if none runs.

    \b
      recorder start a.mp4 --audio system
      recorder start --replay 5m
      recorder start kiosk --segment 10m --keep-for 7d

    Prints the file's path once the first frame is in it. --no-OPTION turns off what the config
    file turns on.
    """
    with _telling_what_it_waits_for(daemon := client(), name):
        status = daemon.start(output, name=name, **_start_options(flags))
    _tell_warnings(status)
    printing.tell_window(status)
    if flags["delay"]:
        warn(printing.HAS_BEGUN)
    if status.replay is not None and not status.output:
        warn(f"{status.name} keeps a replay; nothing is written until `recorder save`")
    show(status, [status.output])


@client_command(Purpose.RECORD, for_hotkeys=True)
@name_flag
@click.option("--discard", is_flag=True, help="Delete the recording instead of keeping it.")
def stop(name: str | None, discard: bool) -> None:
    """Stop a recording, and print its path once the file is closed."""
    status = client().stop(name, discard=discard)
    show_warnings(status)
    if status.reason and status.reason != Reason.STOP:
        warn(f"{status.name} had ended by itself: {status.reason.in_words}")
    show(status, [status.output])
    hotkey.tell_saved(status.output)


@client_command(Purpose.RECORD, for_hotkeys=True)
@name_flag
@click.option(
    "--toggle", is_flag=True, help="Resume instead if it is paused, so that one hotkey does both."
)
def pause(name: str | None, toggle: bool) -> None:
    """Pause a recording. Paused time is not in the file."""
    show(client().pause(name, toggle=toggle), [])


@client_command(Purpose.RECORD, for_hotkeys=True)
@name_flag
def resume(name: str | None) -> None:
    """Go on after a pause."""
    show(client().resume(name), [])


@with_options(START_OPTIONS)
@client_command(Purpose.RECORD, for_hotkeys=True)
@output_argument
@click.option("--name", metavar="NAME", help="The recording's name. Default: toggle.")
def toggle(output: str | None, name: str | None, **flags: Any) -> None:
    """Start a recording, or stop the one that toggle started.

    \b
      recorder toggle --select --audio mic --fit 10M --copy

    If its output is piped, it prints nothing at the start, and the file's path at the stop.
    """
    with _telling_what_it_waits_for(daemon := client(), name):
        status = daemon.toggle(output, name=name, **_start_options(flags))
    _tell_warnings(status)
    if status.state != State.STOPPED:
        printing.tell_window(status)
    line = f"{status.state} {status.output or ''}"
    if sys.stdout.isatty():
        show(status, [line])
    elif status.state == State.STOPPED:
        show(status, [status.output])
    else:  # A pipe gets the path only once the file is complete.
        show(status, [])
        warn(line)
    if status.state == State.STOPPED:
        hotkey.tell_saved(status.output)


@client_command(Purpose.RECORD, for_hotkeys=True)
@click.argument("label", required=False)
@name_flag
@click.option("--data", metavar="JSON", help="Store this value in the index, beside the label.")
def mark(label: str | None, name: str | None, data: str | None) -> None:
    """Add a chapter at this moment."""
    value = None if data is None else parsed("data", data, parsers.json_text)
    made = client().mark(label, name=name, data=value)
    show_warnings(made)
    show(made, [])


@with_options(SAVE_OPTIONS)
@client_command(Purpose.RECORD, for_hotkeys=True)
@output_argument
@name_flag
@click.option(
    "--last", metavar="DURATION", help="Save only the last DURATION. Default: the whole buffer."
)
@click.option("--overwrite", is_flag=True, help=OPTIONS["overwrite"].help)
@download_flag
def save(
    output: str | None,
    name: str | None,
    last: str | None,
    overwrite: bool,
    download: bool,
    **flags: Any,
) -> None:
    """Write the replay buffer to a file, and print its path."""
    if output and re.fullmatch(r"\d+(s|m|min|h)", output):
        raise UsageError(
            f"{output} looks like a duration. To save that much, use --last {output}. To name a "
            f"file so, write ./{output}"
        )
    options = {key: value for key, value in given(flags).items() if key in SAVE_OPTIONS}
    saved = client().save(
        output, last=last, name=name, overwrite=overwrite, download=download, **options
    )
    show_warnings(saved)
    show(saved, [saved.output])
    hotkey.tell_saved(saved.output)


def _follow(name: str | None) -> None:
    from recorder.cli.follow import for_waybar, plain_line, snapshots
    from recorder.system.wakeup import has_no_reader

    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    before = None
    for recordings in snapshots(client(autostart=False), name):
        if printing.wants_json():
            line = to_json(for_waybar(recordings)).decode()
        else:
            line = plain_line(recordings)
        if line != before:
            print(before := line, flush=True)
        if has_no_reader(sys.stdout.fileno()):
            return


@client_command(Purpose.RECORD)
@name_flag
@click.option(
    "--follow",
    is_flag=True,
    help="Keep running, and print a line at each change. With --json, the lines suit Waybar.",
)
def status(name: str | None, follow: bool) -> int:
    """Show what is being recorded, and what ended lately.

    With --name, the exit status is 1 if that recording has failed or is unknown.
    """
    if follow:
        _follow(name)
        return 0
    found = client().status(name)
    known = found.recordings or found.ended[-1:]
    if name and not known:
        warn(f"there is no recording named {name!r}")
    show(found, printing.status_lines(found) if known or not name else [])
    return int(bool(name and (not known or known[0].error)))


@client_command(Purpose.MORE)
@name_flag
@click.option("--max-still", metavar="DURATION", help="Fail if the picture is still for longer.")
@click.option(
    "--format",
    type=click.Choice(list(REPORTS)),
    help="Print the result in this monitoring system's format.",
)
def check(name: str | None, max_still: str | None, format: str | None) -> int:
    """Say whether each recording is healthy, for a monitoring system.

    The exit status is 0 if all is well, 1 if not or if there is no such recording, and 3 if no
    daemon answers. With --format, the statuses are those that the system expects.
    """
    if format:
        return _check_for(format, name, max_still)
    found = client().check(name, max_still=max_still)
    absent = f"{name}: there is no such recording" if name else "nothing is being recorded"
    show(found, [printing.health_line(one) for one in found] or [f"FAIL {absent}"])
    return int(not found or not all(one.ok for one in found))


def _check_for(format: str, name: str | None, max_still: str | None) -> int:
    if printing.wants_json():
        raise UsageError("give either --json or --format, not both")
    layers.seconds("max_still", max_still)  # A typo must show even while the daemon is down.
    name = name and parsed("name", name, parsers.recording_name)
    found, obstacle = [], None
    try:
        found = client(timeout=_MONITORING_TIMEOUT).check(name, max_still=max_still)
    except NoDaemonError as error:
        obstacle = str(error)
    except DeadlineError:
        obstacle = "the daemon does not answer"
    if name and not found:
        found = [Health(name, False, "there is no such recording")]
    lines, exit_status = REPORTS[format](found, obstacle)
    show(None, lines)
    return exit_status


@client_command(Purpose.MORE)
def events() -> None:
    """Follow the daemon's events, one JSON object a line."""
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    for event in client().events():
        print(to_json(event).decode(), flush=True)


@client_command(Purpose.MORE)
def quit() -> int:
    """Close every recording and end the daemon."""
    closed = client().quit()
    show(closed, [status.output for status in closed.ended])
    failures = [status for status in closed.ended if status.error]
    for status in failures:
        warn(f"{status.name}: {status.error}")
    return int(bool(failures))
