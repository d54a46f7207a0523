"""Starts a job's process, asks it things, hears its events, and kills it if it hangs."""

import contextlib
import contextvars
import itertools
import logging
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import Future
from functools import partial
from typing import Any, Generic, TypeVar, cast

from recorder.errors import RecorderError, StateError, explain
from recorder.process import messages
from recorder.process.messages import Call
from recorder.results import Reason
from recorder.system import channel, liveness, logs
from recorder.system.signals import STOP_SIGNALS

R = TypeVar("R")
T = TypeVar("T")
log = logging.getLogger(__name__)


class ForkServer:
    """The supervisor's end of `forkserver`. It starts a new one if that has died or stalled."""

    def __init__(self, own_session: bool = False, shares_stdout: bool = False) -> None:
        """Starts it. With `own_session`, a Ctrl-C in our terminal does not reach the jobs."""
        self._stdout = None if shares_stdout else subprocess.DEVNULL
        self._own_session = own_session
        self._lock = threading.Lock()
        self._retired: list[subprocess.Popen[bytes]] = []
        self._start()

    def _start(self) -> None:
        self._socket, theirs = channel.socket_pair()
        self._socket.setblocking(False)
        # The mask is inherited, so no signal can end a recording before it is ready to close.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "recorder.process.forkserver", str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=self._stdout,
                # numpy would start a thread for each core, and threads do not survive a fork.
                env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
                start_new_session=self._own_session,
            )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            theirs.close()

    def _replace(self) -> None:
        self._hang_up()
        self._retired = [one for one in (*self._retired, self._process) if one.poll() is None]
        self._start()

    def fork(self, memory: int | None) -> tuple[socket.socket, int]:
        """Returns the connection to a new child, and the id of the process that will fork it."""
        ours, theirs = channel.socket_pair()
        descriptors = [theirs.fileno()] if memory is None else [theirs.fileno(), memory]
        with self._lock, theirs:
            try:
                socket.send_fds(self._socket, [b"!"], descriptors)
            except OSError as error:
                log.warning("the fork server has failed (%s), so a new one is started", error)
                self._replace()
                socket.send_fds(self._socket, [b"!"], descriptors)
            return ours, self._process.pid

    def retire(self, pid: int) -> None:
        """Sends later jobs to a new fork server. The old one ends when its children have."""
        with self._lock:
            if pid == self._process.pid:
                self._replace()

    def _hang_up(self) -> None:
        # Closing is not enough, since a fork of the caller may hold the descriptor too.
        with self._socket, contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._hang_up()
        for process in (*self._retired, self._process):
            try:
                process.wait(liveness.EXIT_GRACE)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()


def _crash(status: int | None) -> RecorderError:
    if status is None:
        return RecorderError("its process ended unexpectedly")
    if status < 0:
        return RecorderError(f"its process was killed by {signal.Signals(-status).name}")
    return RecorderError(f"its process ended unexpectedly, with status {status}")


class JobProcess(Generic[R]):
    """Runs one job in a child process, and listens to it on a thread. Any thread may use it."""

    def __init__(
        self,
        fork_server: ForkServer,
        task: Call[R],
        session: dict[str, str] | None,
        verbose: bool = False,
        memory: int | None = None,
    ) -> None:
        """Forks the process. It gets a copy of `memory`, a replay buffer's descriptor."""
        self.ended = threading.Event()
        self.error: RecorderError | None = None
        self._result: R | None = None
        self._fork_server, self._task = fork_server, task
        self._job = messages.Job(cast(messages.Task, task), session, verbose or logs.is_verbose())
        self._pid: int | None = None
        self._is_killed = False
        self._ids = itertools.count(1)
        self._lock = threading.Lock()  # guards the two fields below
        self._waiting: dict[int, tuple[Call[Any], Future[Any]]] = {}
        self._over = False
        self._connection, self._parent_pid = fork_server.fork(memory)
        self._connection.settimeout(liveness.PROBE_INTERVAL)
        # In a copy of the context, the job's log lines reach the request that caused them.
        listen = partial(contextvars.copy_context().run, self._listen)
        threading.Thread(target=listen, name="supervisor", daemon=True).start()

    @property
    def unanswered(self) -> int:
        return len(self._waiting)

    def outcome(self) -> R:
        self.ended.wait()
        if self.error:
            raise self.error
        return cast(R, self._result)

    def ask(self, command: Call[T]) -> Future[T]:
        future: Future[T] = Future()
        with self._lock:
            if self._over:
                future.set_exception(self._gone())
                return future
            self._waiting[request_id := next(self._ids)] = command, future
        try:
            self._send(messages.Request(request_id, cast(messages.Command, command)))
        except RecorderError as error:
            self._settle(messages.Reply(request_id, failure=messages.Failure.of(error)))
        return future

    def _send(self, message: messages.ToChild) -> None:
        try:
            channel.send(self._connection, message)
        except OSError as error:
            # If the process has gone, the listening thread reports how.
            if not isinstance(error, ConnectionError) and not self._over:
                raise RecorderError(f"its process takes no request: {error}") from None

    def send_stop(self, reason: Reason, discard: bool = False) -> None:
        """Tells the process to stop. It takes no lock, so a signal handler may call it."""
        self._signal(signal.SIGCONT)  # A stopped process could not close its files.
        self._send(messages.Stop(reason, discard))

    def _signal(self, number: int) -> None:
        if self._pid and not self._over:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self._pid, number)

    def _gone(self) -> RecorderError:
        return StateError("the recording has ended" + (f": {self.error}" if self.error else ""))

    def ping(self) -> Future[Any]:
        return self.ask(messages.GetStatus())

    def _on_notice(self, notice: messages.Notice) -> None:
        """Lets a subclass handle an event. Only recordings send those."""

    def _on_end(self, result: R | None, lost: Reason | None) -> None:
        """Lets a subclass handle the end. `lost` says why the process gave no result."""

    def _listen(self) -> None:
        lost: Reason | None = Reason.CRASHED
        try:
            lost = self._converse()
        except Exception as error:
            self.kill()
            if isinstance(error, liveness.Hung):
                lost = Reason.HUNG
            if isinstance(error, OSError):
                error = RecorderError(f"its answer could not be read: {error}")
            self.error = explain(error)
        finally:
            with self._lock:
                waiting, self._waiting, self._over = self._waiting, {}, True
                self._connection.close()
            self._on_end(self._result, lost)
            self.ended.set()
            for _, future in waiting.values():
                future.set_exception(self._gone())

    def _converse(self) -> Reason | None:
        while True:
            match message := self._next_message():
                case messages.Ready(pid):
                    self._pid = pid
                    if self._is_killed:
                        self.kill()
                    self._send(self._job)
                case messages.Reply():
                    self._settle(message)
                case messages.LogLine():
                    self._log(message)
                case messages.Notice():
                    self._on_notice(message)
                case messages.Done(result, failure):
                    self._result = None if result is None else self._task.read_result(result)
                    self.error = failure.as_error() if failure else None
                    return None
                case _:
                    self.error = _crash(message.status if message else None)
                    return Reason.CRASHED

    def _log(self, line: messages.LogLine) -> None:
        logger = logging.getLogger(line.logger)
        if self._job.verbose or logger.isEnabledFor(line.level):
            # With several jobs in one log, the id tells them apart.
            text = f"[{self._pid}] {line.text}" if logger.isEnabledFor(logging.INFO) else line.text
            logger.handle(logging.LogRecord(line.logger, line.level, "", 0, text, None, None))

    def _next_message(self) -> messages.ToSupervisor | None:
        """Returns a message, or None if the process has gone. Raises Hung if it stays silent."""
        stall, stopped_seconds = liveness.Stall(), 0.0
        ping: Future[Any] | None = None
        while True:
            with contextlib.suppress(TimeoutError):
                value = channel.receive(self._connection)
                return None if value is None else messages.decode(value, messages.ToSupervisor)
            ping = ping or self.ping()
            sample = liveness.sample_process(self._pid or self._parent_pid)
            # Until the fork server has done its imports, any CPU time that it uses is progress.
            progress = None if self._pid else sample.cpu_seconds
            silence = stall.update(progress, sample, time.monotonic())
            stopped_seconds = stopped_seconds + liveness.PROBE_INTERVAL if sample.stopped else 0.0
            if max(silence, stopped_seconds) < liveness.PROCESS_DEADLINE:
                continue
            if not self._pid:
                self._fork_server.retire(self._parent_pid)
                raise liveness.Hung(
                    f"the fork server did not answer for {liveness.PROCESS_DEADLINE:.0f} s, "
                    "so nothing was begun; try again"
                )
            if not sample.stopped:
                raise liveness.Hung(
                    f"its process did not answer for {liveness.PROCESS_DEADLINE:.0f} s "
                    "and was killed"
                )
            # Ctrl-Z would have stopped us too. A process that is stopped alone just misses footage.
            log.warning("process %d was stopped, and is told to continue", self._pid)
            self._signal(signal.SIGCONT)

    def kill(self) -> None:
        """Kills the process and waits, so that it does nothing after its failure is reported."""
        self._is_killed = True  # It may not have told its id yet.
        self._signal(signal.SIGKILL)
        give_up = time.monotonic() + liveness.EXIT_GRACE
        while self._pid and os.path.exists(f"/proc/{self._pid}") and time.monotonic() < give_up:
            time.sleep(0.01)

    def _settle(self, reply: messages.Reply) -> None:
        with self._lock:
            waiting = self._waiting.pop(reply.id, None)
        if waiting is None:
            return
        command, future = waiting
        if reply.failure:
            future.set_exception(reply.failure.as_error())
        else:
            future.set_result(command.read_result(reply.result))
