"""Listens to an X server's buttons and keys, real or from XTEST, through its RECORD extension."""

import contextlib
import logging
import struct
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any, NamedTuple

import xcffib.record

from recorder.errors import CaptureError
from recorder.media.input import BUTTONS, InputEvent
from recorder.media.levels import InputLevel
from recorder.media.packet import AnnotationType
from recorder.sources.base import SourceEnded
from recorder.sources.x11.focus import Focus, FocusChange, Scope, Windows
from recorder.sources.x11.keyboard import Keyboard
from recorder.sources.x11.server import REPLY_HEADER_BYTES, Server, request
from recorder.system.liveness import STOP_GRACE
from recorder.system.logs import Warnings
from recorder.system.wakeup import Wakeup

_KEY_PRESS, _BUTTON_PRESS, _BUTTON_RELEASE, _FOCUS_IN, _FOCUS_OUT = 2, 4, 5, 9, 10
_CHANGE_KEYBOARD_MAPPING = 100
_CREATE_CONTEXT, _ENABLE_CONTEXT, _ALL_CLIENTS = 1, 5, 3
_FROM_SERVER, _FROM_CLIENT = 0, 1
_RANGE = struct.Struct("=2B2x12x2B2B4x")  # of core requests, delivered events and device events
_REPLY = struct.Struct("=xB7x?6xI")  # the category, whether its bytes are swapped, and the time
_EVENT = struct.Struct("=BB2xI12xhh4xH2x")  # type, detail, time, position and state
_FOCUS = struct.Struct("=xB2xIB")  # the detail, the window and the mode
_WHEEL = {4: (0, -1), 5: (0, 1), 6: (-1, 0), 7: (1, 0)}
_SAME_CLOCK = 0.1
_WRAP = 2**32 / 1000  # X counts milliseconds in 32 bits.
log = logging.getLogger(__name__)


class _Stroke(NamedTuple):
    type: int
    detail: int
    milliseconds: int
    x: int
    y: int
    state: int


class _Remap(NamedTuple):
    keycode: int
    keysyms: list[int]


_Recorded = _Stroke | FocusChange | _Remap


def _events_in(data: bytes) -> Iterator[_Recorded]:
    for start in range(0, len(data) - _EVENT.size + 1, _EVENT.size):
        if data[start] in (_FOCUS_IN, _FOCUS_OUT):
            yield FocusChange(data[start] == _FOCUS_IN, *_FOCUS.unpack_from(data, start))
        elif data[start] in (_KEY_PRESS, _BUTTON_PRESS, _BUTTON_RELEASE):
            yield _Stroke(*_EVENT.unpack_from(data, start))


def _remaps_in(data: bytes) -> Iterator[_Remap]:
    while len(data) >= 8:
        count, words, first, each = struct.unpack_from("=xBHBB", data)
        keysyms = memoryview(data[8 : 4 * words]).cast("I").tolist()
        for key in range(count):
            yield _Remap(first + key, keysyms[key * each :][:each])
        data = data[max(8, 4 * words) :]


class InputListener:
    """It has a thread and connections of its own. With `clicks`, no key ever reaches it."""

    def __init__(
        self, display: str, level: InputLevel, scope: Callable[[], Scope], warnings: Warnings
    ) -> None:
        self._level, self._scope, self._warnings = level, scope, warnings
        self._clock_offset: float | None = None
        self._closing = False
        self._thread: threading.Thread | None = None
        with ExitStack() as parts:
            self._wakeup = parts.enter_context(contextlib.closing(Wakeup()))
            self._control = parts.enter_context(contextlib.closing(Server(display)))
            self._data = parts.enter_context(contextlib.closing(Server(display)))
            with self._control.talking():
                self._keyboard = Keyboard(self._control) if level != InputLevel.CLICKS else None
                self._windows = Windows(self._control)
                self._focus = Focus(self._control)
                self._enable()
            self._parts = parts.pop_all()

    def _enable(self) -> None:
        server = self._data
        if not (extension := server.extension(xcffib.record, 1, 13)):
            raise CaptureError(f"display {server.display} has no RECORD, which --input needs")
        ranges = [_RANGE.pack(0, 0, 0, 0, _BUTTON_PRESS, _BUTTON_RELEASE)]
        if self._keyboard:
            remaps = _CHANGE_KEYBOARD_MAPPING, _CHANGE_KEYBOARD_MAPPING
            ranges.append(_RANGE.pack(*remaps, _FOCUS_IN, _FOCUS_OUT, _KEY_PRESS, _KEY_PRESS))
        context = server.connection.generate_id()
        body = struct.pack("=I4xIII", context, 1, len(ranges), _ALL_CLIENTS) + b"".join(ranges)
        server.wire.send(request(extension.opcode, _CREATE_CONTEXT, body), void=True)
        enable = request(extension.opcode, _ENABLE_CONTEXT, struct.pack("=I", context))
        self._sequence = server.wire.send(enable)
        if not (first := server.wire.finish(server.wire.reply(self._sequence))):
            raise CaptureError(f"display {server.display} refuses to let its input be recorded")
        self._note_time(_REPLY.unpack_from(first)[-1])

    def start(self, deliver: Callable[[InputEvent], None]) -> None:
        self._deliver = deliver
        self._thread = threading.Thread(target=self._run, name="input", daemon=True)
        self._thread.start()

    def finish(self) -> None:
        """Returns once all that has happened so far has been delivered."""
        self._closing = True
        self._wakeup.set()
        if self._thread:
            self._thread.join(STOP_GRACE / 2)

    def close(self) -> None:
        self.finish()
        if self._thread and self._thread.is_alive():  # It waits for a server that is frozen.
            self._control.interrupt()
            self._thread.join(STOP_GRACE / 2)
        if not (self._thread and self._thread.is_alive()):
            self._parts.close()

    def _note_time(self, milliseconds: int) -> None:
        """A server on this machine has our clock. Another's is known by the quickest message."""
        offset = (time.monotonic() - milliseconds / 1000 + _SAME_CLOCK) % _WRAP - _SAME_CLOCK
        if self._clock_offset is None or offset < self._clock_offset:
            self._clock_offset = 0.0 if abs(offset) < _SAME_CLOCK else offset

    def _clock_at(self, milliseconds: int) -> float:
        now = time.monotonic()
        age = (now - (self._clock_offset or 0) - milliseconds / 1000 + _SAME_CLOCK) % _WRAP
        return now - max(0.0, age - _SAME_CLOCK)

    def _read(self) -> list[_Recorded]:
        found: list[_Recorded] = []
        while reply := self._data.wire.reply_if_there(self._sequence):
            category, is_swapped, milliseconds = _REPLY.unpack_from(reply)
            self._note_time(milliseconds)
            data = bytes(reply[REPLY_HEADER_BYTES:])
            if category == _FROM_SERVER:
                found += _events_in(data)
            elif category == _FROM_CLIENT and not is_swapped:
                found += _remaps_in(data)
        return found

    def _run(self) -> None:
        try:
            with self._control.talking():
                while True:
                    is_last = self._closing
                    self._take_batch()
                    if is_last:
                        return
                    self._wakeup.wait(None, [self._data.socket.fileno()])
        except SourceEnded:
            pass  # The render thread reports that.
        except Exception as error:
            log.exception("the input thread has failed")
            self._warnings.add(f"input is no longer recorded: {error}")

    def _take_batch(self) -> None:
        batch = self._read()
        answer = self._focus.ask()
        # The record has now come past that answer, so each earlier change of focus is in the batch.
        batch += (late := self._read())
        events = self._control.wire.events()
        if self._keyboard and self._keyboard.event in events:
            self._keyboard.reload()
        changes = [place for place, one in enumerate(batch) if isinstance(one, FocusChange)]
        answer_holds_from = changes[-1] + 1 if changes else 0
        if any(isinstance(one, FocusChange) for one in late):  # The answer may be older than that.
            self._take(batch)
            self._wakeup.set()
        else:
            self._take(batch[:answer_holds_from])
            self._focus.window = answer
            self._take(batch[answer_holds_from:])

    def _take(self, batch: list[_Recorded]) -> None:
        for one in batch:
            if isinstance(one, FocusChange):
                self._focus.follow(one)
            elif isinstance(one, _Remap):
                assert self._keyboard
                self._keyboard.remap(*one)
            elif one.type == _KEY_PRESS:
                self._on_key(one, self._focus.taker)
            else:
                self._on_button(one)

    def _send(self, stroke: _Stroke, type: AnnotationType, scope: Scope, **fields: Any) -> None:
        position = self._windows.position(stroke.x, stroke.y, scope)
        if position or type == AnnotationType.KEY:
            clock = self._clock_at(stroke.milliseconds)
            self._deliver(InputEvent(type, clock, position, scope.area.size, fields))

    def _on_button(self, stroke: _Stroke) -> None:
        pressed = stroke.type == _BUTTON_PRESS
        if stroke.detail not in _WHEEL:
            button = BUTTONS.get(stroke.detail, str(stroke.detail))
            self._send(stroke, AnnotationType.BUTTON, self._scope(), button=button, pressed=pressed)
        elif pressed:
            across, down = _WHEEL[stroke.detail]
            self._send(stroke, AnnotationType.SCROLL, self._scope(), dx=across, dy=down)

    def _on_key(self, stroke: _Stroke, focus: int | None) -> None:
        assert self._keyboard
        key, scope = self._keyboard.press(stroke.detail, stroke.state), self._scope()
        if not key or (key.text and self._level != InputLevel.KEYS):
            return
        if scope.is_everything or self._windows.shows(focus, (stroke.x, stroke.y), scope):
            fields = {"key": key.name, "modifiers": key.modifiers, "text": key.text}
            self._send(stroke, AnnotationType.KEY, scope, **fields)
