"""Changes to our own processes, for faults and gates that a test cannot cause from outside.

Each holds for the programs that the user starts from then on, so it needs a daemon of its own.
"""

import struct
import textwrap

FORK_SERVER = "recorder.process.forkserver"  # Every recording's process is a fork of it.

# The real ones are in recorder/system/liveness.py. These count only a task's own time too, so a
# crowded machine does not use them up.
SHORT_DEADLINES = {
    "PROBE_INTERVAL": 0.25,
    "PROCESS_DEADLINE": 2.0,
    "THREAD_DEADLINE": 2.0,
    "DISPLAY_DEADLINE": 1.0,
    "DISK_WARNING": 0.5,
    "EXIT_GRACE": 1.0,
}


def _folder(user):
    (folder := user.home / "patches").mkdir(exist_ok=True)
    return folder


def patch(user, code, module=None):
    """Has `code` run first in each Python program, or only in the one that runs that `module`."""
    if module:
        code = f"import sys\nif {module!r} in sys.orig_argv:\n{textwrap.indent(code, '    ')}"
    with open(_folder(user) / "sitecustomize.py", "a") as file:
        print(code, file=file)
    user.env["PYTHONPATH"] = str(_folder(user))


def shorten_deadlines(user):
    patch(user, f"from recorder.system import liveness\nvars(liveness).update({SHORT_DEADLINES})")


_GATE = """
import os, time
from {module} import {owner}

def gated(*arguments, original={owner}.{method}, **keywords):
    if os.path.exists({closed!r}):
        open({reached!r}, "w").close()
    while os.path.exists({closed!r}):
        {waiting}
    return original(*arguments, **keywords)

{owner}.{method} = gated
"""


class Gate:
    """Holds up each call of one method of a recording, for as long as it is shut."""

    def __init__(self, user, target, spins=False):
        """`target` is a path below `recorder`. A caller that `spins` uses CPU time as it waits."""
        self._closed = _folder(user) / f"{target}.shut"
        self._reached = _folder(user) / f"{target}.reached"
        module, owner, method = f"recorder.{target}".rsplit(".", 2)
        waiting = "pass" if spins else "time.sleep(0.01)"
        names = {"module": module, "owner": owner, "method": method, "waiting": waiting}
        files = {"closed": str(self._closed), "reached": str(self._reached)}
        patch(user, _GATE.format(**names, **files), FORK_SERVER)

    def shut(self):
        self._closed.touch()

    def is_holding(self):
        return self._reached.exists()

    def open(self):
        self._closed.unlink()
        self._reached.unlink(missing_ok=True)


_LEAPS = """
import mmap, struct, sys, time

with open({path!r}, "rb") as file:
    leapt = mmap.mmap(file.fileno(), 8, prot=mmap.PROT_READ)
monotonic, wall = time.monotonic, time.time
if {fork_server!r} in sys.orig_argv:  # The daemon shares the client's wall clock.
    time.time = lambda: wall() + struct.unpack("d", leapt)[0]
time.monotonic = lambda: monotonic() + struct.unpack("d", leapt)[0]
"""


class Leaps:
    """Makes the clocks leap, as they do for a process that was frozen."""

    def __init__(self, user):
        self._path, self._total = _folder(user) / "seconds", 0.0
        self._path.write_bytes(bytes(8))
        patch(user, _LEAPS.format(path=str(self._path), fork_server=FORK_SERVER))

    def leap(self, seconds):
        self._total += seconds
        with self._path.open("r+b") as file:
            file.write(struct.pack("d", self._total))
