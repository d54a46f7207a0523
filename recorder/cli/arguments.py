"""Flags, made from the table of options."""

from collections.abc import Callable, Iterable
from typing import Any

import click
from click.core import ParameterSource

from recorder.config.options import DAEMON_OPTIONS, OPTIONS

Decorator = Callable[[Any], Any]
_ALL = OPTIONS | DAEMON_OPTIONS


def _completer(metavar: str) -> Callable[[object, object, str], list[str]]:
    words = [word for word in metavar.split("|") if word.islower() and word.isalnum()]
    return lambda _, __, typed: [word for word in words if word.startswith(typed)]


def with_options(keys: Iterable[str]) -> Decorator:
    """Adds a flag for each key, and a --no- form that turns off what the config turns on."""

    def decorate(command: click.Command) -> click.Command:
        for key in keys:
            option, flag = _ALL[key], key.replace("_", "-")
            if option.topic == "any":  # Every command has that flag already.
                continue
            if option.metavar is None:
                command.params.append(click.Option([f"--{flag}/--no-{flag}"], help=option.help))
                continue
            help = option.help + (f" Default: {option.default}." if option.default else "")
            command.params += [
                click.Option(
                    [f"--{flag}"],
                    metavar=option.metavar,
                    multiple=option.repeats,
                    help=help,
                    shell_complete=_completer(option.metavar),
                ),
                click.Option([f"--no-{flag}"], is_flag=True, hidden=True),
            ]
        return command

    return decorate


def given(flags: dict[str, Any]) -> dict[str, Any]:
    """The options that were typed, of all that `with_options` added."""
    context = click.get_current_context()
    source_of = context.get_parameter_source
    typed = {k: v for k, v in flags.items() if source_of(k) is ParameterSource.COMMANDLINE}
    if "verbose" in context.meta:
        typed["verbose"] = context.meta["verbose"]
    turned_off = {key.removeprefix("no_"): False for key in typed if key not in _ALL}
    return turned_off | {key: value for key, value in typed.items() if key in _ALL}


def _anywhere(flag: str, **settings: Any) -> Decorator:
    """A flag that may stand before or after the verb. Its value is in the context's `meta`."""

    def remember(context: click.Context, parameter: click.Parameter, value: object) -> None:
        if context.get_parameter_source(str(parameter.name)) is ParameterSource.COMMANDLINE:
            context.meta[str(parameter.name)] = value

    return click.option(flag, is_eager=True, expose_value=False, callback=remember, **settings)


def connect_flags(function: Any) -> Any:
    for flag in (
        _anywhere("--key-file", metavar="FILE", help="Our secret key. Default: keygen's."),
        _anywhere("--server-key", metavar="KEY", help="That daemon's public key."),
        _anywhere("--connect", metavar="tcp://HOST:PORT", help="Ask a daemon over TCP."),
    ):
        function = flag(function)
    return function


def common_flags(function: Any) -> Any:
    verbose = _anywhere("--verbose/--no-verbose", default=None, help=OPTIONS["verbose"].help)
    return _anywhere("--json", is_flag=True, help="Print one JSON value.")(verbose(function))


name_flag = click.option("--name", metavar="NAME", help="Which recording.")
output_argument = click.argument(
    "output", metavar="[OUT]", required=False, type=click.Path(readable=False)
)
