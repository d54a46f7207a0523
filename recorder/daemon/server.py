"""The daemon's main loop. It alone touches the sockets, and it never waits for a request."""

import contextlib
import logging
import os
import queue
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Hashable, Mapping
from functools import partial

import zmq

from recorder.config import layers, paths
from recorder.config.options import DaemonOptions
from recorder.daemon.remote import RemotePolicy
from recorder.daemon.service import Service
from recorder.daemon.sockets import Sockets
from recorder.daemon.systemd import Notifier
from recorder.errors import StateError, explain
from recorder.results import Reason
from recorder.rpc import protocol
from recorder.rpc.protocol import Request
from recorder.system import logs
from recorder.system.channel import to_json
from recorder.system.signals import STOP_SIGNALS
from recorder.system.wakeup import Wakeup
from recorder.version import __version__

MAX_WAITING = 256


class Dispatcher:
    """Runs requests: each client's in the order sent, and different clients' side by side."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._lines: dict[Hashable, deque[Callable[[], None]]] = {}

    @property
    def idle(self) -> bool:
        return not self._lines

    def submit(self, client: Hashable, work: Callable[[], None]) -> None:
        with self._lock:
            if sum(map(len, self._lines.values())) >= MAX_WAITING:
                raise StateError(f"the daemon is busy with {MAX_WAITING} requests; try again")
            line = self._lines.setdefault(client, deque())
            line.append(work)
            if len(line) == 1:
                threading.Thread(target=self._work_through, args=(client,), daemon=True).start()

    def _work_through(self, client: Hashable) -> None:
        line = self._lines[client]
        while True:
            line[0]()
            with self._lock:
                line.popleft()
                if not line:
                    del self._lines[client]
                    return


_MAX_ENVELOPE_FRAMES = 4
_LAST_REPLIES_SECONDS = 0.5
log = logging.getLogger(__name__)


class Server:
    def __init__(self, given: Mapping[str, object]) -> None:
        layers.merged({})  # This reports a wrong config file now, not at the first start.
        options = DaemonOptions.parse(layers.for_daemon(given))
        logs.log_to_stderr(logging.DEBUG if options.verbose else logging.INFO)
        logs.log_uncaught_exceptions()
        if options.output_folder:
            os.environ[paths.OUTPUT_FOLDER_VARIABLE] = options.output_folder
        self._notifier = Notifier()
        self._sockets = Sockets(options)
        self._wakeup = Wakeup()
        self._callbacks: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        self._dispatcher = Dispatcher()
        self._exit_by: float | None = None
        self._signalled = False
        signal.set_wakeup_fd(self._wakeup.signal_descriptor())
        for number in STOP_SIGNALS:
            signal.signal(number, self._on_signal)
        self._service = Service(
            lambda event: self._call_soon(self._publish, event), RemotePolicy(options)
        )

    def run(self) -> None:
        poller = zmq.Poller()
        for source in filter(
            None, (*self._sockets.control, self._sockets.zap_handler, self._wakeup.fileno())
        ):
            poller.register(source, zmq.POLLIN)
        log.info("recorderd %s listens in %s", __version__, paths.runtime_folder())
        self._notifier.notify("READY=1")
        interval, next_ping = self._notifier.watchdog_interval, 0.0
        while not self._done():
            if interval and time.monotonic() >= next_ping:
                self._notifier.notify("WATCHDOG=1")
                next_ping = time.monotonic() + interval
            timeout = max(1, int((next_ping - time.monotonic()) * 1000)) if interval else None
            for ready, _ in poller.poll(5 if self._exit_by else timeout):
                if ready is self._sockets.zap_handler:
                    self._sockets.admit_or_refuse()
                elif isinstance(ready, zmq.Socket):
                    self._receive(ready)
                else:
                    self._wakeup.clear()
            while not self._callbacks.empty():
                self._callbacks.get()()
        self._sockets.close()
        self._service.close()

    def _done(self) -> bool:
        if self._exit_by is None:
            return False
        return (
            self._dispatcher.idle and self._callbacks.empty()
        ) or time.monotonic() > self._exit_by

    def _call_soon(self, callback: Callable[..., object], *arguments: object) -> None:
        """Has the main loop call this. Any thread may ask."""
        self._callbacks.put(partial(callback, *arguments))
        self._wakeup.set()

    def _on_signal(self, *_: object) -> None:
        if not self._signalled:
            self._signalled = True
            self._call_soon(threading.Thread(target=self._quit_on_signal).start)

    def _quit_on_signal(self) -> None:
        self._service.stop_all(Reason.SIGNAL)
        self._call_soon(self._begin_exit)

    def _begin_exit(self) -> None:
        self._notifier.notify("STOPPING=1")
        self._sockets.vacate()
        self._exit_by = time.monotonic() + _LAST_REPLIES_SECONDS

    def _publish(self, event: dict[str, object]) -> None:
        for socket in self._sockets.events:
            socket.send(to_json(event))

    def _receive(self, socket: zmq.Socket[bytes]) -> None:
        frames = [socket.recv()]
        while socket.rcvmore:
            frame = socket.recv()
            if len(frames) < _MAX_ENVELOPE_FRAMES + 2:  # That is enough to refuse it.
                frames.append(frame)
        # REQ ends its envelope with an empty frame. DEALER need not.
        front = frames[: min(_MAX_ENVELOPE_FRAMES, len(frames) - 1)]
        split = front.index(b"") + 1 if b"" in front else 1
        envelope = frames[:split]

        def reply(message: bytes) -> None:
            self._call_soon(socket.send_multipart, [*envelope, message])

        request = protocol.parse_request(frames[split:])
        if isinstance(request, bytes):
            reply(request)
            return
        try:
            work = partial(self._answer, request, reply, split > 1, socket is self._sockets.remote)
            self._dispatcher.submit((socket, envelope[0]), work)
        except StateError as error:
            reply(protocol.error_reply(request.id, error))

    def _answer(
        self, request: Request, reply: Callable[[bytes], None], must_reply: bool, remote: bool
    ) -> None:
        # The log names the daemon's files and settings, so a remote client does not get it.
        with contextlib.ExitStack() as stack:
            lines = stack.enter_context(logs.capturing()) if request.verbose and not remote else []
            try:
                result = self._service.handle(
                    request.method, request.params, request.deadline, remote
                )
                if request.method == "quit":
                    self._call_soon(self._begin_exit)
                message = protocol.result_reply(request.id, result, lines)
            except Exception as failure:
                error = explain(failure)
                log.debug("%.40s failed: %s", request.method, error)
                message = protocol.error_reply(request.id, error, lines)
        # A notification has no reply, but a REQ socket is stuck until it gets one.
        if request.wants_reply or must_reply:
            reply(message)
