"""The commands around recordings. What only one needs is imported there, to keep the rest quick."""

import gc
import os
import time
from contextlib import closing, suppress
from typing import TYPE_CHECKING, Any

import click

from recorder.cli import hotkey, printing
from recorder.cli.group import (
    begin_work,
    client,
    client_command,
    command,
    download_flag,
    given,
    is_remote,
    output_argument,
    recorder,
    with_options,
)
from recorder.cli.help import Purpose
from recorder.cli.printing import show, show_warnings, warn
from recorder.config import layers, parsers, paths
from recorder.config.option import parsed
from recorder.config.options import (
    DAEMON_OPTIONS,
    DISPLAY_OPTIONS,
    PICTURE_OPTIONS,
    SCREENSHOT_OPTIONS,
    Options,
)
from recorder.errors import NoDaemonError, UsageError

if TYPE_CHECKING:
    from recorder.config.spec import SourceSpec


def _source(options: dict[str, Any]) -> "SourceSpec":
    from recorder.config.resolve import resolve_source

    chosen = Options.parse(options)
    begin_work(chosen.verbose, ffmpeg=True)
    return resolve_source(chosen)


@with_options(DAEMON_OPTIONS)
@command(Purpose.MORE)
@click.option("--detach", is_flag=True, help="Run in the background; return once it answers.")
def daemon(detach: bool, **flags: Any) -> None:
    """Run the service."""
    if detach:
        from recorder.rpc.spawn import spawn_daemon
        from recorder.rpc.unit import is_managed

        if given(flags) and is_managed():
            raise UsageError(
                "the installed service is the daemon here, and takes no flags: "
                "put them into the [daemon] table of the config file"
            )
        spawn_daemon(dict(os.environ), layers.for_daemon(given(flags)))
        show({"sockets": str(paths.runtime_folder())}, [])
    else:
        from recorder.daemon.server import Server

        Server(given(flags)).run()


@with_options(SCREENSHOT_OPTIONS)
@client_command(Purpose.LOOK, for_hotkeys=True)
@output_argument
@download_flag
def screenshot(output: str | None, download: bool, **flags: Any) -> None:
    """Save one picture, as PNG or JPEG.

    \b
      recorder screenshot a.png --select
      recorder screenshot - --size 50% | wl-copy
    """
    if is_remote():
        saved = client().screenshot(output, download=download, **given(flags))
        show_warnings(saved)
    else:
        options = Options.parse(layers.merged(given(flags), SCREENSHOT_OPTIONS))
        begin_work(options.verbose)
        gc.disable()  # Collecting during the imports and at the exit is a fifth of its cost.
        from recorder.config.resolve import resolve_screenshot
        from recorder.tools.screenshot import screenshot

        spec = resolve_screenshot(paths.output(output, may_be_standard=True), options)
        printing.keep_stdout_for(output)
        saved = screenshot(spec, lambda what: warn(f"waiting for {what}"))
        gc.freeze()
    show(saved, [saved.output])
    hotkey.tell_saved(saved.output)


@with_options(PICTURE_OPTIONS)
@command(Purpose.LOOK)
@click.option("--still", metavar="DURATION", help="Wait until nothing has changed for this long.")
@click.option("--change", is_flag=True, help="Wait until something changes.")
@click.option(
    "--text",
    metavar="TEXT",
    help="Wait until this text shows, and print its place as X Y WIDTH HEIGHT.",
)
@click.option("--gone", is_flag=True, help="With --text, wait until the text no longer shows.")
@click.option("--timeout", metavar="DURATION", help="Give up after this, with exit status 1.")
def wait(
    still: str | None, change: bool, text: str | None, gone: bool, timeout: str | None, **flags: Any
) -> None:
    """Wait for the screen to settle, to change, or to show a text.

    A blinking caret is no change. Given several of these, it waits for the change, then for the
    screen to settle, and then for the text. TEXT is a phrase, re:PATTERN, or env:NAME.
    """
    if text is None and (gone or (still is None and not change)):
        raise UsageError("say what to wait for: --still DURATION, --change, or --text TEXT")
    query, match = None if text is None else layers.sought(text), None
    seconds, limit = layers.seconds("still", still), layers.seconds("timeout", timeout)
    options = Options.parse(layers.merged(given(flags), PICTURE_OPTIONS))
    begin_work(options.verbose)
    from recorder.config.resolve import resolve_source
    from recorder.text.extra import model_file
    from recorder.tools.viewer import Viewer
    from recorder.tools.watcher import Watcher

    if query:
        model_file(options.text_model)
        from recorder.tools.text_watcher import TextWatcher

    with closing(Viewer(resolve_source(options))) as viewer:
        viewer.look()
        watcher, began = Watcher(viewer), time.monotonic()
        if change:
            watcher.wait_change(limit)
        if seconds:
            watcher.wait_still(seconds, limit, began)
        if query:
            match = TextWatcher(viewer, query, options.text_model).wait(limit, gone, began)
    found = {"box": match.box, "text": match.text} if match else {}
    waited = {"waited": round(time.monotonic() - began, 3)}
    show(waited | found, [" ".join(map(str, match.box))] if match else [])


@with_options(DISPLAY_OPTIONS)
@client_command(Purpose.LOOK)
def sources(**flags: Any) -> None:
    """List what can be recorded."""
    if is_remote():
        found = client().sources(**given(flags))
    else:
        from recorder.tools.sources import list_sources

        found = list_sources(_source(layers.merged(given(flags), DISPLAY_OPTIONS)))
    show(found, printing.source_lines(found))


@with_options(DISPLAY_OPTIONS)
@client_command(Purpose.SET_UP)
def doctor(**flags: Any) -> int:
    """Say what works here, and how to mend the rest."""
    from recorder.tools.doctor import examine

    try:
        options = layers.merged(given(flags), [*DISPLAY_OPTIONS, "capture"])
    except UsageError:  # A wrong config file is one of the findings.
        options = given(flags)
    checks = client().doctor(**given(flags)) if is_remote() else examine(_source(options))
    show(checks, printing.check_lines(checks))
    return int(any(check.verdict == "fail" for check in checks))


@command(Purpose.MORE)
@click.option(
    "--size",
    "sizes",
    metavar="WxH",
    multiple=True,
    help="The picture size to measure. Default: 720p, 1080p and 4K.",
)
@click.option(
    "--duration",
    metavar="DURATION",
    default="0.5s",
    help="How long to measure each row. Default: 0.5s.",
)
def bench(sizes: tuple[str, ...], duration: str) -> None:
    """Measure both convert paths and each readback method, for a report."""
    from recorder.tools.bench import SIZES, Bench
    from recorder.tools.bench_paths import compare_paths
    from recorder.tools.doctor import versions

    begin_work(verbose=False)
    chosen = tuple(parsed("size", size, parsers.size) for size in sizes) or SIZES
    measuring = Bench(seconds := parsed("duration", duration, parsers.duration))
    if measuring.driver.software:
        warn("OpenGL runs in software here, so these figures say nothing about a GPU")
    report: dict[str, Any] = {
        "versions": versions(),
        "system": measuring.system(),
        "renderer": measuring.driver.renderer,
        "paths": compare_paths(chosen, seconds),
        "rows": measuring.rows(chosen),
    }
    if printing.wants_json():
        report |= {table: list(report[table]) for table in ("paths", "rows")}
    show(report, printing.bench_lines(report))


@command(Purpose.SET_UP)
@click.option("--example", is_flag=True, help="Print a commented config file to start from.")
def config(example: bool) -> None:
    """Show the settings in force, and where each came from."""
    if example:
        text = paths.packaged("config.toml")
        show(text, [text.rstrip()])
    else:
        report = layers.report()
        show(report, printing.config_lines(report))


@command(Purpose.SET_UP)
@click.argument("action", type=click.Choice(["install", "uninstall"]))
def service(action: str) -> None:
    """Install or remove the systemd user unit that starts the daemon at login."""
    from recorder.daemon import systemd
    from recorder.rpc.unit import has_manager, unit_path

    unit = str(unit_path())
    if action == "uninstall":
        removed = systemd.uninstall()
        show({"unit": unit, "removed": removed}, [f"removed {unit}" if removed else f"no {unit}"])
        return
    obstacle = None
    with suppress(NoDaemonError):
        found = client().status()
        if found.recordings or any(one.replay is not None for one in found.ended):
            obstacle = f"a daemon is recording already (process {found.pid})"
        elif has_manager():
            client().quit()
    obstacle = systemd.install(start=obstacle is None) or obstacle
    show({"unit": unit, "started": obstacle is None}, [unit])
    if obstacle:
        warn(f"the service starts at the next login, not now: {obstacle}")


@command(Purpose.MORE)
@click.option(
    "--key-file",
    metavar="FILE",
    envvar="RECORDER_KEY_FILE",
    help="Where the secret key is kept. Default: beside the config file.",
)
def keygen(key_file: str | None) -> None:
    """Print the public key for control over TCP.

    The secret key is made if there is none.
    """
    from recorder.rpc.keys import ensure_keys

    public, path = ensure_keys(key_file)
    show({"public_key": public, "key_file": str(path)}, [public])


@command(Purpose.SET_UP)
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completions(shell: str) -> None:
    """Print a shell's completion script."""
    from click.shell_completion import get_completion_class

    kind = get_completion_class(shell)
    assert kind
    script = kind(recorder, {}, "recorder", "_RECORDER_COMPLETE").source()
    show(script, [script])
