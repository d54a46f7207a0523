"""Proves that the whole machine has stalled, as a virtual one does when its host is busy.

On each core a real-time process sleeps in short steps. No load of ours can delay it, so if it
wakes late, nothing could run there. Run as a module, this is that process.
"""

import os
import subprocess
import sys
import time

# PipeWire's cycle lasts 10.7 ms, and it drops what misses one. A stall of that length may begin
# at the start of a step, which hides that much of it.
_STEP, _STALL = 0.002, 0.008


class MachineStalled(Exception):
    """A test failed, and the machine stalled while it ran."""


class StallWitness:
    def __init__(self):
        self._processes = [
            subprocess.Popen([sys.executable, "-S", __file__, str(core)], stdout=subprocess.PIPE)
            for core in os.sched_getaffinity(0)
        ]

    def stop(self):
        """Returns how long each stall lasted, in seconds."""
        for process in self._processes:
            process.kill()
        return [float(line) for one in self._processes for line in one.communicate()[0].split()]


def _watch(core):
    os.sched_setaffinity(0, {core})
    try:
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(99))
    except PermissionError:  # At an ordinary priority, lateness would prove nothing.
        return
    while True:
        before = time.monotonic()
        time.sleep(_STEP)
        if (late := time.monotonic() - before - _STEP) > _STALL:
            print(round(late, 3), flush=True)


if __name__ == "__main__":
    _watch(int(sys.argv[1]))
