"""Starts a daemon that outlives its caller."""

import json
import subprocess
import sys
from collections.abc import Mapping

from recorder.config import paths
from recorder.errors import RecorderError, rebuild
from recorder.rpc import unit

_MAX_LOG_BYTES = 1 << 20


def spawn_daemon(environment: dict[str, str], given: Mapping[str, object]) -> None:
    """Returns once it listens, or raises what kept it from that."""
    if unit.is_managed():
        unit.start_unit()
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
