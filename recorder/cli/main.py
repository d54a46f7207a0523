"""The commands. What only some of them need is imported there, to keep the others quick."""

import io
import os
import signal
import sys
from typing import Any

import click

from recorder import paths, settings, values
from recorder.channel import to_json
from recorder.cli import printing
from recorder.cli.arguments import given, json_flag, name_flag, output_argument, with_options
from recorder.cli.printing import show, warn
from recorder.control.client import Client
from recorder.errors import NoDaemonError, RecorderError, UsageError, explain
from recorder.options import OPTIONS, SCREENSHOT_KEYS, START_KEYS, Options, parsed
from recorder.version import __version__


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="recorder")
@json_flag
def recorder() -> None:
    """Record the screen, in the foreground or through a daemon.

    Exit status: 0 done, 1 failed, 2 wrong usage or settings, 3 no daemon.
    """


def command(function: Any, **settings: Any) -> click.Command:
    made: click.Command = recorder.command(**settings)(json_flag(function))
    return made


def _client(autostart: bool = True) -> Client:
    return click.get_current_context().with_resource(Client(autostart=autostart))


class _TakesCommand(click.Command):
    """Keeps what follows `--` apart, so that its first word is never taken for OUT."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if "--" in args:
            args, ctx.meta["command"] = args[: args.index("--")], args[args.index("--") + 1 :]
        return super().parse_args(ctx, args)

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- COMMAND...]"]


@with_options(OPTIONS)
@recorder.command(cls=_TakesCommand)
@json_flag
@output_argument
def record(output: str | None, **flags: Any) -> int:
    """Record in the foreground, with no daemon.

    It ends at Ctrl-C, at a limit, or with COMMAND. The exit status is COMMAND's, or 125 if only
    the recording failed. --no-OPTION turns off what the config file turns on.
    """
    from recorder.cli.record import Foreground

    return Foreground(
        output, given(flags), click.get_current_context().meta.get("command", [])
    ).run()


@command
@click.option("--detach", is_flag=True, help="Run in the background; return once it answers.")
def daemon(detach: bool) -> None:
    """Run the service."""
    if detach:
        from recorder.control.detach import spawn_daemon

        spawn_daemon(dict(os.environ))
        show(_client().status(), [])
    else:
        from recorder.control.server import open_server

        open_server().run()


@with_options(START_KEYS)
@command
@output_argument
@click.option("--name", metavar="NAME", help="A name for the other commands to pick it by.")
def start(output: str | None, name: str | None, **flags: Any) -> None:
    """Start a recording in the daemon, and the daemon if none runs.

    Prints the file's path once the first frame is in it. --no-OPTION turns off what the config
    file turns on.
    """
    status = _client().start(output, name=name, **given(flags))
    show(status, [status.output])


@command
@name_flag
@click.option("--discard", is_flag=True, help="Delete the file.")
def stop(name: str | None, discard: bool) -> None:
    """Stop a recording, and print its path once the file is closed."""
    status = _client().stop(name, discard=discard)
    show(status, [status.output])


@command
@name_flag
def pause(name: str | None) -> None:
    """Pause a recording. Paused time is not in the file."""
    show(_client().pause(name), [])


@command
@name_flag
def resume(name: str | None) -> None:
    """Go on after a pause."""
    show(_client().resume(name), [])


@with_options(START_KEYS)
@command
@output_argument
@click.option("--name", metavar="NAME", help="The recording's name. Default: toggle.")
def toggle(output: str | None, name: str | None, **flags: Any) -> None:
    """For a hotkey: start or stop a recording of its own."""
    status = _client().toggle(output, name=name, **given(flags))
    show(status, [f"{status.state} {status.output or ''}"])


@command
@name_flag
def status(name: str | None) -> None:
    """Show what is being recorded, and what ended lately."""
    found = _client().status(name)
    show(found, printing.status_lines(found))


@command
def events() -> None:
    """Print the daemon's events, one JSON object a line, until it quits."""
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    for event in _client().events():
        print(to_json(event).decode(), flush=True)


@command
def quit() -> int:
    """Close every recording and end the daemon."""
    closed = _client().quit()
    show(closed, [status.output for status in closed.ended])
    failures = [status for status in closed.ended if status.error]
    for status in failures:
        warn(f"{status.name}: {status.error}")
    return int(bool(failures))


@with_options(SCREENSHOT_KEYS)
@command
@output_argument
def screenshot(output: str | None, **flags: Any) -> None:
    """Save one picture, as PNG or JPEG."""
    from recorder.pipeline.screenshot import screenshot

    options = Options.parse(settings.resolve(given(flags), SCREENSHOT_KEYS))
    if output is not None:
        output = paths.absolute(parsed("output", output, values.text))
    saved = screenshot(output, options)
    show(saved, [saved.output])


@with_options(["display"])
@command
def sources(**flags: Any) -> None:
    """List what can be recorded."""
    from recorder.sources import list_sources

    found = list_sources(Options.parse(settings.resolve(given(flags), ["display"])))
    show(found, printing.source_lines(found))


@with_options(["display"])
@command
def doctor(**flags: Any) -> int:
    """Say what works here, and how to mend the rest."""
    from recorder.pipeline.doctor import examine

    try:
        options = settings.resolve(given(flags), ["display"])
    except UsageError:  # a wrong config file is one of the findings
        options = given(flags)
    checks = examine(Options.parse(options))
    show(checks, printing.check_lines(checks))
    return int(any(check.verdict == "fail" for check in checks))


@command
@click.option("--example", is_flag=True, help="Print a commented config file to start from.")
def config(example: bool) -> None:
    """Show the settings in force, and where each came from."""
    if example:
        text = paths.packaged("config.toml")
        show(text, [text.rstrip()])
    else:
        report = settings.report()
        show(report, printing.config_lines(report))


@command
@click.argument("action", type=click.Choice(["install", "uninstall"]))
def service(action: str) -> None:
    """Install or remove the systemd user unit that starts the daemon at login."""
    from recorder.daemon import systemd

    unit = str(systemd.unit_path())
    if action == "uninstall":
        removed = systemd.uninstall()
        show({"unit": unit, "removed": removed}, [f"removed {unit}" if removed else f"no {unit}"])
        return
    try:
        obstacle: str | None = f"a daemon is running already (process {_client().status().pid})"
    except NoDaemonError:
        obstacle = None
    obstacle = systemd.install(start=obstacle is None) or obstacle
    show({"unit": unit, "started": obstacle is None}, [unit])
    if obstacle:
        warn(f"the service starts at the next login, not now: {obstacle}")


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="surrogateescape")  # a path is printed byte for byte
    error: RecorderError
    try:
        sys.exit(recorder.main(prog_name="recorder", standalone_mode=False) or 0)
    except click.Abort:
        sys.exit(128 + signal.SIGINT)
    except click.ClickException as wrong:
        wrong.show()
        error = UsageError(wrong.format_message())
    except Exception as failure:
        error = explain(failure)
        warn(error)
    ours = sys.argv[: sys.argv.index("--")] if "--" in sys.argv else sys.argv
    if "--json" in ours:
        print(to_json({"error": {"kind": error.kind, "message": str(error)}}).decode())
    sys.exit(error.exit_status)
