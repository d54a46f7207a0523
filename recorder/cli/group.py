"""The `recorder` command that the verbs are added to."""

from typing import Any

import click

from recorder.cli.arguments import connect_flags, json_flag
from recorder.rpc.client import Client
from recorder.version import __version__


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="recorder")
@json_flag
@connect_flags
def recorder() -> None:
    """Record the screen, in the foreground or through a daemon.

    Exit status: 0 done, 1 failed, 2 wrong usage or settings, 3 no daemon.
    """


def command(function: Any, **settings: Any) -> click.Command:
    made: click.Command = recorder.command(**settings)(json_flag(function))
    return made


def client_command(function: Any) -> click.Command:
    return command(connect_flags(function))


def client() -> Client:
    context = click.get_current_context()
    where = {key: context.meta.get(key) for key in ("connect", "server_key", "key_file")}
    return context.with_resource(Client(**where))  # type: ignore[arg-type]
