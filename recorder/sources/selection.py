"""Lets the user pick what to record with the mouse, through slop on X11 or slurp on wlroots."""

import os
import shutil
import subprocess

from msgspec.structs import replace

from recorder.config import parsers
from recorder.config.spec import SourceSpec
from recorder.errors import CancelledError, CaptureError
from recorder.media.geometry import Rect
from recorder.sources.base import CancelToken

_CHECK_SECONDS = 1.0


def _ask(command: list[str], environment: dict[str, str], cancel: CancelToken) -> str:
    tool = command[0]
    if not shutil.which(tool):
        raise CaptureError(f"--select needs {tool} here: sudo apt install {tool}")
    with subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=os.environ | environment,
    ) as picker:
        assert picker.stdout
        try:
            cancel.announce("your selection with the mouse")
            while not cancel.wait(_CHECK_SECONDS, [picker.stdout.fileno()]):
                pass
        except BaseException:
            picker.kill()
            raise
        answer, complaint = (said.decode(errors="replace").strip() for said in picker.communicate())
    if not picker.returncode:
        return answer
    if not complaint or "cancel" in complaint.lower():
        raise CancelledError("the selection was cancelled")
    raise CaptureError(f"{tool} failed: {complaint}")


def selected_on_x11(spec: SourceSpec, display: str, cancel: CancelToken) -> SourceSpec:
    """Returns the spec with the user's pick: a window for a click, or a region for a drag."""
    from recorder.sources.x11.overview import root_of

    root, desktop = root_of(display)
    command = ["slop", "--noopengl", "--format", "%i %x %y %w %h"]
    answer = _ask(command, {"DISPLAY": display}, cancel)
    window, *sides = map(int, answer.split())
    if window not in (0, root):
        return replace(spec, select=False, window=hex(window))
    return replace(spec, select=False, region=Rect(*sides).overlap(desktop) or Rect(*sides))


def selected_on_wlroots(spec: SourceSpec, display: str, cancel: CancelToken) -> SourceSpec:
    """Returns the spec with the user's pick: an output for a click, or a region for a drag."""
    answer = _ask(["slurp", "-o"], {"WAYLAND_DISPLAY": display}, cancel)
    return replace(spec, select=False, region=parsers.rect(answer))
