"""Sends a notification, without waiting for the desktop."""

import contextlib
import os
import subprocess
import sys
import threading
from collections.abc import Mapping

from recorder.config import layers


def has_bus(session: Mapping[str, str]) -> bool:
    address = layers.bus_address(session)
    path = address.removeprefix("unix:path=").partition(",")[0]
    return not address.startswith("unix:path=") or "%" in path or os.path.exists(path)


def notify(
    summary: str, body: str, file: str = "", session: Mapping[str, str] = os.environ
) -> None:
    """Shows a notification. With a `file` it has buttons, and a new process waits for a click."""
    if not has_bus(session):
        return
    with contextlib.suppress(OSError):
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "recorder.desktop.notification", summary, body, file],
            env={**os.environ, **session},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            start_new_session=True,
        )
        threading.Thread(target=process.wait, name="notification", daemon=True).start()


def notify_saved(path: str, session: Mapping[str, str] = os.environ) -> None:
    notify("Saved", path, path, session)
