"""Notices a compositor that has frozen. A still screen sends nothing either, so it is asked."""

from collections.abc import Callable

from recorder.sources.wayland import protocol
from recorder.sources.wayland.wire import DISPLAY, Connection
from recorder.system.liveness import DISPLAY_WARNING

_INTERVAL = 1.0


class Ping:
    """Asks the compositor for an answer each second, and reports whether that is overdue."""

    def __init__(self, connection: Connection, set_frozen: Callable[[bool], None]) -> None:
        self._connection, self._set_frozen = connection, set_frozen
        self._asked_at, self._is_waiting = 0.0, False

    def poll(self, now: float) -> None:
        """Asks again, or reports a late answer. Call it after the connection's `dispatch`."""
        if self._is_waiting and now - self._asked_at >= DISPLAY_WARNING:
            self._set_frozen(True)
        elif not self._is_waiting and now - self._asked_at >= _INTERVAL:
            callback = self._connection.new(protocol.WL_CALLBACK, self._on_answer)
            self._connection.send(DISPLAY, "sync", callback)
            self._connection.flush()
            self._asked_at, self._is_waiting = now, True

    def _on_answer(self, *_: object) -> None:
        self._is_waiting = False
        self._set_frozen(False)
