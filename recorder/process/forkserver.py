"""A process with the heavy modules loaded, which forks a child for each job.

A fork takes milliseconds where the imports take a third of a second, and the children share
those pages. Run as `python -m recorder.process.forkserver DESCRIPTOR`.
"""

import contextlib
import gc
import importlib
import os
import signal
import socket
import sys
import traceback
from typing import NoReturn

from recorder.convert.converter import has_gpu_device
from recorder.errors import CaptureError
from recorder.process.job import Job
from recorder.system.channel import receive, send
from recorder.system.wakeup import Wakeup

# A frame takes the GIL a dozen times, and waits this long for it each time while a replay is saved.
_GIL_SECONDS = 0.0005


def _preload() -> None:
    # Not glfw: its import settles on X11 or Wayland.
    for module in ["sources.x11.source", "sources.wayland.source"] + ["gl.ring"] * has_gpu_device():
        with contextlib.suppress(CaptureError):  # the job that needs it will say so
            importlib.import_module(f"recorder.{module}")
    gc.freeze()  # or a child's first collection would copy every shared page


def _be_child(channel: socket.socket) -> NoReturn:
    status = 0
    sys.setswitchinterval(_GIL_SECONDS)
    try:
        send(channel, pid=os.getpid())
        if job := receive(channel):
            Job(channel).run(job)
    except BaseException:
        traceback.print_exc()
        status = 1
    finally:
        os._exit(status)


def main() -> None:
    supervisor = socket.socket(fileno=int(sys.argv[1]))
    _preload()
    child_ended = Wakeup()
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.set_wakeup_fd(child_ended.signal_descriptor())
    channels: dict[int, socket.socket] = {}
    while True:
        if child_ended.wait(None, [supervisor.fileno()]):
            _, descriptors, _, _ = socket.recv_fds(supervisor, 1, 1)
            if not descriptors:
                break
            channel = socket.socket(fileno=descriptors[0])
            if not (pid := os.fork()):
                signal.set_wakeup_fd(-1)
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                child_ended.close()
                for inherited in (supervisor, *channels.values()):
                    inherited.close()
                _be_child(channel)
            channels[pid] = channel
        while channels and (ended := os.waitpid(-1, os.WNOHANG))[0]:
            with channels.pop(ended[0]) as channel:
                send(channel, exit=os.waitstatus_to_exitcode(ended[1]))
    for pid in channels:  # they have seen the supervisor go too, and are closing their files
        os.waitpid(pid, 0)
    os._exit(0)  # unloading the modules would only keep the supervisor waiting


if __name__ == "__main__":
    main()
