"""The process that reads a recording's segments once they are closed, when the CPU is idle.

Run as `python -m recorder.footage.text_worker [MODEL_FOLDER]`. Each line of its input is a path, as
JSON. It ends after the last one.
"""

import collections
import contextlib
import json
import os
import signal
import sys
from pathlib import Path

from recorder.errors import OutputError


def main() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, [])  # A recording blocks the signals that stop it.
    with contextlib.suppress(OSError):
        os.nice(19)
        os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
        # If memory runs out, the kernel must end this process, and not the recording.
        Path("/proc/self/oom_score_adj").write_text("1000")
    from recorder.footage.text_search import TextSearch

    search = TextSearch(sys.argv[1] if sys.argv[1:] else None)
    for line in sys.stdin:
        with contextlib.suppress(OutputError):  # A search of that segment will say what is wrong.
            collections.deque(search.chunks(json.loads(line)), maxlen=0)


if __name__ == "__main__":
    main()
