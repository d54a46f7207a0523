"""Where pictures come from, and the choice among them."""

import os
import time
from contextlib import ExitStack, closing

from recorder.config.spec import SourceSpec
from recorder.results import Sources
from recorder.sources.base import NoDisplay, NoWindow, Opening, Source, listing

PORTAL = "portal"
_RETRY_SECONDS = 0.1


def _display(spec: SourceSpec) -> str:
    # Wayland first: beside it, DISPLAY is Xwayland, whose root is black.
    if name := spec.display or os.environ.get("WAYLAND_DISPLAY") or os.environ.get("DISPLAY"):
        return name
    raise NoDisplay(
        "there is no display to record: set WAYLAND_DISPLAY or DISPLAY, give --display, "
        "or record a private one with `recorder record --virtual 1280x720`"
    )


def _is_x11(display: str) -> bool:
    return ":" in display.rpartition("/")[2]


def _open(spec: SourceSpec, opening: Opening) -> Source:
    if _is_x11(display := _display(spec)):
        from recorder.sources.x11.source import X11Source

        return X11Source(display, spec)

    from recorder.sources.wayland.desktop import Desktop
    from recorder.sources.wayland.source import WaylandSource, can_copy

    with ExitStack() as undo:
        name = os.environ.get("WAYLAND_DISPLAY") if display == PORTAL else display
        desktop = undo.enter_context(closing(Desktop(name))) if name else None
        source: Source
        if desktop and display != PORTAL and can_copy(desktop) and not spec.window:
            source = WaylandSource(desktop, spec)
        else:
            from recorder.sources.portal.source import PortalSource

            source = PortalSource(desktop, spec, opening)
        undo.pop_all()
    return source


def open_source(spec: SourceSpec, opening: Opening | None = None) -> Source:
    """Waits for the display or the window where the options say so."""
    give_up = time.monotonic() + (spec.wait or 0)
    with closing(opening or Opening()) as opening:
        while True:
            try:
                return _open(spec, opening)
            except (NoDisplay, NoWindow) as absent:
                if time.monotonic() >= give_up:
                    raise
                opening.announce("the window" if isinstance(absent, NoWindow) else "the display")
                opening.wait(_RETRY_SECONDS)


def needs_portal(spec: SourceSpec) -> bool:
    if (display := _display(spec)) == PORTAL or _is_x11(display):
        return display == PORTAL

    from recorder.sources.wayland.desktop import Desktop
    from recorder.sources.wayland.source import can_copy

    with closing(Desktop(display)) as desktop:
        return not can_copy(desktop)


def describe_display(spec: SourceSpec) -> Sources:
    if _is_x11(display := _display(spec)):
        from recorder.sources.x11.listing import describe

        return describe(display)
    if display == PORTAL:
        return Sources(display=display, size=None, monitors=[])

    from recorder.sources.wayland.desktop import Desktop

    with closing(Desktop(display)) as desktop:
        return listing(display, desktop.screens())
