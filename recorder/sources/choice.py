"""Chooses the way to a display, and opens the source for it."""

import logging
import math
import os
import socket
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import ExitStack, closing
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from recorder.config.parsers import ACTIVE
from recorder.config.spec import Route, SourceSpec
from recorder.errors import UsageError
from recorder.media.frame import PixelsNeeded
from recorder.media.geometry import Rect
from recorder.media.levels import InputLevel
from recorder.results import Sources, Window
from recorder.sources.base import CancelToken, NoDisplay, NoWindow, ScreenSource, listing
from recorder.sources.guides import Board, Guides
from recorder.sources.selection import selected_on_wlroots, selected_on_x11
from recorder.system.liveness import DISPLAY_DEADLINE, Hung, Watchdog
from recorder.system.logs import Warnings

if TYPE_CHECKING:
    from recorder.sources.wayland.desktop import Desktop
    from recorder.sources.x11.input import InputListener

T = TypeVar("T")
PORTAL = "portal"
_RETRY_SECONDS = 0.1
_COUNTED_SECONDS = 10
_CLEARING_SECONDS = 0.4
log = logging.getLogger(__name__)


def _listens(wayland_display: str) -> bool:
    path = os.path.join(os.environ.get("XDG_RUNTIME_DIR", ""), wayland_display)
    with socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK) as probe:
        try:
            probe.connect(path)
        except OSError as error:  # Any other error must not make us record another display.
            return not isinstance(error, FileNotFoundError | ConnectionRefusedError)
    return True


def _display(spec: SourceSpec) -> str:
    wayland, x11 = os.environ.get("WAYLAND_DISPLAY"), os.environ.get("DISPLAY")
    if wayland and x11 and not spec.display and not _listens(wayland):
        log.info("WAYLAND_DISPLAY is left over from an earlier session, so DISPLAY applies")
        wayland = None
    # Wayland comes first. Beside it, DISPLAY is Xwayland, whose root window is black.
    if name := spec.display or wayland or x11:
        return name
    raise NoDisplay(
        "there is no display to record: set WAYLAND_DISPLAY or DISPLAY, give --display, "
        "or record a private one with `recorder record --virtual 1280x720`"
    )


def _is_x11(display: str) -> bool:
    return ":" in display.rpartition("/")[2]


def _in_bounded_time(display: str, work: Callable[[], T], cancel: CancelToken) -> T:
    """Does `work` on a thread that can be left behind, as libxcb blocks on a frozen server."""
    outcome: Future[T] = Future()
    watchdog = Watchdog()

    def run() -> None:
        with watchdog.watching(f"opening display {display}") as progress, progress:
            progress.deadline = DISPLAY_DEADLINE
            try:
                outcome.set_result(work())
            except Exception as error:
                outcome.set_exception(error)

    threading.Thread(target=run, name="open display", daemon=True).start()
    try:
        while not wait([outcome], _RETRY_SECONDS).done:
            cancel.check()
            watchdog.check()
    except BaseException as error:
        outcome.add_done_callback(_close_late_result)
        if isinstance(error, Hung):
            raise NoDisplay(f"display {display} does not answer: it is frozen or grabbed") from None
        raise
    return outcome.result()


def _close_late_result(outcome: Future[Any]) -> None:
    if not outcome.exception() and hasattr(outcome.result(), "close"):
        outcome.result().close()


def _open(spec: SourceSpec, warnings: Warnings, cancel: CancelToken) -> ScreenSource:
    source: ScreenSource
    is_picked = spec.select
    if _is_x11(display := _display(spec)):
        from recorder.sources.x11.source import X11Source

        log.info("source: X11, because the display is %s", display)
        if spec.select:
            spec = selected_on_x11(spec, display, cancel)
        source = _in_bounded_time(display, partial(X11Source, display, spec, warnings), cancel)
        source.picked_region = spec.region if is_picked else None
        return source

    from recorder.sources.wayland.desktop import Desktop
    from recorder.sources.wayland.source import WaylandSource, WindowSource, can_copy
    from recorder.sources.wayland.toplevels import can_copy_windows

    with ExitStack() as undo:
        name = os.environ.get("WAYLAND_DISPLAY") if display == PORTAL else display
        desktop = undo.enter_context(closing(Desktop(name))) if name else None
        through_portal = partial(_open_portal, desktop, spec, warnings, cancel)
        if display == PORTAL or not desktop:
            source = through_portal(why="it was asked for")
        elif spec.window and can_copy_windows(desktop, spec.owner):
            log.info("source: ext-image-copy-capture, because %s offers it for windows", display)
            source = WindowSource(desktop, spec, warnings)
        elif spec.window:
            source = through_portal(why="only it shares a Wayland window")
        elif copier := can_copy(desktop):
            log.info("source: %s, because %s offers it", copier.PROTOCOL, display)
            if spec.select:
                spec = selected_on_wlroots(spec, display, cancel)
            source = WaylandSource(desktop, copier, spec, warnings)
            source.picked_region = spec.region if is_picked else None
        else:
            source = through_portal(why=f"{display} lets no client copy outputs")
        undo.pop_all()
    return source


def _open_portal(
    desktop: "Desktop | None", spec: SourceSpec, warnings: Warnings, cancel: CancelToken, why: str
) -> ScreenSource:
    from recorder.sources.portal.source import PortalSource

    if spec.window == ACTIVE:
        raise UsageError("this desktop does not say which window is active: pick with --select")
    log.info("source: the ScreenCast portal, because %s", why)
    return PortalSource(desktop, spec, warnings, cancel)


def _open_when_there(spec: SourceSpec, warnings: Warnings, cancel: CancelToken) -> ScreenSource:
    give_up = time.monotonic() + (spec.wait or 0)
    while True:
        try:
            return _open(spec, warnings, cancel)
        except (NoDisplay, NoWindow) as absent:
            if time.monotonic() >= give_up:
                raise
            if not spec.owner:  # A command's window is expected to take a moment.
                cancel.announce("the window" if isinstance(absent, NoWindow) else "the display")
            cancel.wait(_RETRY_SECONDS)


def _open_board(spec: SourceSpec, cancel: CancelToken) -> Board:
    if _is_x11(display := _display(spec)):
        from recorder.sources.x11.board import X11Board

        return _in_bounded_time(display, partial(X11Board, display, spec.authorization), cancel)
    from recorder.sources.wayland.board import WaylandBoard

    return WaylandBoard(os.environ.get("WAYLAND_DISPLAY", "") if display == PORTAL else display)


def _count_down(seconds: float, cancel: CancelToken, guides: Guides) -> None:
    end = time.monotonic() + seconds
    cancel.announce(f"the delay: {math.ceil(seconds)} s")
    while (left := end - time.monotonic()) > _CLEARING_SECONDS:
        if left <= _COUNTED_SECONDS:
            cancel.announce(f"the delay: {math.ceil(left)} s")
        guides.show(count=math.ceil(left))
        cancel.wait(min(left % 1 or 1, left - _CLEARING_SECONDS))
    guides.show()
    # Even if we were held up, the desktop needs its time to take the last number away.
    cancel.wait(min(seconds, _CLEARING_SECONDS))


def open_source(
    spec: SourceSpec,
    warnings: Warnings,
    cancel: CancelToken | None = None,
    guides: Guides | None = None,
) -> ScreenSource:
    """Opens the spec's source. It waits for the display or the window if the spec says so.

    If the caller gives `guides`, a region's outline stays on the screen until it closes them.
    """
    with closing(cancel or CancelToken()) as cancel, ExitStack() as temporary:
        shown = guides or temporary.enter_context(closing(Guides()))

        def prepare(region: Rect | None) -> None:
            if not spec.is_virtual and (spec.delay or (region and guides)):
                shown.open(partial(_open_board, spec, cancel), region or spec.region, spec.monitor)
            if spec.delay:
                _count_down(spec.delay, cancel, shown)

        # Any dialog or error comes before the count, but the focus that counts is the one after it.
        if spec.follows_focus:
            prepare(None)
        source = _open_when_there(spec, warnings, cancel)
        with ExitStack() as undo:
            undo.callback(source.close)
            if not spec.follows_focus:
                prepare(source.picked_region)
            if spec.delay:
                source.poll(time.monotonic())
            undo.pop_all()
    log.info("source: %s, %s", source.description, source.canvas.size)
    wanted = spec.window_masks if spec.window else spec.masks
    if len(source.canvas.masks) < len(wanted):
        corner = "window" if spec.window else "desktop"
        warnings.add(f"a mask lies outside the picture. Measure it from the {corner}'s corner")
    return source


def choose_route(source: ScreenSource, asked: Route | None, obstacle: str | None) -> str:
    """Has the source keep its frames on the GPU, if it should and can. Returns the reason.

    `obstacle` says why that is not the default here. Raises PixelsNeeded if it fails.
    """
    if asked is Route.MEMORY:
        return "it was asked for"
    if asked not in (None, source.GPU_ROUTE):
        raise PixelsNeeded(f"{asked} does not apply to this desktop; try {source.GPU_ROUTE}")
    if not asked and source.GPU_ROUTE is Route.TEXTURE:
        return "that is the default on X11"
    if not asked and obstacle:
        return obstacle
    try:
        source.move_to_gpu()
    except PixelsNeeded as cause:
        if asked or cause.is_fault:
            raise
        return str(cause)
    return "its first picture equals one through memory"


def needs_portal(spec: SourceSpec) -> bool:
    if (display := _display(spec)) == PORTAL or _is_x11(display):
        return display == PORTAL

    from recorder.sources.wayland.desktop import Desktop
    from recorder.sources.wayland.source import can_copy

    with closing(Desktop(display)) as desktop:
        return not can_copy(desktop)


def describe_display(spec: SourceSpec) -> Sources:
    if _is_x11(display := _display(spec)):
        from recorder.sources.x11.overview import describe

        with closing(CancelToken()) as cancel:
            return _in_bounded_time(display, partial(describe, display), cancel)
    if display == PORTAL:
        return Sources(display=display, size=None, monitors=[])

    from recorder.sources.wayland.desktop import Desktop
    from recorder.sources.wayland.toplevels import list_toplevels

    with closing(Desktop(display)) as desktop:
        sources = listing(display, desktop.monitors())
        sources.windows = [Window(one.id, one.title, None) for one in list_toplevels(desktop)]
        return sources


def windows_that_stick_out(display: str) -> list[str]:
    """Describes each window that does not fit on an X display."""
    from recorder.sources.x11 import overview

    with closing(CancelToken()) as cancel:
        return _in_bounded_time(display, partial(overview.windows_that_stick_out, display), cancel)


def open_input(
    source: ScreenSource, level: InputLevel, warnings: Warnings
) -> "InputListener | None":
    if not source.x_display:
        warnings.add(
            "input is not recorded, because Wayland does not show one program's input to "
            "another. A script can report its own actions with `recorder mark --data`"
        )
        return None
    from recorder.sources.x11.input import InputListener
    from recorder.sources.x11.source import X11Source

    assert isinstance(source, X11Source)
    return InputListener(source.x_display, level, source.scope, warnings)
