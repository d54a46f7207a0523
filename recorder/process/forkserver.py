"""The fork server: a process with the heavy modules loaded, which forks a child for each job.

A fork takes milliseconds where the imports take a third of a second, and the children share
those pages. Run as `python -m recorder.process.forkserver DESCRIPTOR`.
"""

import contextlib
import gc
import importlib
import json
import os
import signal
import socket
import sys
import traceback
from typing import NoReturn

from recorder.errors import CaptureError
from recorder.process.job import run_job
from recorder.process.messages import Exited, Stop, ToChild, decode
from recorder.results import Reason
from recorder.system.channel import send, to_json
from recorder.system.gpus import usable_gpus
from recorder.system.wakeup import Wakeup

# A frame takes the GIL a dozen times, and waits this long each time that another thread has it.
_GIL_SECONDS = 0.0005


def _preload() -> None:
    # GLFW is not among them, because its import settles on X11 or Wayland.
    modules = [
        "recorder.sources.x11.source",
        "recorder.sources.x11.overview",
        "recorder.sources.wayland.source",
    ]
    if usable_gpus():
        modules.append("recorder.gl.ring")
    for module in modules:
        with contextlib.suppress(CaptureError):  # The job that needs the module will say why.
            importlib.import_module(module)
    # msgspec builds its decoder for a type on first use, which each child would otherwise repeat.
    decode(json.loads(to_json(Stop(Reason.STOP))), ToChild)
    gc.freeze()  # A child's first collection would otherwise copy every shared page.


def _be_child(connection: socket.socket, memory: int | None) -> NoReturn:
    status = 0
    sys.setswitchinterval(_GIL_SECONDS)
    try:
        run_job(connection, memory)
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
            _, descriptors, _, _ = socket.recv_fds(supervisor, 1, 2)
            if not descriptors:
                break
            channel = socket.socket(fileno=descriptors[0])
            memory = descriptors[1] if descriptors[1:] else None
            if not (pid := os.fork()):
                signal.set_wakeup_fd(-1)
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                child_ended.close()
                for inherited in (supervisor, *channels.values()):
                    inherited.close()
                _be_child(channel, memory)
            if memory is not None:
                os.close(memory)
            channels[pid] = channel
        while channels and (ended := os.waitpid(-1, os.WNOHANG))[0]:
            # A supervisor that has had the child's last word no longer listens.
            with channels.pop(ended[0]) as channel, contextlib.suppress(OSError):
                channel.setblocking(False)
                send(channel, Exited(os.waitstatus_to_exitcode(ended[1])))
    for pid in channels:  # They have seen the supervisor go too, and are closing their files.
        os.waitpid(pid, 0)
    os._exit(0)  # Unloading the modules would only keep the supervisor waiting.


if __name__ == "__main__":
    main()
