"""Tells the desktop how a command went, where no terminal can."""

import os
from contextlib import suppress

import click

from recorder.cli.group import recorder
from recorder.config import layers
from recorder.config.options import OPTIONS
from recorder.config.paths import CONTROL_VARIABLE
from recorder.errors import UsageError


def _has_terminal() -> bool:
    with suppress(OSError), open("/dev/tty"):
        return True
    return any(map(os.isatty, (0, 1, 2)))


def notify_setting(context: click.Context) -> bool | None:
    """Returns the option `notify`. None means a terminal, where the tray icon is enough."""
    if "notify" in context.meta:
        return bool(context.meta["notify"])
    if layers.is_under_test() or any(map(context.meta.get, ("json", "is_virtual", "command"))):
        return False
    with suppress(UsageError):  # A wrong config file is just what a hotkey must be able to report.
        if (stored := layers.merged({}, ["notify"]).get("notify")) is not None:
            return bool(OPTIONS["notify"].read("notify", stored))
    verb = recorder.commands.get(context.find_root().invoked_subcommand or "")
    if not getattr(verb, "for_hotkeys", False) or os.environ.get(CONTROL_VARIABLE):
        return False
    return None if _has_terminal() else True


def tell(
    summary: str, body: str, file: str | None = None, context: click.Context | None = None
) -> None:
    if notify_setting(context or click.get_current_context()):
        from recorder.desktop.notify import notify

        notify(summary, body, file or "")


def tell_saved(path: str | None) -> None:
    if path and os.path.exists(path):
        tell("Saved", path, path)
