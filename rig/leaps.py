"""Makes the clocks of a user's programs leap, as they do for a process that was frozen."""

import struct

_SITECUSTOMIZE = """
import mmap, struct, sys, time

with open({path!r}, "rb") as file:
    leapt = mmap.mmap(file.fileno(), 8, prot=mmap.PROT_READ)
monotonic, wall = time.monotonic, time.time
if "recorder.process.forkserver" in sys.orig_argv:  # The daemon shares the client's wall clock.
    time.time = lambda: wall() + struct.unpack("d", leapt)[0]
time.monotonic = lambda: monotonic() + struct.unpack("d", leapt)[0]
"""


class Leaps:
    """It holds for the programs that the user starts from now on."""

    def __init__(self, user):
        folder = user.home / "leaps"
        folder.mkdir()
        self._path, self._total = folder / "seconds", 0.0
        self._path.write_bytes(bytes(8))
        (folder / "sitecustomize.py").write_text(_SITECUSTOMIZE.format(path=str(self._path)))
        user.env["PYTHONPATH"] = str(folder)

    def leap(self, seconds):
        self._total += seconds
        with self._path.open("r+b") as file:
            file.write(struct.pack("d", self._total))
