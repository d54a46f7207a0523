"""The signals that end a recording, and how process 1 of a container handles them."""

import contextlib
import os
import signal

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
_SI_KERNEL = 0x80  # The terminal sent the signal, so the whole process group has it already.


def shell_status(status: int) -> int:
    """Returns the exit status as a shell reports it: 128 plus the signal that killed it."""
    return status if status >= 0 else 128 - status


def leave_process_1() -> None:
    """Forks, and returns in the child.

    Process 1 inherits every orphan, and its signals have no default action. So the parent stays
    behind to reap orphans and to pass signals on.
    """
    awaited = {signal.SIGCHLD, *STOP_SIGNALS}
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    if not (child := os.fork()):
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        return
    while True:
        received = signal.sigwaitinfo(awaited)
        if received.si_signo != signal.SIGCHLD and received.si_code != _SI_KERNEL:
            os.kill(child, received.si_signo)
        with contextlib.suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == child:
                    os._exit(shell_status(os.waitstatus_to_exitcode(ended[1])))
