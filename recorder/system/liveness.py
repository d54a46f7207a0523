"""Tells a thread or a process that hangs from one that is slow or stopped. All deadlines are here.

A deadline counts a task's own time without progress: the time that it sleeps, and the CPU time that
it uses. Waiting for a core on a crowded machine does not count, nor does being stopped.
"""

import contextlib
import logging
import math
import os
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from glob import glob
from typing import NamedTuple

from recorder.errors import RecorderError

PROBE_INTERVAL = 2.0
PROCESS_DEADLINE = 10.0  # to answer its supervisor
THREAD_DEADLINE = 30.0  # for one step, such as encoding a frame
DISPLAY_DEADLINE = 6.0  # for a display to give its first picture
DISPLAY_WARNING = 0.4  # A display that is silent for longer is reported, and its picture holds.
DISK_WARNING = 10.0  # A stalled disk is reported after this, and footage waits in memory.
STOP_GRACE = 1.0  # After a stop, a display that does not answer is cut off this much later.
START_GRACE = 3.0  # After a stop, a start that cannot be cancelled is given up this much later.
EXIT_GRACE = 2.0  # for a process to exit, or for a hung recording to close its files

# These are plain timeouts, by the clock.
LOOK_DEADLINE = 2.0  # for a display to give a new picture to `grab` or a screenshot
FLUSH_DEADLINE = 0.5  # A mark, a pause or a save then makes do with the last picture.
MARK_DEADLINE = 2.0  # A stalled disk must not hold up the script that marks.
REPLAY_DEADLINE = 2.0  # for the latest frame and audio to reach the replay buffer
STATUS_DEADLINE = 0.5  # After this, `status` shows what a recording last said.
SAVE_DEADLINE = 5.0  # After this, a save takes the buffer as it is.
HEALTH_DEADLINE = 3.0  # for a recording to answer `check`
GPU_TRIAL_DEADLINE = 10.0  # for the test of a GPU
HELPER_DEADLINE = 5.0  # for systemctl or swaymsg to answer, or for Xvfb to exit
PULSE_DEADLINE = 3.0  # for the audio server to answer
DEVICE_DEADLINE = 0.4  # An audio device that is later than this counts as silent.
MANAGER_DEADLINE = 20.0  # for a virtual display's window manager to come up
VIRTUAL_DEADLINE = 3.0  # for that window manager to answer its first request
STREAM_DEADLINE = 5  # for a stream's server to answer
STREAM_GRACE = 0.5  # for a stream to send what it still holds
REPLY_GRACE = 0.5  # for the last replies of a daemon that quits
OUTLINE_GRACE = 0.2  # for the X server to take the outline away
NOTIFICATION_DEADLINE = 10.0  # for the desktop to show a notification
FIRST_COPY_DEADLINE = 3.0  # for a compositor's first picture
COPY_DEADLINE = 0.3  # for a later one. An output that is switched off never answers.
WAKING_GRACE = 0.2  # for the program of a hidden window to draw, once it is captured
FENCE_DEADLINE = 2.0  # for a compositor's GPU to finish a frame that it has handed over
COMPOSITOR_DEADLINE = 5.0  # for a compositor to list its outputs
PORTAL_DEADLINE = 30.0  # Starting a portal on demand can take most of this.
PIPEWIRE_DEADLINE = 10.0  # for a screen share's first picture
GRAB_DEADLINE = 0.1  # After this, the capture loop goes on while a grab waits for the X server.

_JOIN_INTERVAL = 0.5
_RUNNING, _STOPPED = "R", "T"
_CLOCK_TICKS = os.sysconf("SC_CLK_TCK")
log = logging.getLogger(__name__)


class Hung(RecorderError):
    """A thread or a process has passed its deadline."""


class Sample(NamedTuple):
    """The state and the CPU time of a thread or a process at one moment."""

    state: str  # as `ps` shows it
    cpu_seconds: float

    @property
    def stopped(self) -> bool:
        return self.state == _STOPPED


def _sample(folder: str) -> Sample:
    """Reads a task's folder in /proc. A task that is not there counts as asleep."""
    try:
        with open(f"{folder}/stat", "rb") as file:
            state, *numbers = file.read().rpartition(b")")[2].split()
        user, system = numbers[10:12]
    except (OSError, ValueError):
        return Sample("S", 0.0)
    return Sample(state.decode(), (int(user) + int(system)) / _CLOCK_TICKS)


def sample_process(pid: int) -> Sample:
    """Samples a process, which counts as running if any of its threads is."""
    whole = _sample(f"/proc/{pid}")
    running = any(_sample(task).state == _RUNNING for task in glob(f"/proc/{pid}/task/*"))
    return whole._replace(state=_RUNNING) if running else whole


class Stall:
    """Adds up a task's own time since its last progress. It is pure: samples in, seconds out."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self._before: tuple[object, Sample, float] | None = None

    def update(self, progress: object, sample: Sample, now: float) -> float:
        """Returns the seconds stalled. `progress` is any value that changes with each step."""
        before, self._before = self._before, (progress, sample, now)
        if before is None or before[0] != progress:
            self.seconds = 0.0
        elif sample.state == _RUNNING:
            self.seconds += sample.cpu_seconds - before[1].cpu_seconds
        elif not sample.stopped:
            # A longer interval means that the observer was stopped, and the task with it.
            self.seconds += min(now - before[2], 2 * PROBE_INTERVAL)
        return self.seconds


class Progress:
    """Counts a thread's steps. It works inside `with progress:`, and waits for work outside."""

    def __init__(self, name: str) -> None:
        """Begins to count for the calling thread."""
        self.name = name
        self.deadline = THREAD_DEADLINE
        self.stall = Stall()
        self._steps = 0
        self._depth = 0
        self.thread = threading.get_ident()
        self._folder = os.path.realpath("/proc/thread-self")

    def __enter__(self) -> None:
        self._steps += 1
        self._depth += 1

    def __exit__(self, *_: object) -> None:
        self._steps += 1
        self._depth -= 1

    def beat(self) -> None:
        """Counts as progress inside a long step."""
        self._steps += 1

    def probe(self, now: float) -> float:
        """Returns for how long the thread has been in its current step."""
        if not self._depth:
            self.stall = Stall()
            return 0.0
        return self.stall.update(self._steps, _sample(self._folder), now)

    def stack(self) -> str:
        frame = sys._current_frames().get(self.thread)
        return "".join(traceback.format_stack(frame)) if frame else ""


class Watchdog:
    """Watches the threads of one recording. Any thread may use it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._watched: list[Progress] = []
        self._probed_at = -math.inf
        self._hung: str | None = None

    @contextlib.contextmanager
    def watching(self, name: str) -> Iterator[Progress]:
        """Watches the calling thread."""
        progress = Progress(name)
        with self._lock:
            self._watched.append(progress)
        try:
            yield progress
        finally:
            with self._lock:
                self._watched.remove(progress)

    def check(self) -> None:
        """Raises Hung once a thread has passed its deadline. It is cheap to call often."""
        with self._lock:
            now = time.monotonic()
            if not self._hung and now - self._probed_at >= PROBE_INTERVAL / 2:
                self._probed_at = now
                self._probe(now)
            if self._hung:
                raise Hung(self._hung)

    def pulse(self) -> None:
        """Counts as progress for a thread that waits for another, and checks the others."""
        for progress in list(self._watched):
            if progress.thread == threading.get_ident():
                progress.beat()
        self.check()

    def join(self, thread: threading.Thread) -> None:
        """Waits for a watched thread to end. Raises Hung if that one hangs."""
        thread.join(_JOIN_INTERVAL)
        while thread.is_alive():
            try:
                self.pulse()
            except Hung:
                thread.join(EXIT_GRACE)  # The one that hangs may be another.
                if thread.is_alive():
                    raise
            thread.join(_JOIN_INTERVAL)

    def _probe(self, now: float) -> None:
        for progress in self._watched:
            if progress.probe(now) >= progress.deadline:
                self._hung = f"{progress.name} made no progress for {progress.stall.seconds:.0f} s"
                log.info("%s, at:\n%s", self._hung, progress.stack())
                return
