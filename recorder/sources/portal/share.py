"""Keeps a canvas equal to what the user has agreed to share."""

import logging
import math
import select
import time
from collections.abc import Callable
from contextlib import ExitStack, closing

from msgspec.structs import replace

from recorder.config.spec import SourceSpec
from recorder.errors import CaptureError
from recorder.media.frame import Frame, Pointer, size_of
from recorder.media.geometry import Rect
from recorder.sources.base import CancelToken, Monitor, SourceEnded
from recorder.sources.mosaic import Mosaic, Tile
from recorder.sources.portal.session import Choice, Portal, WrongChoice, share_ended
from recorder.sources.portal.stream import PipeWire, Stream, load_libpipewire
from recorder.sources.wayland.desktop import Desktop
from recorder.sources.wayland.ping import Ping
from recorder.system.liveness import PIPEWIRE_DEADLINE
from recorder.system.wakeup import Wakeup

_NUDGE_SECONDS = 2.0
_IN_FLIGHT_SECONDS = 0.1  # A stream cannot be asked. What was just drawn arrives within this.

log = logging.getLogger(__name__)


class Share:
    """One screen share: a session of the portal, and its PipeWire streams."""

    def __init__(
        self,
        desktop: Desktop | None,
        spec: SourceSpec,
        choice: Choice,
        set_frozen: Callable[[bool], None],
        cancel: CancelToken,
    ) -> None:
        """Opens the share. `desktop` names the monitors, and tells if the compositor has gone."""
        load_libpipewire()  # If it is missing, the user must not be asked first.
        self.pointer: Pointer | None = None
        self._desktop = desktop
        self._ping = Ping(desktop.connection, set_frozen) if desktop else None
        with ExitStack() as parts:
            self._wakeup = parts.enter_context(closing(Wakeup()))
            self._portal = parts.enter_context(closing(Portal(cancel)))
            self._portal.wait_until_unlocked()  # Asking a locked desktop would use the consent up.
            shared = self._portal.share(choice, spec.cursor)
            try:
                places = choice.places(shared)
            except WrongChoice:
                self._portal.forget_choice()
                raise
            self._pipewire = parts.enter_context(closing(PipeWire(self._portal.open_pipewire())))
            self._streams = {
                Stream(self._pipewire, one.node, spec.fps, self._wakeup.set): place
                for one, place in zip(shared, places, strict=True)
            }
            self._news = parts.enter_context(select.epoll())
            self._news.register(self._wakeup, select.EPOLLIN)
            self._news.register(self._portal, select.EPOLLIN)
            if desktop:
                self._news.register(desktop.connection, select.EPOLLIN)
            self._wait_for_pictures(cancel)
            self._tiles: dict[Stream, Tile] = {}
            with self._pipewire:
                self._measure()
            monitors = [Monitor(tile.name, tile.logical) for tile in self._tiles.values()]
            self.mosaic = Mosaic(replace(spec, monitor=None), monitors)
            self.description = f"portal {choice.name}{self.mosaic.description}"
            self._paint()
            self._parts = parts.pop_all()

    def _wait_for_pictures(self, cancel: CancelToken) -> None:
        give_up = time.monotonic() + PIPEWIRE_DEADLINE
        nudge_at = time.monotonic() + _NUDGE_SECONDS
        while missing := [stream for stream in self._streams if stream.picture is None]:
            if time.monotonic() > nudge_at:
                nudge_at += _NUDGE_SECONDS
                log.info("PipeWire has sent no first picture, so the stream is restarted")
                for stream in missing:
                    self._pipewire.restart(stream)
            self._raise_failures()
            causes = [stream.ended for stream in self._streams if stream.ended]
            if causes or time.monotonic() > give_up:
                cause = causes[0] if causes else "is wireplumber running?"
                raise CaptureError(f"PipeWire gives no picture of the screen: {cause}")
            cancel.wait(0.1, [self._wakeup.fileno()])
            self._wakeup.clear()

    def _raise_failures(self) -> None:
        for stream in self._streams:
            if stream.failure:
                raise stream.failure

    def fileno(self) -> int:
        return self._news.fileno()

    def poll(self, now: float) -> float:
        self._wakeup.clear()
        self._raise_failures()
        try:
            self._portal.check()
            if all(stream.ended for stream in self._streams):
                raise share_ended()
        except SourceEnded:
            if self._desktop:  # If the compositor has gone too, that is the reason.
                self._desktop.connection.round_trip(0.5)
            raise
        if self._desktop and self._ping:
            self._desktop.connection.dispatch()
            self._ping.poll(now)
        news = any(s.has_news or (s.ended and s in self._tiles) for s in self._streams)
        return now if news else math.inf

    def _measure(self) -> None:
        for stream, logical in self._streams.items():
            if stream.ended:
                self._tiles.pop(stream, None)
            elif stream.picture is not None:
                size, before = size_of(stream.picture), self._tiles.get(stream)
                if before is None:
                    right = max((tile.logical.right for tile in self._tiles.values()), default=0)
                    self._tiles[stream] = Tile("", logical or Rect(right, 0, *size), size)
                elif before.size != size:
                    resized = size.rect.scaled(before.size, before.logical.size)
                    self._tiles[stream] = Tile("", resized.moved(*before.logical[:2]), size)

    def wait_for_news(self) -> None:
        self._wakeup.clear()
        self._wakeup.wait(_IN_FLIGHT_SECONDS)

    def capture(self, now: float) -> Frame:
        self._paint()
        return self.mosaic.canvas.frame(now, self.pointer)

    def _paint(self) -> None:
        with self._pipewire:
            self._measure()
            if not self._tiles:
                return
            is_rearranged, self.pointer = self.mosaic.arrange(self._tiles), None
            for stream in self._streams:
                self.pointer = self.pointer or self.mosaic.place_pointer(stream, stream.pointer)
                is_due, stream.has_news = stream.is_new or is_rearranged, False
                if is_due and stream.picture is not None and self.mosaic.shows(stream):
                    self.mosaic.paint(stream, stream.picture, stream.format, None)
                    stream.is_new = False

    def close(self) -> None:
        self._parts.close()
