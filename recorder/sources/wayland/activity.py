"""Tells the pointer's moves from other changes, where the compositor draws the pointer.

Such a compositor does not say where the pointer is, but it does say when someone uses the mouse.
A change of the pointer's size at that time is taken for a move.
"""

import time

from recorder.media.frame import Damage
from recorder.media.geometry import joined
from recorder.sources.wayland import protocol
from recorder.sources.wayland.desktop import Desktop

_IDLE_AFTER_MS = 10
_LINGER = 1.0  # A move may be captured this many seconds after it was made.
_LONGEST_STROKE = 10.0  # While a program inhibits idling, the end of the input is not reported.
_LARGEST_POINTER = 160  # in pixels, with its old and its new place side by side
_NEAR = 16


class UserActivity:
    """Follows the compositor's idle notifications. Without those, it finds no move."""

    def __init__(self, desktop: Desktop) -> None:
        self._active_until = 0.0
        if not desktop.version(protocol.WL_SEAT):
            return
        wire, seat = desktop.connection, desktop.bind(protocol.WL_SEAT, 1)
        if version := desktop.version(protocol.IDLE_NOTIFIER):
            notifier = desktop.bind(protocol.IDLE_NOTIFIER, 2)
            request = "get_input_idle_notification" if version > 1 else "get_idle_notification"
            notification = wire.new(protocol.IDLE_NOTIFICATION, self._on_event)
            wire.send(notifier, request, notification, _IDLE_AFTER_MS, seat)
        elif desktop.version(protocol.KDE_IDLE):
            notifier = desktop.bind(protocol.KDE_IDLE, 1)
            notification = wire.new(protocol.KDE_IDLE_TIMEOUT, self._on_event)
            wire.send(notifier, "get_idle_timeout", notification, seat, _IDLE_AFTER_MS)

    def _on_event(self, event: str, body: bytes) -> None:
        now = time.monotonic()
        if event == "resumed":
            self._active_until = now + _LONGEST_STROKE
        else:
            self._active_until = min(self._active_until, now + _LINGER)

    def is_pointer_move(self, damage: Damage, now: float) -> bool:
        if not damage or now > self._active_until:
            return False
        places = joined(damage, _NEAR)
        return len(places) <= 2 and all(max(place.size) <= _LARGEST_POINTER for place in places)
