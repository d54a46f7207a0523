"""The user unit, and the notifications that it expects."""

import codecs
import contextlib
import logging
import os
import socket
import subprocess
import sys

from recorder.config import layers, paths
from recorder.errors import RecorderError
from recorder.rpc.unit import UNIT, systemctl, unit_path
from recorder.system.liveness import HELPER_DEADLINE

log = logging.getLogger(__name__)


class SystemdNotifier:
    """Tells systemd that the daemon is ready, alive or stopping, if systemd has started it."""

    def __init__(self) -> None:
        # We remove these from the environment, so that no child speaks for us.
        self._address = os.environ.pop("NOTIFY_SOCKET", "")
        microseconds = os.environ.pop("WATCHDOG_USEC", "")
        ours = os.environ.pop("WATCHDOG_PID", str(os.getpid())) == str(os.getpid())
        self.watchdog_interval = int(microseconds) / 2e6 if microseconds and ours else None

    def notify(self, state: str) -> None:
        if self._address:
            abstract = self._address.startswith("@")
            address = "\0" + self._address[1:] if abstract else self._address
            with (
                socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender,
                contextlib.suppress(OSError),
            ):
                sender.sendto(state.encode(), socket.MSG_DONTWAIT, address)


def _quoted(argument: str) -> str:
    """Quotes one word of a unit's command line, so that systemd takes it literally."""
    escaped = "".join(
        f"\\x{ord(character):02x}" if character in '\\"' or character < " " else character
        for character in argument
    )
    return '"' + escaped.replace("%", "%%").replace("$", "$$") + '"'


def unit_text(python: str = sys.executable) -> str:
    # Through env, because systemd refuses quotes and backslashes in the program's own path.
    # Through nice where there is a "=", which env would take for an assignment.
    program = "/usr/bin/nice -n 0" if "=" in python else "/usr/bin/env"
    command = f"{program} {_quoted(python)} -P -m recorder daemon"
    return paths.packaged(UNIT).replace("ExecStart=recorder daemon", f"ExecStart={command}")


def login_session() -> dict[str, str] | None:
    """Returns the desktop's variables from systemd, since the unit starts before they are set."""
    if "INVOCATION_ID" not in os.environ:
        return None
    try:
        command = ["systemctl", "--user", "show-environment"]
        listed = subprocess.run(command, capture_output=True, timeout=HELPER_DEADLINE).stdout
    except (OSError, subprocess.TimeoutExpired) as error:
        log.warning(
            "systemd does not say which desktop runs, so the daemon's own variables are used: %s",
            error,
        )
        return None
    pairs = (line.partition(b"=")[::2] for line in listed.splitlines())
    return layers.session({os.fsdecode(name): _unquoted(value) for name, value in pairs}) or None


def _unquoted(value: bytes) -> str:
    """Decodes a value from systemctl, which writes one with odd characters as a shell's $'…'."""
    if value.startswith(b"$'"):
        value = codecs.decode(value[2:-1], "unicode_escape").encode("latin-1")
    return os.fsdecode(value)


def install(start: bool) -> str | None:
    """Writes and enables the unit. Returns why systemd did not take it up, if it did not."""
    path = unit_path()
    link = path.parent / "default.target.wants" / UNIT
    try:
        link.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(os.fsencode(unit_text()))
        # What `systemctl enable` does, but this also works while an image is being built.
        link.unlink(missing_ok=True)
        link.symlink_to(f"../{UNIT}")
    except OSError as error:
        raise RecorderError(f"cannot write {error.filename}: {error.strerror}") from None
    return systemctl("daemon-reload") or (systemctl("start", UNIT) if start else None)


def uninstall() -> bool:
    """Stops and removes the unit. Returns whether there was one."""
    path = unit_path()
    if not path.exists():
        return False
    systemctl("stop", UNIT)
    (path.parent / "default.target.wants" / UNIT).unlink(missing_ok=True)
    path.unlink()
    systemctl("daemon-reload")
    return True
