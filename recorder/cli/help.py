"""How the help is laid out."""

from enum import StrEnum
from typing import Any

import click

from recorder.config.option import Group

_FEW_OPTIONS = 12


class Purpose(StrEnum):
    """The headings of the list of commands, in their order."""

    RECORD = "Record"
    LOOK = "Look"
    FOOTAGE = "Use the footage"
    SET_UP = "Set up"
    MORE = "The daemon, and more"


class Flag(click.Option):
    """An option that knows its heading in the help."""

    def __init__(self, *arguments: Any, group: Group, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self.group = group


def grouped_options(
    command: click.Command, context: click.Context
) -> dict[str, list[tuple[str, str]]]:
    groups: dict[str, list[tuple[str, str]]] = {title: [] for title in Group}
    for parameter in command.get_params(context):
        if isinstance(parameter, click.Option) and (row := parameter.get_help_record(context)):
            groups[getattr(parameter, "group", Group.OTHER)].append(row)
    if getattr(command, "purpose", Purpose.RECORD) != Purpose.RECORD:
        groups = {"What to include": groups.pop(Group.WHAT), **groups}
    groups = {title: rows for title, rows in groups.items() if rows}
    if len(groups) > 1 and sum(map(len, groups.values())) > _FEW_OPTIONS:
        return groups
    return {"Options": [row for rows in groups.values() for row in rows]}


class VerbCommand(click.Command):
    """A command whose help lists its options under headings.

    It notifies the desktop only if it is `for_hotkeys`, since a script reports its own failures.
    """

    def __init__(
        self, *arguments: Any, purpose: Purpose, for_hotkeys: bool = False, **settings: Any
    ) -> None:
        super().__init__(*arguments, **settings)
        self.purpose, self.for_hotkeys = purpose, for_hotkeys

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, rows in grouped_options(self, ctx).items():
            with formatter.section(title):
                formatter.write_dl(rows)


class VerbGroup(click.Group):
    """The `recorder` command, which lists its verbs under headings."""

    command_class = VerbCommand

    def grouped(self) -> dict[str, list[VerbCommand]]:
        verbs = [one for one in self.commands.values() if isinstance(one, VerbCommand)]
        return {title: [one for one in verbs if one.purpose == title] for title in Purpose}

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, commands in self.grouped().items():
            rows = [(f"{one.name:11}", one.get_short_help_str(85)) for one in commands]
            with formatter.section(title):
                formatter.write_dl(rows)
        click.Command.format_options(self, ctx, formatter)
