"""How the help is laid out."""

import click

VERB_GROUPS = {
    "Record": ("record", "start", "stop", "toggle", "pause", "resume", "mark", "save", "status"),
    "Look": ("screenshot", "wait", "sources"),
    "Use the footage": ("clip", "review"),
    "Set up": ("doctor", "config", "service", "completions"),
}
_OPTION_GROUPS = {
    "What to record": (
        *("select", "monitor", "region", "window", "display", "virtual", "wm", "mask"),
        *("desktop_mask", "cursor", "audio", "separate_tracks", "input", "show_input"),
    ),
    "When": ("start", "end", "at", "skip_idle", "delay", "wait", "duration", "max_size"),
    "Where to": (
        *("overwrite", "container", "index", "replay", "replay_size", "segment", "keep_size"),
        *("keep_for", "sequence", "stream", "keep", "file_mode"),
    ),
    "Quality": (
        *("size", "fps", "cfr", "fit", "quality", "effort", "codec", "encoder", "max_bitrate"),
        *("convert", "capture"),
    ),
    "Over TCP": ("connect", "server_key", "key_file", "download"),
}
_FEW_OPTIONS = 12


def grouped_options(
    command: click.Command, context: click.Context
) -> dict[str, list[tuple[str, str]]]:
    rows = {
        parameter.name: row
        for parameter in command.get_params(context)
        if isinstance(parameter, click.Option) and (row := parameter.get_help_record(context))
    }
    groups = {}
    if len(rows) > _FEW_OPTIONS and command.name != "daemon":
        for title, names in _OPTION_GROUPS.items():
            groups[title] = [rows.pop(name) for name in names if name in rows]
    groups["Other options" if groups else "Options"] = list(rows.values())
    return {title: found for title, found in groups.items() if found}


class Verb(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, rows in grouped_options(self, ctx).items():
            with formatter.section(title):
                formatter.write_dl(rows)


class Verbs(click.Group):
    command_class = Verb

    def grouped(self) -> dict[str, list[click.Command]]:
        rest = dict(sorted(self.commands.items()))
        groups = {title: [rest.pop(name) for name in names] for title, names in VERB_GROUPS.items()}
        return groups | {"The daemon, and more": list(rest.values())}

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, commands in self.grouped().items():
            with formatter.section(title):
                formatter.write_dl(
                    [(f"{one.name:11}", one.get_short_help_str(85)) for one in commands]
                )
        click.Command.format_options(self, ctx, formatter)
