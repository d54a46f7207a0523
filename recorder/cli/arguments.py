"""Flags, made from the table of options."""

from collections.abc import Callable, Iterable
from typing import Any

import click
from click.core import ParameterSource

from recorder.options import OPTIONS

Decorator = Callable[[Any], Any]


def with_options(keys: Iterable[str]) -> Decorator:
    """Adds a flag for each key, and a --no- form that turns off what the config turns on."""

    def decorate(command: click.Command) -> click.Command:
        for key in keys:
            option, flag = OPTIONS[key], key.replace("_", "-")
            if option.metavar is None:
                command.params.append(click.Option([f"--{flag}/--no-{flag}"], help=option.help))
                continue
            help = option.help + (f" Default: {option.default}." if option.default else "")
            command.params += [
                click.Option(
                    [f"--{flag}"], metavar=option.metavar, multiple=option.repeats, help=help
                ),
                click.Option([f"--no-{flag}"], is_flag=True, hidden=True),
            ]
        return command

    return decorate


def given(flags: dict[str, Any]) -> dict[str, Any]:
    """The options that were typed, of all that `with_options` added."""
    source_of = click.get_current_context().get_parameter_source
    typed = {k: v for k, v in flags.items() if source_of(k) is ParameterSource.COMMANDLINE}
    turned_off = {key.removeprefix("no_"): False for key in typed if key not in OPTIONS}
    return turned_off | {key: value for key, value in typed.items() if key in OPTIONS}


def _remember_json(context: click.Context, _: object, wanted: bool) -> None:
    context.meta["json"] = wanted or context.meta.get("json", False)


json_flag = click.option(
    "--json",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_remember_json,
    help="Print one JSON value.",
)
name_flag = click.option("--name", metavar="NAME", help="Which recording.")
output_argument = click.argument(
    "output", metavar="[OUT]", required=False, type=click.Path(readable=False)
)
