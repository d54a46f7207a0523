"""Puts a file on the desktop's clipboard, through wl-copy on Wayland or xclip on X11.

A clipboard is served by a process that stays until something else is copied. Both tools leave one.
"""

import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from recorder.errors import CaptureError
from recorder.system.liveness import DISPLAY_DEADLINE


def clipboard_command() -> list[str]:
    """Returns this desktop's command, which takes a MIME type next. Raises if there is none."""
    wayland = os.environ.get("WAYLAND_DISPLAY")
    if wayland and Path(os.environ.get("XDG_RUNTIME_DIR", ""), wayland).exists():
        command, package = ["wl-copy", "--type"], "wl-clipboard"
    elif os.environ.get("DISPLAY"):
        command, package = ["xclip", "-selection", "clipboard", "-target"], "xclip"
    else:
        raise CaptureError("--copy needs a desktop, but neither WAYLAND_DISPLAY nor DISPLAY is set")
    if not shutil.which(command[0]):
        raise CaptureError(f"--copy needs {command[0]} here: sudo apt install {package}")
    return command


def copy_to_clipboard(path: str) -> None:
    """Copies a PNG as a picture, and any other file as a file, as a file manager would."""
    file, command = Path(path), clipboard_command()
    is_picture = file.suffix.lower() == ".png"
    # The process that stays keeps the tool's standard error open, so that cannot be a pipe.
    with tempfile.TemporaryFile() as complaints:
        try:
            subprocess.run(
                [*command, "image/png" if is_picture else "text/uri-list"],
                input=file.read_bytes() if is_picture else f"{file.as_uri()}\r\n".encode(),
                stdout=subprocess.DEVNULL,
                stderr=complaints,
                cwd="/",
                start_new_session=True,
                # A job blocks the signals that stop it, and a child would inherit that.
                preexec_fn=lambda: signal.pthread_sigmask(signal.SIG_SETMASK, []),
                timeout=DISPLAY_DEADLINE,
                check=True,
            )
        except subprocess.SubprocessError:
            complaints.seek(0)
            cause = complaints.read().decode(errors="replace").strip() or "it does not answer"
            raise CaptureError(
                f"{path} is saved, but {command[0]} cannot copy it: {cause}"
            ) from None
