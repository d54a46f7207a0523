"""The commands that read recordings."""

import os
from contextlib import closing
from typing import Any

import click

from recorder.cli import printing
from recorder.cli.group import (
    begin_work,
    client,
    client_command,
    command,
    download_flag,
    given,
    is_remote,
    output_argument,
    with_options,
)
from recorder.cli.help import Flag, Purpose
from recorder.cli.printing import show, show_warnings, warn
from recorder.cli.progress import ProgressLine
from recorder.config import layers, paths
from recorder.config.destinations import if_exists_for, is_folder
from recorder.config.option import Group
from recorder.config.options import CLIP_OPTIONS, FILE_OPTIONS, FIND_OPTIONS, ClipOptions
from recorder.errors import UsageError


@with_options(CLIP_OPTIONS, are_stored=False)
@client_command(Purpose.FOOTAGE)
@click.argument("source", type=click.Path(readable=False))
@output_argument
@download_flag
def clip(source: str, output: str | None, download: bool, **flags: Any) -> None:
    """Make a new file from a recording or a folder of segments.

    \b
      recorder clip kiosk incident.mp4 --from "Tue 14:02" --to 14:07
      recorder clip run.mp4 short.mp4 --skip-idle 0.5s --fit 10M
      recorder clip run.mp4 login.png --at "mark:logged in"

    T is a time in the file (90, 1:30), one from its end (-30s), a mark (mark:LABEL), the first
    time that a text showed (text:TEXT), or a time on the clock (2026-12-29 14:02, last Tuesday
    2pm, 7d ago). If SOURCE is a folder, 14:02 means the time of day. Repeat --from and --to to
    join several stretches.
    """
    if is_remote():
        made = client().clip(source, output, download=download, **given(flags))
        show_warnings(made)
    else:
        begin_work(verbose=False, ffmpeg=True)
        from recorder.api.footage import clip

        with closing(ProgressLine()) as progress:
            made = clip(source, output, progress=progress, **given(flags))
    for line in (*printing.gap_lines(made), *map(printing.covered_line, made.covered)):
        warn(line)
    show(made, [made.output])


@with_options(FIND_OPTIONS, are_stored=False)
@client_command(Purpose.FOOTAGE)
@click.argument("text")
@click.argument(
    "sources", metavar="SOURCE...", nargs=-1, required=True, type=click.Path(readable=False)
)
def find(text: str, sources: tuple[str, ...], **flags: Any) -> int:
    """List each time that a text appeared in these recordings or folders.

    \b
      recorder find "card reader" kiosk --from "7d ago"
      recorder find "re:Error \\d+" run.mp4

    TEXT is a phrase, re:PATTERN, or env:NAME for a variable's value. The first search of a video
    reads it, and later ones are quick. The exit status is 1 if the text is not found.
    """
    matches = []
    if is_remote():
        for source in sources:
            show_warnings(found := client().find(text, source, **given(flags)))
            matches += found.matches
    else:
        begin_work(verbose=False, ffmpeg=True)
        from recorder.api.footage import find

        with closing(ProgressLine()) as progress:
            matches = find(text, *sources, progress=progress, **given(flags))
    if not matches:
        warn("the text was not found")
    show(matches, map(printing.match_line, matches))
    return int(not matches)


@with_options(
    {key: CLIP_OPTIONS[key] for key in ("start", "end", "input", "text_model")}, are_stored=False
)
@with_options(FILE_OPTIONS)
@client_command(Purpose.FOOTAGE)
@click.argument(
    "sources", metavar="SOURCE...", nargs=-1, required=True, type=click.Path(readable=False)
)
@click.option(
    "--output",
    metavar="FILE",
    help="Where to write the page. Default: beside SOURCE, or inside it if it is a folder.",
)
@click.option("--text", is_flag=True, help="Let the page search the text that was on the screen.")
@click.option("--open", "opens", is_flag=True, help="Open the page in the browser.")
@click.option(
    "--download",
    cls=Flag,
    group=Group.TCP,
    is_flag=True,
    help="With --connect, fetch the footage to this machine first. --from and --to limit it.",
)
def review(
    sources: tuple[str, ...],
    output: str | None,
    text: bool,
    opens: bool,
    download: bool,
    **flags: Any,
) -> None:
    """Write one HTML page that plays these recordings or folders."""
    options = given(flags)
    stretch = {key: options.pop(key) for key in ("start", "end") if key in options}
    if download:
        wanted = {key: value for key, value in options.items() if key != "text_model"} | stretch
        sources = tuple(_download(source, output, wanted) for source in sources)
    elif stretch or click.get_current_context().meta.get("connect"):
        raise UsageError("review takes --connect, --from and --to only together with --download")
    begin_work(verbose=False, ffmpeg=True)
    from recorder.api.footage import review

    with closing(ProgressLine()) as progress:
        path = review(*sources, output=output, text=text, progress=progress, **options)
    show({"output": path}, [path])
    if opens:
        import pathlib
        import webbrowser

        if not webbrowser.open(pathlib.Path(path).as_uri()):
            warn("there is no browser to open it in: set BROWSER")


def _download(source: str, page: str | None, options: dict[str, Any]) -> str:
    """Fetches a remote daemon's footage as one clip, into the page's folder. Returns its path."""
    if not is_remote():
        raise UsageError("download fetches footage from another machine, so it needs --connect")
    folder = page if page and is_folder(page) else os.path.dirname(page or "")
    made = client().clip(
        source, os.path.join(folder or ".", ""), download=True, index=True, **options
    )
    show_warnings(made)
    return made.output


@with_options({"input": CLIP_OPTIONS["input"]}, are_stored=False)
@with_options(FILE_OPTIONS)
@command(Purpose.FOOTAGE)
@click.argument("source", type=click.Path(readable=False))
@click.option(
    "--name", metavar="NAME", help="Which series of segments to use, if the folder holds several."
)
@click.option(
    "--export",
    metavar="DIR",
    help="Also write each action's pictures, and metadata.jsonl, into this folder.",
)
def actions(source: str, name: str | None, export: str | None, **flags: Any) -> None:
    """List the clicks, keys and marks of a recording, or export them as a data set."""
    begin_work(verbose=False, ffmpeg=True)
    from recorder.footage.actions import actions
    from recorder.footage.export import export_actions, without_pictures

    options = ClipOptions.parse(layers.for_clip(given(flags)))
    found = actions(source, name, options.input or False)
    if export:
        if_exists = if_exists_for(options.overwrite)
        rows = list(export_actions(found, paths.absolute(export), options.file_mode, if_exists))
    else:
        rows = list(map(without_pictures, found))
    if not rows:
        warn(f"{source} has no actions: record with --input, or add marks")
    if any(row["type"] == "typing" for row in rows) and "input" not in given(flags):
        warn("typed text is left out, since it may hold passwords: add --input keys to keep it")
    show(rows, map(printing.action_line, rows))


@command(Purpose.FOOTAGE, name="list")
@click.argument("folder", type=click.Path(readable=False))
@click.option("--name", metavar="NAME", help="List only the segments of this series.")
def list_segments(folder: str, name: str | None) -> None:
    """List the segments that are no longer written, oldest first.

    These are safe to upload or to move. A segment that a crash has left is among them.
    """
    from recorder.outputs.listing import closed_segments

    found = closed_segments(folder, name)
    show(found, found)
