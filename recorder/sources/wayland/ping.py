"""Notices a compositor that has frozen. A still screen sends nothing either, so it is asked."""

from recorder.sources.base import NOT_ANSWERING
from recorder.sources.wayland import protocol
from recorder.sources.wayland.wire import DISPLAY, Connection
from recorder.system.liveness import DISPLAY_WARNING
from recorder.system.logs import Warnings

_INTERVAL = 1.0


class Ping:
    def __init__(self, connection: Connection, warnings: Warnings) -> None:
        self._connection, self._warnings = connection, warnings
        self._asked_at = 0.0
        self._is_waiting = self._has_warned = False

    def poll(self, now: float) -> None:
        """Call it after the connection's `dispatch`."""
        if self._is_waiting and now - self._asked_at >= DISPLAY_WARNING:
            self._warnings.add(NOT_ANSWERING)
            self._has_warned = True
        elif not self._is_waiting and now - self._asked_at >= _INTERVAL:
            callback = self._connection.new(protocol.WL_CALLBACK, self._on_answer)
            self._connection.send(DISPLAY, "sync", callback)
            self._connection.flush()
            self._asked_at, self._is_waiting = now, True

    def _on_answer(self, *_: object) -> None:
        if self._has_warned:
            self._warnings.remove(NOT_ANSWERING)
        self._is_waiting = self._has_warned = False
