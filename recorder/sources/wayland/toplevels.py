"""The windows that a compositor lists, and which window and which monitor have the focus."""

import json
import os
import subprocess
from typing import Any

import numpy as np
from msgspec.structs import replace

from recorder.config.parsers import ACTIVE
from recorder.config.spec import Owner, SourceSpec
from recorder.errors import CaptureError, UsageError
from recorder.sources.base import NoWindow
from recorder.sources.titles import belongs_to, pick_window
from recorder.sources.wayland import protocol
from recorder.sources.wayland.board import Layer
from recorder.sources.wayland.desktop import Desktop
from recorder.sources.wayland.wire import read_array, read_string, words
from recorder.system.liveness import COMPOSITOR_DEADLINE, HELPER_DEADLINE

_ACTIVATED = 2  # one of a window's states


class Toplevel:
    """Follows one window, as either of the two protocols that list windows describes it."""

    def __init__(self, desktop: Desktop, body: bytes, interface: protocol.Interface) -> None:
        self.id = self.title = self.app_id = ""
        self.is_active = self.is_closed = False
        self.object = desktop.connection.adopt(body, interface, self._on_event)

    @property
    def titles(self) -> list[str]:
        return [self.title]

    def __str__(self) -> str:
        return f"{self.id} {self.title!r}"

    def _on_event(self, event: str, body: bytes) -> None:
        if event == "identifier":
            self.id = read_string(body)
        elif event == "title":
            self.title = read_string(body)
        elif event == "app_id":
            self.app_id = read_string(body)
        elif event == "state":
            self.is_active = _ACTIVATED in read_array(body, "I")
        elif event == "closed":
            self.is_closed = True


def can_copy_windows(desktop: Desktop, owner: Owner | None = None) -> bool:
    """Returns whether a window can be found and copied. Only sway can find an `owner`'s."""
    needed = protocol.TOPLEVEL_LIST, protocol.EXT_TOPLEVELS, protocol.EXT_MANAGER
    return all(map(desktop.version, needed)) and (not owner or "SWAYSOCK" in os.environ)


def _listed(
    desktop: Desktop, manager: protocol.Interface, kind: protocol.Interface
) -> list[Toplevel]:
    def on_event(event: str, body: bytes) -> None:
        if event == "toplevel":
            found.append(Toplevel(desktop, body, kind))

    found: list[Toplevel] = []
    if desktop.version(manager):
        desktop.connection.send(desktop.bind(manager, 1, on_event), "stop")
        desktop.connection.round_trip(COMPOSITOR_DEADLINE)
    return found


def list_toplevels(desktop: Desktop) -> list[Toplevel]:
    """Returns the windows that can be copied."""
    can_copy = can_copy_windows(desktop)
    return _listed(desktop, protocol.TOPLEVEL_LIST, protocol.TOPLEVEL) if can_copy else []


def _processes() -> dict[str, int]:
    """Returns the process of each window, by its id. No protocol tells, so sway is asked."""

    def note(node: dict[str, Any]) -> None:
        if "foreign_toplevel_identifier" in node:
            found[node["foreign_toplevel_identifier"]] = node["pid"]

    found: dict[str, int] = {}
    command = ["swaymsg", "--raw", "--type", "get_tree"]
    try:
        tree = subprocess.run(command, capture_output=True, check=True, timeout=HELPER_DEADLINE)
    except (OSError, subprocess.SubprocessError) as error:
        raise CaptureError(f"sway does not say which process owns each window: {error}") from None
    json.loads(tree.stdout.decode(errors="replace"), object_hook=note)
    return found


def find_toplevel(desktop: Desktop, wanted: str, owner: Owner | None) -> Toplevel:
    """Returns the window that has that id or title, or the active one."""
    windows = list_toplevels(desktop)
    if owner:
        processes = _processes()
        owned = [one for one in windows if belongs_to(processes.get(one.id), owner)]
        return pick_window(owned, wanted, is_owned=True)
    if wanted != ACTIVE:
        by_id = (window for window in windows if window.id == wanted)
        return next(by_id, None) or pick_window(windows, wanted)
    if not desktop.version(protocol.WLR_TOPLEVEL_LIST):
        raise UsageError("this desktop does not say which window is active: give a title")
    # Only the older protocol tells of the focus, and its windows have no ids.
    older = _listed(desktop, protocol.WLR_TOPLEVEL_LIST, protocol.WLR_TOPLEVEL)
    active = [(one.title, one.app_id) for one in older if one.is_active]
    if not (alike := [one for one in windows if (one.title, one.app_id) in active]):
        raise NoWindow("no window is active")
    return pick_window(alike, alike[0].title)


def _active_monitor(desktop: Desktop | None) -> str:
    """Returns the name of the monitor that has the focus.

    No protocol says so. But that is where the compositor puts a panel which names no monitor, so
    we show one of a single transparent pixel for a moment.
    """
    if desktop and len(monitors := desktop.monitors()) == 1:
        return monitors[0].name
    if not (desktop and desktop.version(protocol.LAYER_SHELL)):
        raise UsageError("this desktop does not say which monitor is active: give a name or number")
    entered, pixel = list[int](), np.zeros((1, 1), np.uint32)
    layer = Layer(desktop, pixel, on_event=lambda _, body: entered.extend(words(body)))
    desktop.connection.wait_until(lambda: entered, COMPOSITOR_DEADLINE)
    layer.destroy()
    for output in desktop.outputs.values():
        if output.object in entered:
            return output.name
    raise UsageError("the desktop did not say which monitor is active: give a name or number")


def with_active_monitor(spec: SourceSpec, desktop: Desktop | None) -> SourceSpec:
    """Returns the spec with a monitor's name in place of `active`."""
    return replace(spec, monitor=_active_monitor(desktop)) if spec.monitor == ACTIVE else spec
