"""Keeps a canvas equal to part of an X screen, at a cost that follows what changes."""

import math
from collections.abc import Callable
from contextlib import ExitStack

from recorder.config.spec import SourceSpec
from recorder.errors import CaptureError
from recorder.media.frame import Pixels
from recorder.media.geometry import Rect, clipped, simplified
from recorder.sources.canvas import Canvas
from recorder.sources.pixels import BGRX
from recorder.sources.x11.damage import Damage
from recorder.sources.x11.grab import Grabber
from recorder.sources.x11.pixmap import PixmapGrabber
from recorder.sources.x11.pointer import PointerTracker
from recorder.sources.x11.screen import ScreenTarget
from recorder.sources.x11.server import Server
from recorder.sources.x11.window import WindowTarget
from recorder.sources.x11.wire import GRAB_SERVER, UNGRAB_SERVER

# Damage is only a hint, so the whole picture is compared this often, in seconds.
_CHECK_INTERVAL = 0.9
_POLL_AFTER_SURPRISE = 2.0
_POLLING_NOTE = "polling: the screen changes without damage events"
_PARTIAL_TRIES = 3
_ANIMATION_GAP = 0.1


class X11Source:
    def __init__(self, display: str, spec: SourceSpec) -> None:
        self.canvas = Canvas()
        self.layouts = 0
        self.x_display: str | None = display
        self._server = server = Server(display)
        self._wire = server.wire
        with ExitStack() as undo, server.talking():
            undo.callback(server.close)
            self._target = (
                WindowTarget(server, spec.window) if spec.window else ScreenTarget(server, spec)
            )
            self.description = self._target.description
            window, pixel_format = self._target.window, server.pixel_format(self._target.visual)
            grabber = Grabber(server, pixel_format)
            self._grabber: Grabber | PixmapGrabber = grabber
            self._damage = Damage(server, window) if server.damage and server.xfixes else None
            self._pointer = PointerTracker(server, window) if spec.cursor else None
            self._view = self._target.locate()
            # Masks stay on what they cover when a monitor moves.
            self._masks = [mask.within(self._view.area) for mask in spec.masks]
            self._begin_view()
            undo.pop_all()
        slower_routes = {
            "no DAMAGE: polling the screen": not server.damage,
            "no XFIXES: polling the screen, and drawing a plain arrow": not server.xfixes,
            "no MIT-SHM: pixels come over the socket": not grabber.shared,
            f"depth {server.screen.root_depth}: pixels are unpacked first": pixel_format != BGRX,
        }
        self.notes = [note for note, taken in slower_routes.items() if taken]
        self._polling_until = 0.0 if self._damage else math.inf
        self._dirty = True
        self._reconfigured = False
        self._drawn: list[Rect] = []  # at the last capture
        self._repeats_until = 0.0

    def fileno(self) -> int:
        return self._server.socket.fileno()

    def poll(self, now: float) -> float:
        pointer = self._pointer
        self._read_events()
        if now < self._view.held_until and not self._reconfigured:
            return self._view.held_until
        self._dirty |= bool(self._view.held_until)
        if pointer and not self._dirty and now >= pointer.next_query:
            self._dirty = pointer.collect(pointer.request(), now)
            self._read_events()  # any that came with the reply are no longer on the socket
        if self._dirty or now < self._polling_until or now >= self._next_check:
            return now
        return min(self._next_check, max(pointer.next_query, now + 1e-4) if pointer else math.inf)

    def capture(self, now: float, at_once: bool = False) -> None:
        if at_once or not self._dirty:  # else `poll` has just read them
            self._read_events()
        self._dirty = False
        if self._reconfigured or self._view.held_until:
            self._follow_layout()
        while not self._refresh(now):
            if not self._follow_layout():  # as while another virtual terminal is in front
                self._next_check = now + _CHECK_INTERVAL
                return

    def grab_both_ways(self) -> tuple[PixmapGrabber, Pixels]:
        """The picture at one instant, in a pixmap and in memory."""
        drawable, area, visible, *_ = self._view
        if not isinstance(self._target, ScreenTarget) or visible != area:
            raise CaptureError("only a screen that is all there goes to a texture")
        with self._server.talking():
            grabber = PixmapGrabber(self._server)
            grabber.reserve(area)
            self._wire.send(GRAB_SERVER, void=True)
            copies, plain = (one.request(drawable, [area]) for one in (grabber, self._grabber))
            self._wire.send(UNGRAB_SERVER, void=True)
        images = self._grabber.collect(plain)
        if not (grabber.collect(copies) and images):
            raise CaptureError("the screen changed its size just then")
        return grabber, images[0]

    def divert(self, grabber: PixmapGrabber, canvas: Canvas) -> None:
        """From now on, `canvas` is given that grabber's pixmap in place of pixels."""
        self._grabber, self.canvas = grabber, canvas
        with self._server.talking():
            self._begin_view()

    def while_stalled(self, callback: Callable[[], None]) -> None:
        self._wire.while_stalled = callback

    def interrupt(self) -> None:
        self._server.interrupt()

    def close(self) -> None:
        self._server.close()

    def _read_events(self) -> None:
        for event in self._wire.events():
            if self._damage and event == self._damage.event:
                self._dirty = True
            elif event in self._target.EVENTS:
                self._dirty = self._reconfigured = True
                self._target.notice(event)
            elif self._pointer:
                self._pointer.notice(event)

    def _follow_layout(self) -> bool:
        self._reconfigured = False
        with self._server.talking():
            before, self._view = self._view, self._target.locate()
            if (self._view.area, self._view.visible) != (before.area, before.visible):
                self.layouts += 1
                self._begin_view()
            elif self._view != before:
                self._blank, self._next_check = True, 0.0
        return self._view != before

    def _begin_view(self) -> None:
        self.canvas.reset(self._view.area.size, self._masks)
        self._grabber.reserve(self._view.area)
        self._blank = True
        self._next_check = 0.0

    def _refresh(self, now: float) -> bool:
        """Grab what may have changed, all at one instant. False if the view no longer exists."""
        _, area, visible, _, held_until = self._view
        if held_until:
            return True
        if visible is None:
            self._next_check = now + _CHECK_INTERVAL
            return True
        if now >= self._next_check or now < self._polling_until:
            wanted = [visible]
        else:  # An animation redraws the same place, and guessing that saves a round trip.
            wanted = self._drawn if now < self._repeats_until else []
        drawn: list[Rect] = []
        for tries in range(1, _PARTIAL_TRIES + 2):
            images, news = self._grab(wanted, now, with_pointer=tries == 1)
            if images is None:
                return False
            drawn += clipped(news, visible)
            # Half of a newer drawing would be a torn frame, so go on until all of it is in.
            if drawn == wanted or all(any(r.contains(part) for r in wanted) for part in drawn):
                break
            wanted = simplified(drawn) if tries < _PARTIAL_TRIES else [visible]
        if drawn != self._drawn:
            drawn = simplified(drawn)
        self._repeats_until = now + _ANIMATION_GAP if drawn == self._drawn else 0.0
        self._drawn = drawn

        assert images is not None
        if wanted == [visible]:
            self._paint_whole(images[0], visible, now)
        else:
            for image, rect in zip(images, wanted, strict=True):
                self.canvas.paint(image, rect.within(area))
        return True

    def _paint_whole(self, image: Pixels, visible: Rect, now: float) -> None:
        area = self._view.area
        expected = None
        if self._damage and not self._blank and self._drawn != [visible]:
            expected = [rect.within(area) for rect in self._drawn]
        if self.canvas.paint(image, visible.within(area), expected):
            self._polling_until = now + _POLL_AFTER_SURPRISE
        self._blank = False
        self._next_check = now + _CHECK_INTERVAL
        polling = self._damage is not None and now + _ANIMATION_GAP < self._polling_until
        if polling != (_POLLING_NOTE in self.notes):
            self.notes = [*self.notes, _POLLING_NOTE] if polling else self.notes[:-1]

    def _grab(
        self, rects: list[Rect], now: float, with_pointer: bool
    ) -> tuple[list[Pixels] | None, list[Rect]]:
        """One round trip: the images, and all that was drawn before they were taken."""
        damage, pointer = self._damage, self._pointer if with_pointer else None
        # The batch leaves in one write, so the server is never held while we are stopped.
        if hold := bool(rects and damage):
            self._wire.send(GRAB_SERVER, void=True)
        damage_sequence = damage.request() if damage else 0
        pointer_sequence = pointer.request() if pointer else 0
        if border := self._view.border:
            rects = [rect.moved(border, border) for rect in rects]
        sequences = self._grabber.request(self._view.drawable, rects)
        if hold:
            self._wire.send(UNGRAB_SERVER, void=True)

        images = self._grabber.collect(sequences)
        drawn = damage.collect(damage_sequence) if damage else []
        if pointer:
            pointer.collect(pointer_sequence, now)
            x, y, _, _ = self._view.area
            moved = self.canvas.move_pointer(pointer.seen_from(x, y))
            drawn = drawn + [rect.moved(x, y) for rect in moved]
        return images, drawn
