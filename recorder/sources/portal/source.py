"""Keeps a canvas equal to what the user has agreed to share."""

import math
import select
import time
from collections.abc import Hashable
from contextlib import ExitStack, closing
from dataclasses import replace

from recorder.errors import CaptureError
from recorder.geometry import Rect, Size, bounds
from recorder.options import Options
from recorder.sources.base import Opening, Screen, SourceEnded, check_region, pick_monitor
from recorder.sources.mosaic import Mosaic, Tile
from recorder.sources.portal import libpipewire
from recorder.sources.portal.session import Portal, Shared, share_ended
from recorder.sources.portal.stream import PipeWire, Stream
from recorder.sources.wayland.desktop import Desktop
from recorder.wakeup import Wakeup

_FIRST_PICTURE_SECONDS = 10.0
_CHECK_SECONDS = 0.9  # PipeWire may lose a frame, and its damage with it
_IN_FLIGHT_SECONDS = 0.1  # a stream cannot be asked; what was just drawn arrives within this


class PortalSource:
    x_display: str | None = None

    def __init__(self, desktop: Desktop | None, options: Options, opening: Opening) -> None:
        """`desktop` names the monitors, and tells when the compositor has gone."""
        libpipewire.load()  # before the user is asked anything
        self.notes: list[str] = []
        self._check_at = math.inf
        self._desktop, self._is_window = desktop, bool(options.window)
        screens = desktop.screens() if desktop else []
        monitor = pick_monitor(screens, options.monitor) if screens and options.monitor else None
        if screens and options.region:
            check_region(options.region, bounds(screen.rect for screen in screens))
        with ExitStack() as parts:
            self._wakeup = parts.enter_context(closing(Wakeup()))
            self._portal = parts.enter_context(closing(Portal(opening)))
            choice = f"window {options.window}" if options.window else "desktop"
            choice = (
                f"monitor {monitor.name if monitor else options.monitor}"
                if options.monitor
                else choice
            )
            shared = self._portal.share(
                choice, self._is_window, choice == "desktop", options.cursor
            )
            self._check_choice(shared, monitor, options.region)
            self._pipewire = parts.enter_context(closing(PipeWire(self._portal.open_pipewire())))
            self._streams = {
                Stream(self._pipewire, one.node, options.fps, self._wakeup.set): one
                for one in shared
            }
            self._news = parts.enter_context(select.epoll())
            self._news.register(self._wakeup, select.EPOLLIN)
            self._news.register(self._portal, select.EPOLLIN)
            if desktop:
                self._news.register(desktop.connection, select.EPOLLIN)
            self._wait_for_pictures(opening)
            self._tiles: dict[Stream, Tile] = {}
            with self._pipewire:
                self._measure()
            screens = [Screen(tile.name, tile.logical) for tile in self._tiles.values()]
            self._mosaic = Mosaic(replace(options, monitor=None), screens)
            self.canvas = self._mosaic.canvas
            self.description = f"portal {choice}{self._mosaic.description}"
            self.capture(time.monotonic())
            self._parts = parts.pop_all()

    def _check_choice(
        self, shared: list[Shared], monitor: Screen | None, region: Rect | None
    ) -> None:
        """The dialog picks, and a script must never get another monitor than it asked for."""
        places = [one.logical for one in shared if one.logical]
        if not shared:
            wrong = "nothing was shared"
        elif monitor and places and places[0][:2] != monitor.rect[:2]:
            wrong = f"another monitor than {monitor.name} was shared"
        elif region and places and not bounds(places).contains(region):
            wrong = f"region {region} is not on the monitors that were shared"
        else:
            return
        self._portal.forget_choice()
        raise CaptureError(f"{wrong}; start again, and choose in the dialog")

    def _wait_for_pictures(self, opening: Opening) -> None:
        give_up = time.monotonic() + _FIRST_PICTURE_SECONDS
        while any(stream.picture is None for stream in self._streams):
            causes = [stream.ended for stream in self._streams if stream.ended]
            if causes or time.monotonic() > give_up:
                cause = causes[0] if causes else "is wireplumber running?"
                raise CaptureError(f"PipeWire gives no picture of the screen: {cause}")
            opening.wait(0.1, [self._wakeup.fileno()])
            self._wakeup.clear()

    @property
    def layouts(self) -> int:
        return self._mosaic.layouts

    def fileno(self) -> int:
        return self._news.fileno()

    def poll(self, now: float) -> float:
        self._wakeup.clear()
        try:
            self._portal.check()
            if all(stream.ended for stream in self._streams):
                raise share_ended()
        except SourceEnded:
            if self._desktop:  # if it has gone too, that is the reason
                self._desktop.connection.round_trip(0.5)
            raise
        if self._desktop:
            self._desktop.connection.dispatch()
        news = any(s.news or (s.ended and s in self._tiles) for s in self._streams)
        return now if news else self._check_at

    def _measure(self) -> None:
        for stream, shared in self._streams.items():
            if stream.ended:
                self._tiles.pop(stream, None)
            elif stream.picture is not None:
                size, before = Size(*stream.picture.shape[::-1]), self._tiles.get(stream)
                if before is None:
                    right = max(
                        (t.logical.x + t.logical.width for t in self._tiles.values()), default=0
                    )
                    logical = None if self._is_window else shared.logical
                    self._tiles[stream] = Tile("", logical or Rect(right, 0, *size), size)
                elif before.size != size:
                    resized = size.rect.scaled(before.size, before.logical.size)
                    self._tiles[stream] = Tile("", resized.moved(*before.logical[:2]), size)

    def capture(self, now: float, at_once: bool = False) -> None:
        if at_once:
            self._wakeup.clear()
            self._wakeup.wait(_IN_FLIGHT_SECONDS)
        with self._pipewire:
            self._measure()
            if not self._tiles:
                return
            tiles: dict[Hashable, Tile] = dict(self._tiles.items())
            rearranged = self._mosaic.arrange(tiles)
            pointed_at = next((stream for stream in self._tiles if stream.pointer), None)
            moved = self._mosaic.move_pointer(
                pointed_at, pointed_at.pointer if pointed_at else None
            )
            whole = rearranged or now >= self._check_at
            if whole or any(stream.damage for stream in self._streams):
                self._check_at = math.inf if whole else min(self._check_at, now + _CHECK_SECONDS)
            for stream in self._streams:
                stream.damage, stream.news = None if whole else stream.damage, False
                if stream.picture is not None and self._mosaic.shows(stream):
                    damage = None if stream.damage is None else stream.damage + moved[stream]
                    self._mosaic.paint(stream, stream.picture, stream.format, damage)
                    stream.damage = []

    def interrupt(self) -> None:
        """No call here waits for long."""

    def close(self) -> None:
        self._parts.close()
        if self._desktop:
            self._desktop.close()
