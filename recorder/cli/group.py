"""The `recorder` command that the verbs are added to."""

import os
from typing import Any

import click

from recorder.cli.arguments import common_flags, connect_flags
from recorder.config import layers
from recorder.config.options import OPTIONS
from recorder.rpc.client import Client
from recorder.version import __version__


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="recorder")
@common_flags
@connect_flags
def recorder() -> None:
    """Record the screen, in the foreground or through a daemon.

    Exit status: 0 done, 1 failed, 2 wrong usage or settings, 3 no daemon.
    """


def command(function: Any, **settings: Any) -> click.Command:
    made: click.Command = recorder.command(**settings)(common_flags(function))
    return made


def client_command(function: Any) -> click.Command:
    return command(connect_flags(function))


def wants_verbose() -> bool:
    """The flag, or else the variable. Commands that read the config file heed that too."""
    variable = layers.variable_of("verbose")
    typed = click.get_current_context().meta.get("verbose", os.environ.get(variable) or False)
    return bool(OPTIONS["verbose"].read("verbose", typed, f"{variable}: "))


def begin_log(verbose: bool, ffmpeg: bool = False) -> None:
    """For a command that does the work itself. The others start faster without `logging`."""
    import logging

    from recorder.system import logs

    logs.log_to_stderr(logging.DEBUG if verbose or wants_verbose() else logging.WARNING)
    logs.log_uncaught_exceptions()
    if ffmpeg:
        from recorder.system.ffmpeg_log import log_ffmpeg

        log_ffmpeg()


def client() -> Client:
    context = click.get_current_context()
    where = {key: context.meta.get(key) for key in ("connect", "server_key", "key_file")}
    return context.with_resource(Client(**where, verbose=wants_verbose()))  # type: ignore[arg-type]
