"""Starts a daemon that outlives its caller. Run as a module, this is that daemon."""

import json
import os
import subprocess
import sys
from collections.abc import Mapping

from recorder import paths
from recorder.errors import RecorderError, explain, rebuild

_MAX_LOG_BYTES = 1 << 20


def spawn_daemon(environment: dict[str, str], given: Mapping[str, object]) -> None:
    """Returns once it listens, or raises what kept it from that."""
    log_path = paths.runtime_folder() / "daemon.log"
    with log_path.open("ab") as log:
        if log.tell() > _MAX_LOG_BYTES:
            log.truncate(0)
        report = subprocess.run(
            [sys.executable, "-P", "-m", __name__],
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


def _main() -> None:
    if os.fork():  # so that the caller has no child to wait for
        os._exit(0)
    from recorder.control.server import open_server

    try:
        server = open_server(json.load(sys.stdin))
    except Exception as failure:
        error = explain(failure)
        print(json.dumps([error.kind, str(error)]))
        return
    print("null", flush=True)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    server.run()


if __name__ == "__main__":
    _main()
