"""Keeps a canvas equal to what the user has agreed to share."""

import logging
import math
import select
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING

from msgspec.structs import replace

from recorder.config.spec import SourceSpec
from recorder.errors import CaptureError
from recorder.media.dmabuf import ImportFailed
from recorder.media.frame import PixelsNeeded, Pointer
from recorder.sources.base import CancelToken, Monitor, SourceEnded
from recorder.sources.canvas import Canvas, MemoryCanvas
from recorder.sources.mosaic import Mosaic
from recorder.sources.pictures import DmabufPicture, OutputPicture
from recorder.sources.portal.layout import Layout
from recorder.sources.portal.pipewire import PipeWire, load_libpipewire
from recorder.sources.portal.pods import Modifiers
from recorder.sources.portal.session import Choice, Portal, share_ended
from recorder.sources.portal.stream import Stream
from recorder.sources.wayland.desktop import Desktop
from recorder.sources.wayland.ping import Ping
from recorder.system.drm import has_implicit_fences
from recorder.system.liveness import COPY_DEADLINE, LOOK_DEADLINE, PIPEWIRE_DEADLINE
from recorder.system.wakeup import Wakeup, wait_readable

if TYPE_CHECKING:
    from recorder.sources.portal.reader import DmabufReader

_NUDGE_SECONDS = 2.0
_RESTART_SECONDS = 0.1  # A change of state takes this long to reach the compositor.
_QUIET_SECONDS = 0.25  # A stream that may have lost an update is asked anew after this.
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
        self._hides_parts = bool(spec.masks or spec.region)
        self._modifiers: Modifiers = {}  # of the dma-bufs that we have offered to take
        self._reader: DmabufReader | None = None  # only if the desktop has no shared memory
        with ExitStack() as parts:
            self._wakeup = parts.enter_context(closing(Wakeup()))
            self._portal = parts.enter_context(closing(Portal(cancel)))
            self._portal.wait_until_unlocked()  # Asking a locked desktop would use the consent up.
            places = self._portal.share(choice, spec.cursor)
            self._pipewire = parts.enter_context(closing(PipeWire(self._portal.open_pipewire())))
            self._streams = [
                Stream(self._pipewire, node, spec.fps, self._wakeup.set) for node in places
            ]
            parts.callback(self._close_streams)
            self._layout = Layout(desktop, dict(zip(self._streams, places.values(), strict=True)))
            self._news = parts.enter_context(select.epoll())
            self._news.register(self._wakeup, select.EPOLLIN)
            self._news.register(self._portal, select.EPOLLIN)
            if desktop:
                self._news.register(desktop.connection, select.EPOLLIN)
            self._connect(cancel)
            monitors = [Monitor(tile.name, tile.logical) for tile in self._layout.tiles.values()]
            # If we know which monitor this is, its masks move with it.
            own = monitors[0].name if spec.monitor else None
            self.mosaic = Mosaic(replace(spec, monitor=own or None), monitors)
            self.description = f"portal {choice.name}" + f" region {spec.region}" * bool(
                spec.region
            )
            self.paint()
            self._parts = parts.pop_all()

    def _connect(self, cancel: CancelToken) -> None:
        """Connects the streams in shared memory, or else in dma-bufs, and waits for pictures."""
        with self._pipewire:
            for stream in self._streams:
                stream.offer({})
        cause = self._wait_for_pictures(self._streams, PIPEWIRE_DEADLINE, cancel.wait)
        if cause and any(stream.ended for stream in self._streams):
            log.info("PipeWire refuses shared memory (%s), so dma-bufs are tried", cause)
            try:
                from recorder.sources.portal.reader import DmabufReader  # It loads OpenGL.

                self._reader = DmabufReader()
            except CaptureError as error:
                cause += f"; and dma-bufs cannot be read: {error}"
            else:
                cause = self._negotiate(self._streams, self._reader.modifiers)
        if cause:
            raise CaptureError(f"PipeWire gives no picture of the screen: {cause}")

    def _negotiate(self, streams: Sequence[Stream], modifiers: Modifiers) -> str | None:
        """Offers to take these dma-bufs. Returns None once pictures have come, or else why not."""
        self._modifiers = modifiers
        self._restart(streams, lambda stream: stream.offer(modifiers))
        return self._wait_for_pictures(streams, PIPEWIRE_DEADLINE, self._wait_while_shared)

    def _restart(
        self, streams: Sequence[Stream], meanwhile: Callable[[Stream], None] = lambda _: None
    ) -> None:
        """Drops the streams' pictures, and has the compositor draw new ones."""
        with self._pipewire:
            for stream in streams:
                stream.set_active(False)
        time.sleep(_RESTART_SECONDS)
        with self._pipewire:
            for stream in streams:
                meanwhile(stream)
                stream.set_active(True)

    def _wait_while_shared(self, timeout: float, descriptors: Sequence[int]) -> None:
        wait_readable([*descriptors, self._portal.fileno()], timeout)
        self._portal.check()

    def _wait_for_pictures(
        self, streams: Sequence[Stream], timeout: float, wait: Callable[[float, list[int]], object]
    ) -> str | None:
        """Returns None once each stream has a picture, or else why one has none."""
        give_up, nudge_at = time.monotonic() + timeout, time.monotonic() + _NUDGE_SECONDS
        while True:
            self._raise_failures()
            with self._pipewire:
                self._layout.measure()
                missing = [one for one in streams if one.ended or not one.picture]
            causes = [stream.ended for stream in missing if stream.ended]
            if not missing or causes or time.monotonic() > give_up:
                return next(iter(causes), "is wireplumber running?") if missing else None
            if time.monotonic() > nudge_at:  # A still screen sends one picture, which may get lost.
                log.info("PipeWire has sent no first picture, so the stream is restarted")
                self._restart(missing)
                nudge_at = time.monotonic() + _NUDGE_SECONDS
            wait(0.1, [self._wakeup.fileno()])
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
        news = any(s.has_news or (s.ended and s in self._layout.tiles) for s in self._streams)
        doubtful_since = min(math.inf if one.ended else one.doubtful_since for one in self._streams)
        return now if news else doubtful_since + _QUIET_SECONDS

    def wait_for_news(self) -> None:
        self._wakeup.clear()
        self._wakeup.wait(_IN_FLIGHT_SECONDS)

    def switch(self, canvas: Canvas) -> None:
        """Has the compositor fill the buffers that suit this canvas, and paints all of it."""
        self.mosaic.use(canvas)
        is_for_gpu = not isinstance(canvas, MemoryCanvas)
        modifiers = self._modifiers if self._reader else {}
        if is_for_gpu and not self._reader:
            from recorder.sources.portal.reader import importable  # It loads OpenGL.

            modifiers = importable()
        # A stream may have failed over our last offer. It is then connected again.
        streams = [one for one in self._streams if self._modifiers or not one.ended]
        if (cause := self._negotiate(streams, modifiers)) and is_for_gpu:
            raise PixelsNeeded(f"PipeWire gives no dma-buf: {cause}")
        self.paint(is_all_due=True)

    def painted_pictures(self) -> Iterable[tuple[Stream, DmabufPicture]]:
        """Yields the dma-bufs that the canvas shows. None is given back meanwhile."""
        with self._pipewire:
            for stream in self._streams:
                is_painted = not stream.is_new and self.mosaic.shows(stream)
                if is_painted and isinstance(stream.picture, DmabufPicture):
                    yield stream, stream.picture

    def paint(self, is_all_due: bool = False) -> None:
        """Paints the new pictures. Some faults call for other pictures first."""
        while True:
            try:
                with self._pipewire:
                    if not (outdated := self._outdated_streams()):
                        return self._paint_held_pictures(is_all_due)
                self._restart(outdated)
                self._wait_for_pictures(outdated, LOOK_DEADLINE, self._wait_while_shared)
            except ImportFailed as error:
                self._drop_modifier(error)
            is_all_due = True

    def _outdated_streams(self) -> list[Stream]:
        """Returns the streams that may have lost an update, or whose monitors have changed.

        Under a new layout, an old picture would have its masks in the wrong place.
        """
        # A picture can overtake the news of its monitor's change. After this answer, it cannot.
        if self._desktop and self._hides_parts and any(one.is_new for one in self._streams):
            self._desktop.connection.round_trip(COPY_DEADLINE)
        moved, quiet_at = self._layout.follow_monitors(), time.monotonic() - _QUIET_SECONDS
        return [
            stream
            for stream in self._streams
            if not stream.ended and (stream in moved or stream.doubtful_since <= quiet_at)
        ]

    def _drop_modifier(self, error: ImportFailed) -> None:
        log.info("dma-buf: %s", error)
        failed = error.dmabuf
        left = {
            format: [one for one in modifiers if (format, one) != (failed.format, failed.modifier)]
            for format, modifiers in self._modifiers.items()
        }
        live = [stream for stream in self._streams if not stream.ended]
        if left == self._modifiers or self._negotiate(live, left):
            raise (CaptureError if self._reader else PixelsNeeded)(str(error))

    def _paint_held_pictures(self, is_all_due: bool) -> None:
        self._layout.measure()
        if not self._layout.tiles:
            return
        is_all_due |= self.mosaic.arrange(self._layout.tiles)
        self.pointer = None
        for stream in self._streams:
            self.pointer = self.pointer or self.mosaic.place_pointer(stream, stream.pointer)
            stream.has_news = False
            if (stream.is_new or is_all_due) and self.mosaic.shows(stream):
                if stream.picture:
                    self.mosaic.paint(stream, self._for_the_canvas(stream.picture), None)
                elif is_all_due:  # Its buffer has gone back, so it must be asked for another.
                    stream.doubtful_since = -math.inf
            stream.note_painted()

    def _for_the_canvas(self, picture: OutputPicture) -> OutputPicture:
        if not isinstance(self.mosaic.canvas, MemoryCanvas):
            if not isinstance(picture, DmabufPicture):
                raise PixelsNeeded(
                    "no kind of dma-buf works for both the desktop and our GPU", is_fault=False
                )
            if not (picture.explicit_fence or has_implicit_fences()):
                raise PixelsNeeded("the driver does not say when a frame is drawn", is_fault=False)
        elif isinstance(picture, DmabufPicture):
            if not self._reader:
                raise CaptureError("the desktop does not go back to shared memory")
            return self._reader.read(picture)
        return picture

    def _close_streams(self) -> None:
        with self._pipewire:
            for stream in self._streams:
                stream.close()
        if self._reader:
            self._reader.close()

    def close(self) -> None:
        self._parts.close()
