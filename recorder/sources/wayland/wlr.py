"""wlr-screencopy."""

from typing import ClassVar

from recorder.media.geometry import Rect, Size
from recorder.sources.wayland import protocol
from recorder.sources.wayland.copier import Copier, best_format
from recorder.sources.wayland.wire import words


class WlrCopier(Copier):
    PROTOCOL = "wlr-screencopy"
    # Version 3 adds only dma-buf.
    MANAGERS: ClassVar = {protocol.WL_SHM: 1, protocol.WLR_MANAGER: 2}
    _at_once = False

    def ask(self, at_once: bool) -> None:
        # If we give a picture up, its damage is lost with it.
        self._whole |= self.asked or self.ready
        self._end_frame()
        self.ready, self._at_once, self._damage = False, at_once, []
        self._frame = self._connection.new(protocol.WLR_FRAME, self._on_event)
        self._connection.send(
            self._bound[protocol.WLR_MANAGER],
            "capture_output",
            self._frame,
            self._cursor,
            self._output.object,
        )

    def _on_event(self, event: str, body: bytes) -> None:
        assert self._frame is not None and self._damage is not None
        values = words(body)
        if event == "buffer":
            code, width, height, stride = values
            buffer = self._buffer_for(best_format([code]), Size(width, height), stride)
            self._connection.send(
                self._frame, "copy" if self._at_once else "copy_with_damage", buffer
            )
        elif event == "flags":
            self._upside_down = bool(values[0] & protocol.WLR_FRAME_FLAG_Y_INVERT)
        elif event == "damage":
            self._damage.append(Rect(*values))
        elif event == "ready":
            self._note_time(*values)
            self._transform = self._output.transform
            self._succeed()
        elif event == "failed":
            self._fail()

    def _end_frame(self) -> None:
        if self._frame is not None:
            self._connection.destroy(self._frame)
        self._frame = None
