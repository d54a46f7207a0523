"""Starts a daemon that outlives its caller."""

import json
import subprocess
import sys
from collections.abc import Mapping

from recorder.config import paths
from recorder.errors import RecorderError, rebuild
from recorder.rpc.unit import UNIT, is_managed, systemctl

_MAX_LOG_BYTES = 1 << 20


def spawn_daemon(environment: dict[str, str], given: Mapping[str, object]) -> None:
    """Starts a daemon, and returns once it listens. Raises what kept it from that."""
    if is_managed():
        systemctl("reset-failed", UNIT)  # A few quick starts would otherwise hit its rate limit.
        if systemctl("start", UNIT):
            raise RecorderError(f"the service did not start: see `journalctl --user -u {UNIT}`")
        return
    log_path = paths.runtime_folder() / "daemon.log"
    with log_path.open("ab") as log:
        if log.tell() > _MAX_LOG_BYTES:
            log.truncate(0)
        report = subprocess.run(
            [sys.executable, "-P", "-m", "recorder.daemon"],
            input=json.dumps(given).encode(),
            stdout=subprocess.PIPE,
            stderr=log,
            cwd="/",
            env=environment,
            start_new_session=True,
        ).stdout
    if not report:
        raise RecorderError(f"the daemon did not start; see {log_path}")
    if error := json.loads(report):
        raise rebuild(*error)
