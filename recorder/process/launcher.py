"""The supervisor's end of the launcher process."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import threading

from recorder.system.channel import socket_pair
from recorder.system.signals import STOP_SIGNALS


class Launcher:
    def __init__(self, own_session: bool = False) -> None:
        """With `own_session`, a Ctrl-C in the caller's terminal does not reach the recordings."""
        self._own_session = own_session
        self._lock = threading.Lock()
        self._start()

    def _start(self) -> None:
        self._socket, theirs = socket_pair()
        # The mask is inherited, so no signal can end a recording before it is ready to close.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "recorder.process.forkserver", str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                # numpy would start a thread for each core, and threads do not survive a fork.
                env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
                start_new_session=self._own_session,
            )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            theirs.close()

    def fork(self) -> socket.socket:
        """The channel to a new child."""
        ours, theirs = socket_pair()
        with self._lock, theirs:
            if self._process.poll() is not None:
                self._socket.close()
                self._start()
            with contextlib.suppress(OSError):  # it died just now, and the channel will say so
                socket.send_fds(self._socket, [b"!"], [theirs.fileno()])
        return ours

    def close(self) -> None:
        # Shut down, not only closed: a fork of the caller may hold the descriptor too.
        with self._socket, contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        try:
            self._process.wait(2)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
