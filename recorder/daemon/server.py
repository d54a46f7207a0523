"""The daemon's main loop. It alone touches the sockets, and it never waits for a request."""

import contextlib
import logging
import math
import os
import queue
import signal
import sys
import threading
import time
from collections.abc import Callable, Mapping
from functools import partial

import zmq

from recorder.config import layers, paths
from recorder.config.options import DaemonOptions
from recorder.daemon.connections import Connections
from recorder.daemon.dispatcher import Dispatcher
from recorder.daemon.remote import RemotePolicy
from recorder.daemon.service import VERBS, Service
from recorder.daemon.sockets import CONTROLLER, Sockets
from recorder.daemon.systemd import SystemdNotifier
from recorder.daemon.verbs import Caller
from recorder.errors import RecorderError, StateError, explain
from recorder.results import Reason
from recorder.rpc import protocol
from recorder.rpc.protocol import Request
from recorder.system import logs
from recorder.system.channel import to_json
from recorder.system.liveness import REPLY_GRACE
from recorder.system.signals import STOP_SIGNALS
from recorder.system.wakeup import Wakeup
from recorder.version import __version__

_MAX_ENVELOPE_FRAMES = 4
_CHECK_SECONDS = 1.0
log = logging.getLogger(__name__)


class Server:
    """Receives requests, has other threads carry them out, and sends the replies and events."""

    def __init__(self, given: Mapping[str, object], detached: bool = False) -> None:
        self._detached = detached  # whether standard error is the log in the runtime folder
        layers.merged({})  # This reports a wrong config file now, not at the first start.
        options = DaemonOptions.parse(layers.for_daemon(given))
        logs.log_to_stderr(logging.DEBUG if options.verbose else logging.INFO)
        logs.log_uncaught_exceptions()
        if options.output_folder:
            os.environ[paths.OUTPUT_FOLDER_VARIABLE] = options.output_folder
        self._notifier = SystemdNotifier()
        self._sockets = Sockets(options)
        self._connections = Connections([*self._sockets.control, *self._sockets.events])
        self._wakeup = Wakeup()
        self._callbacks: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        self._dispatcher = Dispatcher()
        self._exit_by: float | None = None
        self._quitting = False
        signal.set_wakeup_fd(self._wakeup.signal_descriptor())
        for number in STOP_SIGNALS:
            signal.signal(number, lambda *_: self._quit(Reason.SIGNAL))
        self._service = Service(
            lambda event: self._call_soon(self._publish, event), RemotePolicy(options)
        )

    def run(self) -> None:
        poller, sockets = zmq.Poller(), self._sockets
        sources = (*sockets.control, *self._connections.monitors, sockets.zap_handler)
        for source in (*filter(None, sources), self._wakeup.fileno()):
            poller.register(source, zmq.POLLIN)
        log.info("recorderd %s listens in %s", __version__, sockets.folder)
        self._notifier.notify("READY=1")
        watchdog_interval = self._notifier.watchdog_interval
        interval, next_check = min(watchdog_interval or math.inf, _CHECK_SECONDS), 0.0
        while not self._done():
            if time.monotonic() >= next_check:
                if watchdog_interval:
                    self._notifier.notify("WATCHDOG=1")
                self._stay_reachable()
                next_check = time.monotonic() + interval
            timeout = max(1, int((next_check - time.monotonic()) * 1000))
            for ready, _ in poller.poll(5 if self._exit_by else timeout):
                if ready is sockets.zap_handler:
                    sockets.admit_or_refuse()
                elif ready in sockets.control:
                    self._receive(ready)
                elif ready in self._connections.monitors:
                    self._connections.update()
                else:
                    self._wakeup.clear()
            while not self._callbacks.empty():
                self._callbacks.get()()
        self._connections.close()
        sockets.close()
        self._service.close()

    def _stay_reachable(self) -> None:
        """Replaces lost sockets, or else quits. A daemon out of reach must not record on."""
        if self._quitting or self._exit_by:
            return
        try:
            if self._service.holds_nothing and not self._sockets.folder.parent.exists():
                raise StateError(f"{self._sockets.folder.parent} has gone")
            if self._sockets.stay_reachable():
                if self._detached:
                    with open(self._sockets.folder / "daemon.log", "ab") as file:
                        os.dup2(file.fileno(), sys.stderr.fileno())
                log.warning("its sockets had gone, so it listens anew in %s", self._sockets.folder)
        except (RecorderError, OSError) as error:
            log.warning("it quits, since no command can reach it: %s", error)
            self._quit(Reason.ORPHANED)

    def _done(self) -> bool:
        if self._exit_by is None:
            return False
        has_answered_all = self._dispatcher.idle and self._callbacks.empty()
        return has_answered_all or time.monotonic() > self._exit_by

    def _call_soon(self, callback: Callable[..., object], *arguments: object) -> None:
        """Has the main loop call this. Any thread may ask."""
        self._callbacks.put(partial(callback, *arguments))
        self._wakeup.set()

    def _quit(self, reason: Reason) -> None:
        def stop_and_exit() -> None:
            self._service.stop_all(reason)
            self._call_soon(self._begin_exit)

        if not self._quitting:
            self._quitting = True
            self._call_soon(threading.Thread(target=stop_and_exit).start)

    def _begin_exit(self) -> None:
        self._notifier.notify("STOPPING=1")
        self._sockets.vacate()
        self._exit_by = time.monotonic() + REPLY_GRACE

    def _publish(self, event: dict[str, object]) -> None:
        for socket in self._sockets.events:
            socket.send(to_json(event))

    def _receive(self, socket: zmq.Socket[bytes]) -> None:
        frames, descriptor, is_remote = [socket.recv()], -1, socket is self._sockets.remote
        only_watches = is_remote
        while socket.rcvmore:
            frame = socket.recv(copy=False)
            if len(frames) < _MAX_ENVELOPE_FRAMES + 2:  # That is enough to refuse it.
                frames.append(frame.bytes)
                descriptor = int(frame.get(zmq.SRCFD))
                only_watches = is_remote and frame.get("User-Id") != CONTROLLER
        gone = self._connections.begin_request(descriptor)
        # REQ ends its envelope with an empty frame. DEALER need not.
        front = frames[: min(_MAX_ENVELOPE_FRAMES, len(frames) - 1)]
        split = front.index(b"") + 1 if b"" in front else 1
        envelope = frames[:split]

        def reply(message: bytes | None) -> None:
            if message:
                self._call_soon(socket.send_multipart, [*envelope, message])
            self._call_soon(self._connections.end_request, descriptor)

        request = protocol.parse_request(frames[split:])
        if isinstance(request, bytes):
            reply(request)
            return
        try:
            caller = Caller(is_remote, gone if request.wants_reply else None, False, only_watches)
            work = partial(self._answer, request, reply, split > 1, caller)
            is_urgent = request.method in VERBS and VERBS[request.method].is_urgent
            self._dispatcher.submit((socket, envelope[0]), is_urgent, work)
        except StateError as error:
            reply(protocol.error_reply(request.id, error, (), request.asks_version))

    def _answer(
        self,
        request: Request,
        reply: Callable[[bytes | None], None],
        must_reply: bool,
        caller: Caller,
    ) -> None:
        # The log names the daemon's files and settings, so a remote client does not get it.
        with contextlib.ExitStack() as stack:
            wants_log = request.verbose and not caller.is_remote
            lines = stack.enter_context(logs.capturing()) if wants_log else []
            try:
                result = self._service.handle(
                    caller, request.method, request.params, request.deadline
                )
                if request.method == "quit":
                    self._call_soon(self._begin_exit)
                message = protocol.result_reply(request.id, result, lines, request.asks_version)
            except Exception as failure:
                error = explain(failure)
                log.info("%.40r failed: %s", request.method, error)
                message = protocol.error_reply(request.id, error, lines, request.asks_version)
        # A notification has no reply, but a REQ socket is stuck until it gets one.
        reply(message if request.wants_reply or must_reply else None)
