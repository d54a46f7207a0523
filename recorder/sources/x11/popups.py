"""A window's menus, tooltips and dialogs, which to X are windows of their own.

While there are any, the server draws the window and them into a pixmap, and that is grabbed.
"""

import contextlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import xcffib
import xcffib.damage
import xcffib.render
from xcffib import composite, xproto

from recorder.media.geometry import Rect, Size, without
from recorder.sources.x11.repaint import Repaint, redirect
from recorder.sources.x11.server import Server
from recorder.sources.x11.windows import top_level_of, visible_area, window_list

_DRAWING_SECONDS = 0.08
_LONGEST_CHAIN = 16
_BOUNDING_SHAPE = 0


class Popup(NamedTuple):
    """One menu, tooltip or dialog, and where the picture shows it."""

    window: int
    top_level: int
    place: Rect  # in the recorded window
    parts: tuple[Rect, ...]  # in the popup: all of it that is not masked
    is_moved: bool  # from outside the picture into it

    @property
    def is_whole(self) -> bool:
        return [part.size for part in self.parts] == [self.place.size]


def top_levels_in_place(popups: Sequence[Popup]) -> tuple[int, ...]:
    """Returns the top levels of the popups that were not moved, so that the pointer fits them."""
    return tuple(popup.top_level for popup in popups if not popup.is_moved)


@dataclass
class _Held:
    picture: int
    damage: int
    size: Size
    repaint: Repaint | None = None  # while its pixmap may show what lay under it


class Popups:
    """Finds and draws a window's popups. The server must be grabbed for any method that asks it."""

    def __init__(self, server: Server, window: int, desktop_masks: Sequence[Rect]) -> None:
        self.shown: tuple[Popup, ...] = ()  # from the bottom up
        self.next_due = math.inf  # when a new one has had its time to draw
        self._server, self._window, self._masks = server, window, desktop_masks
        self._render = server.connection(xcffib.render.key)
        self._formats = {
            visual.visual: visual.format
            for screen in self._render.QueryPictFormats().reply().screens
            for depth in screen.depths
            for visual in depth.visuals
        }
        self._client_list = server.atom("_NET_CLIENT_LIST")
        self._held: dict[int, _Held] = {}
        self._is_first_update = True
        self._shape = server.connection.generate_id()
        self._pixmap = self._picture = self._pen = 0
        self._pixmap_size: Size | None = None
        events = xproto.EventMask.SubstructureNotify | xproto.EventMask.PropertyChange
        server.core.ChangeWindowAttributes(server.root, xproto.CW.EventMask, [events])

    def _is_same_program(self, window: int) -> bool:
        return self._server.is_same_client(window, self._window)

    def _belongs(self, window: int, is_managed: bool) -> bool:
        """Returns whether it is our window's popup. A menu that names no owner counts as one.

        A popup that names another of the program's windows is not ours.
        """
        for _ in range(_LONGEST_CHAIN):
            owner = window_list(self._server, window, xproto.Atom.WM_TRANSIENT_FOR)
            if owner[:1] == [self._window]:
                return True
            if not owner or not self._is_same_program(owner[0]):
                return not is_managed or bool(owner and owner[0] in (0, self._server.root))
            window = owner[0]
            attributes = self._server.core.GetWindowAttributes(window).reply()
            is_managed |= not attributes.override_redirect and _is_viewable(attributes)
        return False

    def _candidates(self) -> list[tuple[int, int, bool]]:
        """Returns each popup, bottom first, with its top level and whether it is a dialog."""
        server, found = self._server, []
        stack = list(server.core.QueryTree(server.root).reply().children)
        managed = window_list(server, server.root, self._client_list)
        for window in set(filter(self._is_same_program, stack + managed)) - {self._window}:
            with contextlib.suppress(xcffib.Error):
                attributes = server.core.GetWindowAttributes(window).reply()
                is_dialog = not attributes.override_redirect
                if is_dialog and window not in self._held:  # Its frame may be shown before it is.
                    watched = [xproto.EventMask.StructureNotify]
                    server.core.ChangeWindowAttributes(window, xproto.CW.EventMask, watched)
                is_shown = _is_viewable(attributes) and server.has_pixels(attributes)
                if is_shown and self._belongs(window, is_dialog):
                    found.append((window, top_level_of(server, window), is_dialog))
        return sorted(found, key=lambda one: stack.index(one[1]))

    def _hold(self, window: int) -> _Held:
        server = self._server
        was_covered = redirect(server, window)
        picture, damage = server.connection.generate_id(), server.connection.generate_id()
        format = self._formats[server.core.GetWindowAttributes(window).reply().visual]
        children = xcffib.render.CP.SubwindowMode, [xproto.SubwindowMode.IncludeInferiors]
        self._render.CreatePicture(picture, window, format, *children)
        server.damage.Create(damage, window, xcffib.damage.ReportLevel.NonEmpty)
        held = _Held(picture, damage, self._size_of(window))
        if was_covered or not self._is_first_update:
            held.repaint = Repaint(server, window, _DRAWING_SECONDS)
        return held

    def _size_of(self, window: int) -> Size:
        geometry = self._server.core.GetGeometry(window).reply()
        return Size(geometry.width, geometry.height)

    def _has_drawn(self, window: int, held: _Held) -> bool:
        has_new_pixmap = (size := self._size_of(window)) != held.size
        if held.repaint and (has_new_pixmap or held.repaint.is_done()):
            held.repaint.close()
            held.repaint = None
        if has_new_pixmap:
            held.size, held.repaint = size, Repaint(self._server, window, _DRAWING_SECONDS)
        return not held.repaint

    def _placed(self, window: int, top_level: int, is_dialog: bool, area: Rect) -> Popup:
        server = self._server
        inner = visible_area(server, window)[0]
        on_desktop, here = (
            server.core.TranslateCoordinates(window, target, 0, 0).reply()
            for target in (server.root, self._window)
        )
        masks = [mask.moved(-on_desktop.dst_x, -on_desktop.dst_y) for mask in self._masks]
        place = true_place = inner.moved(here.dst_x, here.dst_y)
        if is_dialog:
            x = max(area.x, min(place.x, area.right - place.width))
            place = Rect(x, max(area.y, min(place.y, area.bottom - place.height)), *place.size)
        place, is_moved = place.moved(-inner.x, -inner.y), place != true_place
        return Popup(window, top_level, place, tuple(without(inner, masks)), is_moved)

    def update(self, area: Rect) -> None:
        server, candidates = self._server, self._candidates()
        for window in self._held.keys() - {one[0] for one in candidates}:
            held = self._held.pop(window)  # The errors about a window that has gone are ignored.
            self._render.FreePicture(held.picture)
            server.damage.Destroy(held.damage)
            if held.repaint:
                held.repaint.close()
            server.composite.UnredirectWindow(window, composite.Redirect.Automatic)
        shown = []
        for window, top_level, is_dialog in candidates:
            if window not in self._held:
                self._held[window] = self._hold(window)
            if self._has_drawn(window, self._held[window]):
                popup = self._placed(window, top_level, is_dialog, area)
                shown += [popup] if popup.place.overlap(area) else []
        self.shown, self._is_first_update = tuple(shown), False
        due = (held.repaint.next_check for held in self._held.values() if held.repaint)
        self.next_due = min(due, default=math.inf)

    def pixmap(self, size: Size, visual: int) -> int:
        """Returns the pixmap that `compose` draws into, of the size of the window's own."""
        server = self._server
        if size != self._pixmap_size:
            if self._pixmap:
                self._render.FreePicture(self._picture)
                server.core.FreeGC(self._pen)
                server.core.FreePixmap(self._pixmap)
            self._pixmap, self._picture, self._pen = (
                server.connection.generate_id() for _ in range(3)
            )
            depth = server.core.GetGeometry(self._window).reply().depth
            server.core.CreatePixmap(depth, self._pixmap, server.root, *size)
            server.core.CreateGC(self._pen, self._pixmap, xproto.GC.GraphicsExposures, [False])
            self._render.CreatePicture(self._picture, self._pixmap, self._formats[visual], 0, [])
            self._pixmap_size = size
        return self._pixmap

    def compose(self, window_pixmap: int, border: int) -> None:
        """Draws the window and its popups. It only queues requests, and waits for none."""
        assert self._pixmap_size
        server, over = self._server, xcffib.render.PictOp.Over
        server.core.CopyArea(window_pixmap, self._pixmap, self._pen, 0, 0, *self._pixmap_size.rect)
        for popup in self.shown:
            held, (x, y, _, _) = self._held[popup.window], popup.place.moved(border, border)
            server.damage.Subtract(held.damage, 0, 0)
            # Outside its shape, a window's pixmap holds what lay behind it.
            server.xfixes.CreateRegionFromWindow(self._shape, popup.window, _BOUNDING_SHAPE)
            server.xfixes.SetPictureClipRegion(self._picture, self._shape, x, y)
            server.xfixes.DestroyRegion(self._shape)
            for part in popup.parts:
                self._render.Composite(
                    over, held.picture, 0, self._picture, part.x, part.y, 0, 0, *part.moved(x, y)
                )


def _is_viewable(attributes: xproto.GetWindowAttributesReply) -> bool:
    return bool(attributes.map_state == xproto.MapState.Viewable)
