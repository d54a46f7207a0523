"""Makes the man page from the commands and the option table: `make man`."""

import inspect
from pathlib import Path

import click

from recorder.cli.help import grouped_options
from recorder.cli.main import recorder
from recorder.version import __version__

PATH = Path(__file__).parents[1] / "docs/recorder.1"
_TAKE_RECORDING_OPTIONS = ("record", "start", "toggle")
_ENDING = """.SH ENVIRONMENT
Each option is also a variable: \\fBRECORDER_MAX_SIZE\\fR for \\fB\\-\\-max\\-size\\fR.
.SH FILES
.TP
.I ~/.config/recorder/config.toml
The same options, as keys. \\fBrecorder config \\-\\-example\\fR prints one to start from.
"""


def _escaped(text):
    return "\\&" + text.replace("\\", "\\e").replace("-", "\\-").replace("'", "\\(aq")


def _paragraphs(help):
    for paragraph in inspect.cleandoc(help).split("\n\n"):
        first, *lines = paragraph.splitlines()
        if first == "\b":
            yield from (".PP", ".nf", *map(_escaped, lines), ".fi")
        else:
            yield from (".PP", *map(_escaped, [first, *lines]))


def _options(command):
    context = click.Context(command)
    groups = grouped_options(command, context).items()
    return {title: [row for row in rows if "--help" not in row[0]] for title, rows in groups}


def _rows(rows):
    for flags, help in rows:
        yield from (".TP", f"\\fB{_escaped(flags)}\\fR", _escaped(help))


def _lines():
    yield f'.TH RECORDER 1 "" "recorderd {__version__}"'
    yield from (".SH NAME", "recorder \\- record the screen from scripts and hotkeys")
    yield from (".SH SYNOPSIS", "\\fBrecorder\\fR \\fICOMMAND\\fR [\\fIOPTIONS\\fR]")
    yield from (".SH DESCRIPTION", *_paragraphs(recorder.help))
    common = [row for rows in _options(recorder).values() for row in rows]
    recording = _options(recorder.commands["start"])
    yield ".SH COMMANDS"
    for command in (one for commands in recorder.grouped().values() for one in commands):
        usage = " ".join(command.collect_usage_pieces(click.Context(command)))
        yield from (f".SS {_escaped(f'{command.name} {usage}')}", *_paragraphs(command.help))
        known = common
        if command.name in _TAKE_RECORDING_OPTIONS:
            known = common + [row for rows in recording.values() for row in rows]
            yield from (".PP", "It takes the options of a recording.")
        yield from _rows(
            row for rows in _options(command).values() for row in rows if row not in known
        )
    yield ".SH OPTIONS OF A RECORDING"
    for title, rows in recording.items():
        if own := [row for row in rows if row not in common]:
            yield from (f".SS {title}", *_rows(own))
    yield from (".SH COMMON OPTIONS", *_rows(common))


def text():
    return "\n".join(_lines()) + "\n" + _ENDING


if __name__ == "__main__":
    PATH.write_text(text())
