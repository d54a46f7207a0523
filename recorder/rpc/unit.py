"""The systemd user unit. Where it is installed, it is the only daemon that a client starts."""

import os
import subprocess
from pathlib import Path

from recorder.config import paths

UNIT = "recorder.service"


def unit_path() -> Path:
    return paths.config_home() / "systemd" / "user" / UNIT


def systemctl(*arguments: str) -> str | None:
    """Runs `systemctl --user`. Returns what went wrong, if anything did."""
    try:
        done = subprocess.run(["systemctl", "--user", *arguments], capture_output=True, text=True)
    except OSError as error:
        return f"systemctl: {error.strerror}"
    return (done.stderr.strip() or "systemctl failed") if done.returncode else None


def has_manager() -> bool:
    """Returns whether the user's systemd is in reach. From a test's runtime folder it is not."""
    return Path(os.environ.get("XDG_RUNTIME_DIR", "/nonexistent"), "systemd", "private").exists()


def is_managed() -> bool:
    return has_manager() and unit_path().exists() and not systemctl("cat", UNIT)
