"""Notices when a client goes, and limits the connections: libzmq aborts with no descriptor left."""

import contextlib
import os
import resource
import socket
import threading
from collections import Counter
from collections.abc import Iterable

import zmq
from zmq.utils.monitor import recv_monitor_message

MAX_CONNECTIONS = 4096


def _hang_up(descriptor: int) -> None:
    with contextlib.suppress(OSError), socket.socket(fileno=os.dup(descriptor)) as connection:
        if connection.getsockname():  # If the number has been reused for a channel, it has no name.
            connection.shutdown(socket.SHUT_RDWR)


class Connections:
    """Tracks the clients. Past the limit it drops the longest idle, so a `stop` always gets in."""

    def __init__(self, sockets: Iterable[zmq.Socket[bytes]]) -> None:
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        # The rest is for recordings, and for connections that come faster than we look.
        self._limit = min(MAX_CONNECTIONS, most // 4)
        self._sockets = list(sockets)
        self._busy: Counter[int] = Counter()
        # Each monitored socket's connections by descriptor, the longest idle first. A
        # connection's event is set once it has gone.
        self.monitors: dict[zmq.Socket[bytes], dict[int, threading.Event]] = {}
        for number, one in enumerate(self._sockets):
            address = f"inproc://connections-{number}"
            one.monitor(address, zmq.EVENT_ACCEPTED | zmq.EVENT_DISCONNECTED)
            monitor = one.context.socket(zmq.PAIR)
            monitor.rcvhwm = 0  # A full queue would block libzmq's own thread.
            monitor.connect(address)
            self.monitors[monitor] = {}

    def begin_request(self, descriptor: int) -> threading.Event:
        """Marks a connection as busy. Returns an event that is set once that has gone."""
        self._busy[descriptor] += 1
        self.update()
        for known in self.monitors.values():
            if descriptor in known:
                known[descriptor] = known.pop(descriptor)
                return known[descriptor]
        (gone := threading.Event()).set()
        return gone

    def end_request(self, descriptor: int) -> None:
        self._busy -= Counter([descriptor])

    def update(self) -> None:
        for monitor, known in self.monitors.items():
            for _ in range(self._limit):
                if not monitor.poll(0):
                    break
                event = recv_monitor_message(monitor)
                if gone := known.pop(descriptor := int(event["value"]), None):
                    gone.set()
                if event["event"] == zmq.EVENT_ACCEPTED:
                    known[descriptor] = threading.Event()
        while sum(map(len, self.monitors.values())) > self._limit:
            crowded = max(self.monitors.values(), key=len)
            idle = (one for one in crowded if one not in self._busy)
            crowded.pop(descriptor := next(idle, next(iter(crowded)))).set()
            _hang_up(descriptor)

    def close(self) -> None:
        for one in self._sockets:
            one.disable_monitor()
