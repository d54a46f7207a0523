"""As process 1 of a container, we inherit every orphan, and signals have no default action."""

import contextlib
import os
import signal

from recorder.channel import STOP_SIGNALS

_FROM_THE_TERMINAL = 0x80  # SI_KERNEL: the whole process group has had it already


def shell_status(status: int) -> int:
    return status if status >= 0 else 128 - status


def leave_process_1() -> None:
    """Returns in a child. Process 1 stays behind to reap and to pass signals on."""
    awaited = {signal.SIGCHLD, *STOP_SIGNALS}
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    if not (child := os.fork()):
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        return
    while True:
        received = signal.sigwaitinfo(awaited)
        if received.si_signo != signal.SIGCHLD and received.si_code != _FROM_THE_TERMINAL:
            os.kill(child, received.si_signo)
        with contextlib.suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == child:
                    os._exit(shell_status(os.waitstatus_to_exitcode(ended[1])))
