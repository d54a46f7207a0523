"""The commands that read recordings."""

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
from recorder.cli.help import Purpose
from recorder.cli.printing import show, show_warnings, warn
from recorder.cli.progress import ProgressLine
from recorder.config.options import CLIP_OPTIONS, FILE_OPTIONS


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

    T is a time in the file (90, 1:30), one from its end (-30s), a mark (mark:LABEL), or a time on
    the clock (2026-12-29 14:02, yesterday 2pm). For a folder, 14:02 is on the clock.
    """
    if is_remote():
        made = client().clip(source, output, download=download, **given(flags))
        show_warnings(made)
    else:
        begin_work(verbose=False, ffmpeg=True)
        from recorder.api.footage import clip

        with closing(ProgressLine()) as progress:
            made = clip(source, output, progress=progress, **given(flags))
    for line in printing.gap_lines(made):
        warn(line)
    show(made, [made.output])


@with_options({"input": CLIP_OPTIONS["input"]}, are_stored=False)
@with_options(FILE_OPTIONS)
@command(Purpose.FOOTAGE)
@click.argument(
    "sources", metavar="SOURCE...", nargs=-1, required=True, type=click.Path(readable=False)
)
@click.option("--output", metavar="FILE", help="Default: beside SOURCE, or in that folder.")
@click.option("--open", "opens", is_flag=True, help="Show it in the browser.")
def review(sources: tuple[str, ...], output: str | None, opens: bool, **flags: Any) -> None:
    """Write one HTML page that plays these recordings or folders."""
    begin_work(verbose=False, ffmpeg=True)
    from recorder.api.footage import review

    with closing(ProgressLine()) as progress:
        path = review(*sources, output=output, progress=progress, **given(flags))
    show({"output": path}, [path])
    if opens:
        import pathlib
        import webbrowser

        if not webbrowser.open(pathlib.Path(path).as_uri()):
            warn("there is no browser to open it in: set BROWSER")
