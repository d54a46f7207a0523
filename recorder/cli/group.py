"""The `recorder` command, and the flags that its verbs share."""

import os
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from recorder.cli.help import Flag, Purpose, VerbGroup
from recorder.config import layers
from recorder.config.option import Group, Option
from recorder.config.options import CLIP_FLAGS, OPTIONS
from recorder.version import __version__

if TYPE_CHECKING:
    from recorder.rpc.client import Client

Decorator = Callable[[Any], Any]


def _completer(metavar: str) -> Callable[[object, object, str], list[str]]:
    words = [word for word in metavar.split("|") if word.islower() and word.isalnum()]
    return lambda _, __, typed: [word for word in words if word.startswith(typed)]


def with_options(options: Mapping[str, Option], are_stored: bool = True) -> Decorator:
    """Adds a flag for each option. If they `are_stored`, a --no- form turns off the config's."""

    def decorate(command: click.Command) -> click.Command:
        for key, option in options.items():
            flag = CLIP_FLAGS.get(key, key.replace("_", "-"))
            if key in ("verbose", "notify"):  # Every command has these flags already.
                continue
            if option.metavar is None:
                names = [f"--{flag}/--no-{flag}"]
                command.params.append(Flag(names, group=option.group, help=option.help))
                continue
            command.params.append(
                Flag(
                    [f"--{flag}", key],
                    group=option.group,
                    metavar=option.metavar,
                    multiple=option.repeats,
                    help=option.help + (f" Default: {option.default}." if option.default else ""),
                    shell_complete=_completer(option.metavar),
                )
            )
            if are_stored:
                negation = click.Option([f"--no-{flag}", f"no_{key}"], is_flag=True, hidden=True)
                command.params.append(negation)
        return command

    return decorate


def given(flags: dict[str, Any]) -> dict[str, Any]:
    """Returns the options that the user typed, out of all that `with_options` added."""
    context = click.get_current_context()
    source_of = context.get_parameter_source
    typed = {k: v for k, v in flags.items() if source_of(k) is ParameterSource.COMMANDLINE}
    if "verbose" in context.meta:
        typed["verbose"] = context.meta["verbose"]
    turned_off = {key.removeprefix("no_"): False for key in typed if key.startswith("no_")}
    return turned_off | {key: value for key, value in typed.items() if not key.startswith("no_")}


def _anywhere(flag: str, **settings: Any) -> Decorator:
    """Makes a flag that may stand before or after the verb. Its value goes into `context.meta`."""

    def remember(context: click.Context, parameter: click.Parameter, value: object) -> None:
        if context.get_parameter_source(str(parameter.name)) is ParameterSource.COMMANDLINE:
            context.meta[str(parameter.name)] = value

    return click.option(flag, is_eager=True, expose_value=False, callback=remember, **settings)


def connect_flags(function: Any) -> Any:
    tcp = partial(_anywhere, cls=Flag, group=Group.TCP)
    for flag in (
        tcp(
            "--key-file",
            metavar="FILE",
            help="This client's secret key. Default: the one that `recorder keygen` makes.",
        ),
        tcp("--server-key", metavar="KEY", help="The public key of the daemon at --connect."),
        tcp("--connect", metavar="tcp://HOST:PORT", help="Talk to the daemon at this address."),
    ):
        function = flag(function)
    return function


def common_flags(function: Any) -> Any:
    verbose = _anywhere("--verbose/--no-verbose", default=None, help=OPTIONS["verbose"].help)
    notify = _anywhere("--notify/--no-notify", default=None, help=OPTIONS["notify"].help)
    json = _anywhere("--json", is_flag=True, help="Print the result as JSON.")
    return json(notify(verbose(function)))


name_flag = click.option("--name", metavar="NAME", help="Which recording, if several are running.")
download_flag = click.option(
    "--download",
    cls=Flag,
    group=Group.TCP,
    is_flag=True,
    help="With --connect, write OUT on this machine.",
)
output_argument = click.argument(
    "output", metavar="[OUT]", required=False, type=click.Path(readable=False)
)


@click.group(
    cls=VerbGroup,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="recorder")
@common_flags
@connect_flags
@click.pass_context
def recorder(context: click.Context) -> None:
    """Record the screen, in the foreground or through a daemon.

    \b
      recorder record a.mp4 --select        until Ctrl-C
      recorder start b.mp4; recorder stop   in the background
      recorder start --replay 5m            and then: recorder save --last 30s
      recorder clip b.mp4 short.mp4 --skip-idle 0.5s --fit 10M

    Exit status: 0 done, 1 failed, 2 wrong usage or settings, 3 no daemon.
    """
    context.ensure_object(dict)["context"] = context  # `main` needs it after a failure.


def command(purpose: Purpose, **settings: Any) -> Decorator:
    """Makes a function into a verb of `recorder`."""
    return lambda function: recorder.command(purpose=purpose, **settings)(common_flags(function))


def client_command(purpose: Purpose, **settings: Any) -> Decorator:
    """Makes a function into a verb that can also ask a daemon over TCP."""
    return lambda function: command(purpose, **settings)(connect_flags(function))


def wants_verbose() -> bool:
    """Reads --verbose, or else its variable. Commands that read the config file heed that too."""
    variable = layers.variable_of("verbose")
    typed = click.get_current_context().meta.get("verbose", os.environ.get(variable) or False)
    return bool(OPTIONS["verbose"].read("verbose", typed, f"{variable}: "))


def begin_work(verbose: bool, ffmpeg: bool = False) -> None:
    """Sets up a command that handles pixels itself, and runs no command of the user's."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Each of numpy's would spin at its start.
    begin_log(verbose, ffmpeg)


def begin_log(verbose: bool, ffmpeg: bool = False) -> None:
    """Sets up the log. A command that only asks the daemon skips this, and so starts faster."""
    import logging

    from recorder.system import logs

    logs.log_to_stderr(logging.DEBUG if verbose or wants_verbose() else logging.WARNING)
    logs.log_uncaught_exceptions()
    if ffmpeg:
        from recorder.system.ffmpeg_log import log_ffmpeg

        log_ffmpeg()


def is_remote() -> bool:
    connect = click.get_current_context().meta.get("connect")
    return connect is not None or bool(os.environ.get(layers.variable_of("connect")))


def client(**settings: Any) -> "Client":
    from recorder.rpc.client import Client  # A command that needs no daemon is spared ZeroMQ.

    context = click.get_current_context()
    where: Any = {key: context.meta.get(key) for key in ("connect", "server_key", "key_file")}
    return context.with_resource(Client(**where, **settings, verbose=wants_verbose()))
