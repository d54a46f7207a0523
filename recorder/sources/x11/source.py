"""Keeps a canvas equal to part of an X screen, at a cost that follows what changes."""

import math
import struct
import time
from contextlib import ExitStack
from typing import Any, NamedTuple

from recorder.config.spec import Route, SourceSpec
from recorder.errors import CaptureError
from recorder.media.frame import Frame, PixelsNeeded, Pointer
from recorder.media.geometry import Rect, clipped, simplified
from recorder.sources.base import NoWindow, ScreenSource, SourceEnded
from recorder.sources.canvas import Canvas, MemoryCanvas
from recorder.sources.pixels import BGRX
from recorder.sources.x11.grab import DamageTracker, Grabber, MemoryGrabber
from recorder.sources.x11.pointer import PointerTracker
from recorder.sources.x11.popups import Popup, top_levels_in_place
from recorder.sources.x11.scope import Scope
from recorder.sources.x11.server import (
    GRAB_SERVER,
    SYNC,
    UNGRAB_SERVER,
    Exchange,
    Request,
    Server,
    request,
)
from recorder.sources.x11.targets import (
    ScreenTarget,
    View,
    WindowTarget,
)
from recorder.system.liveness import DISPLAY_WARNING, GRAB_DEADLINE
from recorder.system.logs import Warnings
from recorder.system.wakeup import wait_readable

# Damage is only a hint, so the whole picture is compared this often, in seconds.
_CHECK_INTERVAL = 0.9
_POLL_AFTER_SURPRISE = 2.0
_POLLING_WARNING = "polling: the screen changes without damage events"
_PARTIAL_TRIES = 3
_POPUPS_REMEMBERED = 32
_ANIMATION_GAP = 0.1

_ORIGIN = struct.Struct("=12xhh")  # in the reply to TranslateCoordinates


class _Grab(NamedTuple):
    """What the server showed at one instant."""

    view: View
    rects: list[Rect]
    images: list[Any]  # one for each rectangle
    origin: tuple[int, int]  # of the window, on the desktop
    announced: list[Rect] | None = None  # where damage said that it differs; None if unknown


class X11Source(ScreenSource):
    """Grabs an X screen, or a part of it, wherever the server reports damage.

    At most one exchange with the server is under way. Only `capture` changes the canvas.
    """

    GPU_ROUTE = Route.TEXTURE

    def __init__(self, display: str, spec: SourceSpec, warnings: Warnings) -> None:
        super().__init__(warnings)
        self.layout_changes = -1  # The first picture is no change.
        self.x_display = display
        self._server = server = Server(display, spec.authorization)
        self._wire = server.wire
        with ExitStack() as undo, server.talking():
            undo.callback(server.close)
            self._target = (
                WindowTarget(server, spec.window, spec.masks, spec.owner)
                if spec.window
                else ScreenTarget(server, spec)
            )
            self.description = self._target.description
            window, pixel_format = self._target.window, server.pixel_format(self._target.visual)
            has_damage = server.damage and server.xfixes
            self._damage = DamageTracker(server, window) if has_damage else None
            self._tracker = (
                PointerTracker(server, window, spec.fps, spec.is_virtual) if spec.cursor else None
            )
            self._view = self._target.locate()
            self._plain = plain = MemoryGrabber(server, pixel_format)
            plain.reserve(self._view.area)
            self._grabber: Grabber = plain
            self._canvas: Canvas = MemoryCanvas()
            self._begin(spec)
            undo.pop_all()
        if not server.damage:
            warnings.add("no DAMAGE: polling the screen")
        if not server.xfixes:
            warnings.add(
                "the display has no XFIXES, so the screen is polled and the pointer is drawn as "
                "a plain arrow"
            )
        if not plain.shared:
            warnings.add("no MIT-SHM: pixels come over the socket")
        if pixel_format != BGRX:
            warnings.add(
                f"the display has depth {server.screen.root_depth}, so each frame must be "
                "unpacked first, which costs more CPU"
            )

    def _begin(self, spec: SourceSpec) -> None:
        # Masks stay on what they cover when a monitor moves. A window moves under them.
        on_monitor = [mask.relative_to(self._view.area) for mask in spec.masks]
        self._fixed_masks = list(spec.window_masks) if spec.window else on_monitor
        self._desktop_masks = spec.masks if spec.window else ()
        self._is_whole_desktop = not (spec.window or spec.region or spec.monitor)
        self._origin = (0, 0)  # of the window, on the desktop
        ends = struct.pack("=II4x", self._target.window, self._server.root)
        self._ask_origin = request(Request.TRANSLATE_COORDINATES, 0, ends)
        self._pointer: Pointer | None = None
        self._popups: tuple[Popup, ...] = ()  # that the canvas shows, and the last that it showed
        self._painted: tuple[Rect, Rect | None] | None = None  # the layout that the canvas has
        self._exchange: Exchange[_Grab | None] | None = None
        self._silent_since: float | None = None
        self._grab: _Grab | None = None  # the result of an exchange, until it is painted
        self._outdated = False  # whether the exchange began before a fresh picture was asked for
        self._dirty = self._reconfigured = False
        self._polling_until = 0.0 if self._damage else math.inf
        self._drawn: list[Rect] = []  # the damage at the last grab
        self._repeats_until = 0.0
        self._grab_all_next()
        has_waited = False  # for a menu that was covered to draw
        while True:
            self._paint(self._wire.finish(self._take_grab(now := time.monotonic())), now)
            if self._view.outdated_at < math.inf and not has_waited:
                time.sleep(max(0.0, self._view.outdated_at - now))
                self._reconfigured = has_waited = True
                continue
            if not self._view.held_until:
                return
            if self._view.held_until == math.inf:
                raise NoWindow("the window is minimised or hidden: show it first")
            time.sleep(max(0.0, self._view.held_until - now))

    def _masks(self, view: View, origin: tuple[int, int]) -> list[Rect]:
        corner = view.area.moved(*origin)
        return self._fixed_masks + [mask.relative_to(corner) for mask in self._desktop_masks]

    @property
    def canvas(self) -> Canvas:
        return self._canvas

    def still_matches_spec(self) -> bool:
        with self._server.talking():
            return self._target.still_matches_spec()

    def scope(self) -> Scope:
        """Any thread may ask."""
        target, view = self._target, self._view
        masks = tuple(self._masks(view, self._origin))
        is_everything = self._is_whole_desktop and not masks
        return Scope(target.window, view.area, masks, target.frame, is_everything, self._popups)

    def fileno(self) -> int:
        return self._wire.descriptor

    def poll(self, now: float) -> float:
        tracker = self._tracker
        if self._exchange and not self._advance(0):
            return math.inf
        self._read_events()
        if now >= self._view.outdated_at:
            self._dirty = self._reconfigured = True
        if now < self._view.held_until and not self._reconfigured:
            return self._view.held_until
        if self._grab or self._needs_grab(now):
            return now
        if not tracker:
            return min(self._next_check, self._view.outdated_at)
        if now >= tracker.next_query:
            self._exchange = tracker.collect(tracker.request(), now)
            if not self._advance(GRAB_DEADLINE):
                return math.inf
            self._read_events()  # Those that came with the reply are no longer on the socket.
        if self._dirty or tracker.changed:
            return now
        return min(self._next_check, self._view.outdated_at, max(tracker.next_query, now + 1e-4))

    def refresh(self, now: float, timeout: float) -> None:
        if self._grab or self._exchange:
            self._outdated = True
            if not self._advance(timeout):
                return
            self._drop_outdated_grab()
        self._read_events()
        if self._tracker:
            self._tracker.recheck()
        self._exchange = self._take_grab(now)
        self._advance(timeout)

    def capture(self, now: float) -> Frame:
        if not self._exchange and not self._grab and self._needs_grab(now):
            self._exchange = self._take_grab(now)
            self._advance(GRAB_DEADLINE)
        if self._grab:
            self._paint(self._grab, now)
            # Input is told from its effect by this time, so it must not be before the grab.
            self._grab, now = None, time.monotonic()
        elif not self._exchange and not self._view.held_until:
            self._take_pointer()
        return self._canvas.frame(now, self._pointer)

    def move_to_gpu(self) -> None:
        from recorder.sources.x11.texture import open_texture_backend  # It loads OpenGL.

        if isinstance(self._target, WindowTarget):
            raise PixelsNeeded("a window cannot go to a texture")
        self._finish_exchange()
        try:
            with self._server.talking():
                backend = open_texture_backend(self._server, self._view, self._plain)
        except SourceEnded:
            raise
        except CaptureError as error:
            raise PixelsNeeded(str(error)) from None
        self._use(*backend)
        self.route = Route.TEXTURE

    def _use_memory(self) -> None:
        self._finish_exchange()
        with self._server.talking():
            self._plain.reserve(self._view.area)
        self._use(self._plain, MemoryCanvas())

    def _finish_exchange(self) -> None:
        if self._exchange:
            self._wire.finish(self._exchange)
        self._exchange = None

    def _use(self, grabber: Grabber, canvas: Canvas) -> None:
        canvas.reset(self._canvas.size, self._canvas.masks)
        self._grabber, self._canvas = grabber, canvas
        self._drop_outdated_grab()
        self._paint(self._wire.finish(self._take_grab(now := time.monotonic())), now)

    def interrupt(self) -> None:
        self._server.interrupt()

    def close(self) -> None:
        self._server.close()

    def _advance(self, timeout: float) -> bool:
        """Returns True once the exchange is over, or False if the server stays silent that long."""
        try:
            while self._exchange:
                next(self._exchange)
                now = time.monotonic()
                self._silent_since = self._silent_since or now
                if not wait_readable([self._wire.descriptor], self._silent_since + timeout - now):
                    if time.monotonic() - self._silent_since >= DISPLAY_WARNING:
                        self._set_frozen(True)
                    return False
                self._silent_since = None
        except StopIteration as end:
            self._exchange, self._grab, self._silent_since = None, end.value, None
            self._set_frozen(False)
            if self._outdated:
                self._drop_outdated_grab()
        return True

    def _drop_outdated_grab(self) -> None:
        """It may show the screen in a pause, so it is never painted."""
        self._grab, self._outdated = None, False
        self._grab_all_next()

    def _grab_all_next(self) -> None:
        self._next_check, self._damage_is_complete = 0.0, False

    def _needs_grab(self, now: float) -> bool:
        due = now < self._polling_until or now >= self._next_check
        return self._dirty or due or bool(self._view.held_until)

    def _read_events(self) -> None:
        for event in self._wire.events():
            if self._damage and event == self._damage.event:
                self._dirty = True
            elif event in self._target.EVENTS:
                self._dirty = self._reconfigured = True
                self._target.notice(event)
            elif self._tracker:
                self._tracker.notice(event)

    def _take_grab(self, now: float) -> Exchange[_Grab]:
        self._dirty = False
        if self._reconfigured or self._view.held_until:
            yield from self._follow_layout()
        while self._view.visible and not self._view.held_until:
            if grab := (yield from self._grab_changes(self._view.visible, now)):
                return grab
            if not (yield from self._follow_layout()):
                break  # Nothing can be grabbed while another virtual terminal is in front.
        if not self._view.held_until:
            self._next_check = now + _CHECK_INTERVAL
        return _Grab(self._view, [], [], self._origin)

    def _follow_layout(self) -> Exchange[bool]:
        """The result says whether the view has changed."""
        self._reconfigured = False
        # xcffib's calls block, so they are made only to a server that has just answered.
        yield from self._wire.reply(self._wire.send(SYNC))
        with self._server.talking():
            before, self._view = self._view, self._target.locate()
            if self._view.area != before.area:
                self._grabber.reserve(self._view.area)
        if self._view != before:
            self._grab_all_next()
        return self._view != before

    def _grab_changes(self, visible: Rect, now: float) -> Exchange[_Grab | None]:
        """Grabs what may have changed, all at one instant. None if the view no longer exists."""
        if self._view.popups:  # Damage says only where the window itself has changed.
            self._grab_all_next()
        if now >= self._next_check or now < self._polling_until:
            wanted = [visible]
        else:  # An animation redraws the same place, and guessing that saves a round trip.
            wanted = self._drawn if now < self._repeats_until else []
        drawn: list[Rect] = []
        for tries in range(1, _PARTIAL_TRIES + 2):
            origin = self._origin
            images, news = yield from self._round_trip(wanted, now, with_pointer=tries == 1)
            if images is None:
                return None
            if origin != self._origin:
                news = [visible]  # The window has moved under the masks, so the canvas begins anew.
            drawn += news if news == wanted else clipped(news, visible)
            # Half of a newer drawing would be a torn frame, so we go on until all of it is in.
            if drawn == wanted or all(any(r.contains(part) for r in wanted) for part in drawn):
                break
            wanted = simplified(drawn) if tries < _PARTIAL_TRIES else [visible]
        if drawn != self._drawn:
            drawn = simplified(drawn)
        self._repeats_until = now + _ANIMATION_GAP if drawn == self._drawn else 0.0
        self._drawn = drawn
        announced = None
        if wanted == [visible]:
            if self._damage and self._damage_is_complete and drawn != wanted:
                announced = drawn
            self._next_check, self._damage_is_complete = now + _CHECK_INTERVAL, True
        assert images is not None
        return _Grab(self._view, wanted, images, self._origin, announced)

    def _round_trip(
        self, rects: list[Rect], now: float, with_pointer: bool
    ) -> Exchange[tuple[list[Any] | None, list[Rect]]]:
        """The result is the images, and all that was drawn before they were taken."""
        damage, tracker = self._damage, self._tracker if with_pointer else None
        if tracker:
            frame = self._target.frame
            tracker.frames = (frame, *top_levels_in_place(self._view.popups)) if frame else ()
        # The batch leaves in one write, so the server is never held while we are stopped.
        if hold := bool(rects and (damage or self._desktop_masks)):
            self._wire.send(GRAB_SERVER, void=True)
        damage_sequence = damage.request() if damage else 0
        pointer_sequences = tracker.request() if tracker else []
        origin_sequence = self._wire.send(self._ask_origin) if self._desktop_masks else 0
        if border := self._view.border:
            rects = [rect.moved(border, border) for rect in rects]
        if self._view.popups and isinstance(self._target, WindowTarget):
            with self._server.talking():
                self._target.draw_popups()
        sequences = self._grabber.request(self._view.drawable, rects)
        if hold:
            self._wire.send(UNGRAB_SERVER, void=True)

        images = yield from self._grabber.collect(sequences)
        drawn = (yield from damage.collect(damage_sequence)) if damage else []
        if tracker:
            yield from tracker.collect(pointer_sequences, now, now < self._repeats_until)
        if origin_sequence:
            if not (reply := (yield from self._wire.reply(origin_sequence))):
                return None, drawn
            self._origin = _ORIGIN.unpack_from(reply)
        return images, drawn

    def _paint(self, grab: _Grab, now: float) -> None:
        area, canvas = grab.view.area, self._canvas
        layout, masks = (area, grab.view.visible), canvas.masks
        if layout != self._painted or self._desktop_masks:
            masks = tuple(clipped(self._masks(grab.view, grab.origin), area.size.rect))
        if layout != self._painted or masks != canvas.masks:
            self.layout_changes += layout != self._painted
            self._painted = layout
            canvas.reset(area.size, masks)
            self._pointer = None
        for image, rect in zip(grab.images, grab.rects, strict=True):
            at = rect.relative_to(area) if area.x or area.y else rect
            for part in grab.announced or ():
                canvas.update(image, at, part.relative_to(area))
            differs = canvas.update(image, at)
            if grab.announced is not None:
                self._note_check(surprised=differs, now=now)
        if grab.view.visible and not grab.view.held_until:
            if grab.view.popups:
                self._remember(grab.view.popups)
            self._take_pointer(always=self._pointer is None)

    def _remember(self, shown: tuple[Popup, ...]) -> None:
        """The click that closes a menu is judged after the menu has gone."""
        latest = {popup.top_level: popup for popup in (*self._popups, *shown)}
        self._popups = tuple(latest.values())[-_POPUPS_REMEMBERED:]

    def _take_pointer(self, always: bool = False) -> None:
        if self._tracker and (always or self._tracker.changed):
            pointer = self._tracker.take(self._view.area.x, self._view.area.y)
            self._pointer = pointer if self._view.visible else None

    def _note_check(self, surprised: bool, now: float) -> None:
        """A change that damage did not announce makes us poll for a while."""
        if surprised:
            self._polling_until = now + _POLL_AFTER_SURPRISE
            self._warnings.add(_POLLING_WARNING)
        elif now + _ANIMATION_GAP >= self._polling_until:
            self._warnings.remove(_POLLING_WARNING)
