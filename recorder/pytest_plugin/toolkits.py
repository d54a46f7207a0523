"""Lets the toolkits of the test's own process draw, so that a failure's picture shows it.

A toolkit draws only when its event loop runs, and a test that clicks and then fails never runs it.
"""

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator
from importlib import import_module
from time import monotonic, sleep  # The test may have replaced those of `time`.
from unittest import mock

_QT_BINDINGS = ("PySide6", "PyQt6", "PySide2", "PyQt5")
# A browser paints a change a frame or two after its script has made it, and so does GTK.
_PAINT_SECONDS, _STEP_SECONDS = 0.05, 0.005
_MOST_EVENTS = 200  # in one step, since a program may keep its loop busy for ever


def _event_loops() -> Iterator[Callable[[], object]]:
    """Yields a function for each toolkit in use. It handles events, and is true if more wait."""
    for binding in _QT_BINDINGS:
        core = sys.modules.get(f"{binding}.QtCore")
        if core and (application := core.QCoreApplication.instance()):
            yield application.processEvents
    if root := getattr(sys.modules.get("tkinter"), "_default_root", None):
        tcl = sys.modules["_tkinter"]
        yield lambda: root.tk.dooneevent(tcl.DONT_WAIT | tcl.WINDOW_EVENTS | tcl.IDLE_EVENTS)
    if "gi.repository.Gtk" in sys.modules:
        context = import_module("gi.repository.GLib").MainContext.default()
        yield lambda: context.iteration(False)


def let_programs_draw() -> None:
    """Runs the toolkits' loops for a moment, which also gives other programs time to draw."""
    loops = list(_event_loops()) if threading.current_thread() is threading.main_thread() else []
    done_at = monotonic() + _PAINT_SECONDS
    # PyQt aborts the process if a slot raises and nobody has set this hook.
    with mock.patch.object(sys, "excepthook", lambda *_: None):
        while True:
            is_last = monotonic() >= done_at
            for handle_events in loops:
                with contextlib.suppress(Exception):  # The program may be half torn down.
                    for _ in range(_MOST_EVENTS):
                        if not handle_events():
                            break
            if is_last:
                return
            sleep(_STEP_SECONDS)
