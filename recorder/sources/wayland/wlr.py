"""wlr-screencopy."""

from typing import ClassVar

from recorder.media.geometry import Rect, Size
from recorder.sources.wayland.copier import Copier, best_format
from recorder.sources.wayland.wire import words

_MANAGER = "zwlr_screencopy_manager_v1"
_COPY, _DESTROY, _COPY_WITH_DAMAGE = range(3)
_BUFFER, _FLAGS, _READY, _FAILED, _DAMAGE = range(5)


class WlrCopier(Copier):
    PROTOCOL = "wlr-screencopy"
    # Version 3 adds only dma-buf.
    MANAGERS: ClassVar = {"wl_shm": 1, _MANAGER: 2}
    _at_once = False

    def ask(self, at_once: bool) -> None:
        self._whole |= self.asked or self.ready  # a picture that is given up takes its damage along
        self._end_frame()
        self.ready, self._at_once, self._damage = False, at_once, []
        self._frame = self._connection.new(self._on_event)
        self._connection.send(
            self._bound[_MANAGER], 0, self._frame, self._cursor, self._output.object
        )

    def _on_event(self, event: int, body: bytes) -> None:
        assert self._frame is not None and self._damage is not None
        values = words(body)
        if event == _BUFFER:
            code, width, height, stride = values
            buffer = self._buffer_for(best_format([code]), Size(width, height), stride)
            self._connection.send(
                self._frame, _COPY if self._at_once else _COPY_WITH_DAMAGE, buffer
            )
        elif event == _FLAGS:
            self._upside_down = bool(values[0] & 1)
        elif event == _DAMAGE:
            self._damage.append(Rect(*values))
        elif event == _READY:
            self._note_time(*values)
            self._transform = self._output.transform
            self._succeed()
        elif event == _FAILED:
            self._fail()

    def _end_frame(self) -> None:
        if self._frame is not None:
            self._connection.destroy(self._frame, _DESTROY)
        self._frame = None
