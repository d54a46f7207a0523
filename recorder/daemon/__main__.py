"""A detached daemon. It reads its options as JSON, and prints null or the error that stops it."""

import json
import os
import sys

from recorder.errors import explain


def _main() -> None:
    if os.fork():  # The parent exits, so that the caller has no child to wait for.
        os._exit(0)
    from recorder.daemon.server import Server

    try:
        server = Server(json.load(sys.stdin), detached=True)
    except Exception as failure:
        error = explain(failure)
        print(json.dumps([error.kind, str(error)]))
        return
    print("null", flush=True)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    server.run()


if __name__ == "__main__":
    _main()
