"""Listens to an X server's buttons, touches and keys, real or from XTEST."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from typing import Any

from xcffib import xproto

from recorder.media.input import BUTTONS, InputEvent
from recorder.media.levels import InputLevel
from recorder.media.packet import AnnotationType
from recorder.sources.base import SourceEnded, display_lost
from recorder.sources.x11.focus import Focus, KeyboardState
from recorder.sources.x11.keyboard import Keyboard, held_modifiers
from recorder.sources.x11.record import (
    BOOKMARK,
    Bookmark,
    FocusChange,
    Notice,
    Recorded,
    RecordStream,
    Remap,
    Stroke,
)
from recorder.sources.x11.scope import InputFilter, Scope
from recorder.sources.x11.server import SYNC, Event, Server
from recorder.sources.x11.stack import WindowStack
from recorder.sources.x11.touch import TouchScreens
from recorder.system.liveness import STOP_GRACE
from recorder.system.logs import Warnings
from recorder.system.wakeup import Wakeup

_WHEEL = {4: (0, -1), 5: (0, 1), 6: (-1, 0), 7: (1, 0)}
_MAPPED_WHAT = 4  # the byte of a MappingNotify that says which map has changed
_SAME_CLOCK = 0.1
_WRAP = 2**32 / 1000  # X counts milliseconds in 32 bits.
log = logging.getLogger(__name__)


class InputListener:
    """Reads input on its own thread and connections. At the level `clicks`, it gets no keys."""

    def __init__(
        self, display: str, level: InputLevel, scope: Callable[[], Scope], warnings: Warnings
    ) -> None:
        self._level, self._scope, self._warnings = level, scope, warnings
        self._clock_offset: float | None = None
        self._thread: threading.Thread | None = None
        self._closing = False
        self._progress = 0  # It counts what the thread has read and judged.
        self._waiting: deque[threading.Event] = deque()  # for the thread to catch up
        self._unread: list[Recorded] = []  # what came after the last bookmark
        self._touch_events: deque[bytes] = deque()
        self._held: dict[int, bool] = {}  # for each button that is down: whether that was kept
        self._follows_a_key = False
        with ExitStack() as parts:
            self._wakeup = parts.enter_context(closing(Wakeup()))
            self._watcher = watcher = parts.enter_context(closing(Server(display)))
            self._recorder = parts.enter_context(closing(Server(display)))
            self._servers, self._keyboard = [watcher, self._recorder], None
            with watcher.talking():
                if level != InputLevel.CLICKS:
                    # A client that uses XKB learns of a new layout in a way that is not recorded.
                    self._servers.append(parts.enter_context(closing(Server(display))))
                    self._keyboard = Keyboard(self._servers[-1])
                self._stream = RecordStream(self._recorder, watcher, bool(self._keyboard))
                self._note_time()
                self._begin_watching()
            self._parts = parts.pop_all()

    def _begin_watching(self) -> None:
        """Reads the windows with the server grabbed, so each change is found or is recorded."""
        watcher, core = self._watcher, self._watcher.core
        core.GrabServer()
        events = xproto.EventMask.FocusChange | xproto.EventMask.SubstructureNotify
        core.ChangeWindowAttributes(watcher.root, xproto.CW.EventMask, [events])
        self._stack, self._focus = WindowStack(watcher), Focus(watcher)
        self._touches, self._filter = TouchScreens(watcher), InputFilter(watcher, self._stack)
        self._read_button_map()
        core.UngrabServer()
        watcher.connection.flush()

    def _read_button_map(self) -> None:
        self._button_map = list(self._watcher.core.GetPointerMapping().reply().map)

    def start(self, deliver: Callable[[InputEvent], None]) -> None:
        self._deliver = deliver
        self._thread = threading.Thread(target=self._run, name="input", daemon=True)
        self._thread.start()

    def catch_up(self) -> None:
        """Returns once all input so far has been delivered, unless the server is frozen."""
        self._waiting.append(done := threading.Event())
        self._wakeup.set()
        before = None
        while self._thread and self._thread.is_alive() and before != self._progress:
            before = self._progress
            if done.wait(STOP_GRACE):
                return

    def finish(self) -> None:
        """Delivers all that has happened so far, and nothing more."""
        if not self._closing:
            self.catch_up()
        self._closing = True
        self._wakeup.set()

    def close(self) -> None:
        self.finish()
        for server in self._servers:  # The thread may wait for a frozen one.
            server.interrupt()
        if self._thread:
            self._thread.join(STOP_GRACE)
        if not (self._thread and self._thread.is_alive()):
            self._parts.close()

    def _note_time(self) -> None:
        """Estimates the server's clock offset from its quickest message. A local one has none."""
        theirs = self._stream.milliseconds / 1000
        offset = (time.monotonic() - theirs + _SAME_CLOCK) % _WRAP - _SAME_CLOCK
        if self._clock_offset is None or offset < self._clock_offset:
            self._clock_offset = 0.0 if abs(offset) < _SAME_CLOCK else offset

    def _clock_at(self, milliseconds: int) -> float:
        now = time.monotonic()
        age = (now - (self._clock_offset or 0) - milliseconds / 1000 + _SAME_CLOCK) % _WRAP
        return now - max(0.0, age - _SAME_CLOCK)

    def _run(self) -> None:
        try:
            with self._watcher.talking():
                while not self._closing:
                    waiting = [self._waiting.popleft() for _ in range(len(self._waiting))]
                    self._take_batch()
                    for done in waiting:
                        done.set()
                    if not (self._unread or self._read(wait=False)):
                        self._wakeup.wait(None, [self._recorder.socket.fileno()])
        except SourceEnded:
            pass  # The render thread reports that.
        except Exception as error:
            log.exception("the input thread has failed")
            self._warnings.add(f"input is no longer recorded: {error}")

    def _read(self, wait: bool) -> bool:
        """Adds the record's next message to what is unread. Returns whether there was one."""
        found = self._stream.read(wait)
        if found is None and wait:
            raise display_lost(self._watcher.display)
        self._note_time()
        self._unread += found or ()
        self._progress += 1
        return found is not None

    def _up_to_bookmark(self) -> list[Recorded]:
        batch: list[Recorded] = []
        while Bookmark() not in self._unread:
            batch += self._unread
            self._unread = []
            self._read(wait=True)
        at = self._unread.index(Bookmark())
        batch, self._unread = batch + self._unread[:at], self._unread[at + 1 :]
        return batch

    def _take_batch(self) -> None:
        """Asks about the keyboard between two bookmarks, and judges all that came before them."""
        wire = self._watcher.wire
        wire.send(BOOKMARK, void=True)
        answer: KeyboardState | None = self._focus.ask()
        wire.send(BOOKMARK, void=True)
        wire.finish(wire.reply(wire.send(SYNC)))  # A reply makes the server send its record too.
        self._touch_events += wire.generic_events()
        batch, during = self._up_to_bookmark(), self._up_to_bookmark()
        if any(isinstance(one, FocusChange) for one in during):  # The answer may be outdated.
            answer = None
            self._wakeup.set()
        batch += during
        self._filter.take_scope(self._scope())
        if self._keyboard:
            self._keyboard.begin_batch({one.keycode for one in batch if isinstance(one, Remap)})
        changes = [place for place, one in enumerate(batch) if isinstance(one, FocusChange)]
        answer_holds_from = changes[-1] + 1 if changes else 0
        self._take(batch[:answer_holds_from])
        if answer:  # A grab that nobody was told of may have lasted for any part of the rest.
            self._focus.window = answer.window
            self._focus.note_grab(answer.is_grabbed or self._focus.is_grabbed)
        self._take(batch[answer_holds_from:])
        if answer:
            self._focus.note_grab(answer.is_grabbed)

    def _take(self, batch: list[Recorded]) -> None:
        for one in batch:
            self._progress += 1
            if isinstance(one, FocusChange):
                self._focus.follow(one, self._follows_a_key)
            elif isinstance(one, Remap) and self._keyboard:
                self._keyboard.remap(*one)
            elif isinstance(one, Notice):
                self._on_notice(one)
            elif isinstance(one, Stroke):
                (self._on_key if one.type == Event.KEY_PRESS else self._on_button)(one)
            self._follows_a_key = isinstance(one, Stroke) and one.type == Event.KEY_PRESS

    def _on_notice(self, notice: Notice) -> None:
        if notice.type == Event.MAPPING_NOTIFY:
            if notice.data[_MAPPED_WHAT] == xproto.Mapping.Pointer:
                self._read_button_map()
            elif self._keyboard:
                self._keyboard.note_new_layout()
        elif notice.type == Event.GENERIC_EVENT:  # The record has only its first bytes.
            if touch := self._touches.read(self._touch_events.popleft()):
                self._press(1, touch.is_down, touch.milliseconds, touch.x, touch.y)
        else:
            self._stack.follow(notice)

    def _send(
        self,
        type: AnnotationType,
        milliseconds: int,
        position: tuple[int, int] | None,
        **fields: Any,
    ) -> None:
        if not self._closing:
            clock, size = self._clock_at(milliseconds), self._filter.scope.area.size
            self._deliver(InputEvent(type, clock, position, size, fields))

    def _on_button(self, stroke: Stroke) -> None:
        """Handles a device's button as the one that the pointer's map gives to programs."""
        is_mapped = 0 < stroke.detail <= len(self._button_map)
        if button := self._button_map[stroke.detail - 1] if is_mapped else stroke.detail:
            is_down = stroke.type == Event.BUTTON_PRESS
            self._press(button, is_down, stroke.milliseconds, stroke.x, stroke.y, stroke.state)

    def _press(
        self, button: int, is_down: bool, milliseconds: int, x: int, y: int, state: int = 0
    ) -> None:
        position = self._filter.position(x, y)
        if is_down:
            self._held[button] = position is not None
        # A release goes to the program that got the press, wherever the pointer is by then.
        if not (position and (is_down or self._held.pop(button, True))):
            return
        send = partial(
            self._send,
            milliseconds=milliseconds,
            position=position,
            modifiers=held_modifiers(state),
        )
        if button not in _WHEEL:
            name = BUTTONS.get(button, str(button))
            send(AnnotationType.BUTTON, button=name, pressed=is_down)
        elif is_down:
            across, down = _WHEEL[button]
            send(AnnotationType.SCROLL, dx=across, dy=down)

    def _on_key(self, stroke: Stroke) -> None:
        assert self._keyboard
        key = self._keyboard.press(stroke.detail, stroke.state)
        if not key or (key.text and self._level != InputLevel.KEYS):
            return
        is_hotkey = not {"alt", "super"}.isdisjoint(key.modifiers)
        if self._filter.keeps_key(self._focus, (stroke.x, stroke.y), is_hotkey):
            position = self._filter.position(stroke.x, stroke.y)
            fields = {"key": key.name, "modifiers": key.modifiers, "text": key.text}
            self._send(AnnotationType.KEY, stroke.milliseconds, position, **fields)
