"""ext-image-copy-capture, the successor of wlr-screencopy."""

from typing import ClassVar

from recorder.media.geometry import Rect, Size
from recorder.sources.pixels import Transform
from recorder.sources.wayland.copier import FORMATS, Copier, best_format
from recorder.sources.wayland.wire import words

_SOURCES = "ext_output_image_capture_source_manager_v1"
_MANAGER = "ext_image_copy_capture_manager_v1"
_SIZE, _SHM_FORMAT, _, _, _DONE, _STOPPED = range(6)  # a session's events
_TRANSFORM, _DAMAGE, _TIME, _READY, _FAILED = range(5)  # a frame's
_DESTROY, _ATTACH, _DAMAGE_BUFFER, _CAPTURE = range(4)


class ExtCopier(Copier):
    """Only a session's first picture comes without a change, so `at_once` begins a new one."""

    PROTOCOL = "ext-image-copy-capture"
    MANAGERS: ClassVar = {"wl_shm": 1, _SOURCES: 1, _MANAGER: 1}
    _session: int | None = None
    _wanted = False
    _terms: tuple[int, Size] | None = None
    _offered: list[int]
    _size: Size

    @property
    def asked(self) -> bool:
        return self._wanted

    def ask(self, at_once: bool) -> None:
        if at_once or self._session is None:
            self._begin_session()
        self.ready, self._wanted = False, True
        self._capture()

    def _begin_session(self) -> None:
        self._end_session()
        connection, source = self._connection, self._connection.new()
        connection.send(self._bound[_SOURCES], 0, source, self._output.object)
        self._session, self._offered = connection.new(self._on_session), []
        connection.send(self._bound[_MANAGER], 0, self._session, source, self._cursor)
        connection.destroy(source, 0)

    def _end_session(self) -> None:
        self._end_frame()
        if self._session is not None:
            self._connection.destroy(self._session, 1)
        self._session, self._terms, self._whole = None, None, True

    def _on_session(self, event: int, body: bytes) -> None:
        if event == _SIZE:
            self._size = Size(*words(body))
        elif event == _SHM_FORMAT:
            self._offered += words(body)
        elif event == _DONE:
            self._terms, self._offered = (best_format(self._offered), self._size), []
            self._capture()
        elif event == _STOPPED:
            self._fail()

    def _capture(self) -> None:
        if self._session is None or not self._terms or not self._wanted or self._frame is not None:
            return
        connection, (code, size) = self._connection, self._terms
        buffer = self._buffer_for(code, size, (size.width * FORMATS[code].bytes + 3) & ~3)
        self._frame, self._damage = connection.new(self._on_frame), []
        connection.send(self._session, 0, self._frame)
        connection.send(self._frame, _ATTACH, buffer)
        if self._whole:
            connection.send(self._frame, _DAMAGE_BUFFER, *size.rect)
        connection.send(self._frame, _CAPTURE)

    def _on_frame(self, event: int, body: bytes) -> None:
        assert self._damage is not None
        if event == _TRANSFORM:
            self._transform = Transform(*words(body))
        elif event == _DAMAGE:
            self._damage.append(Rect(*words(body)))
        elif event == _TIME:
            self._note_time(*words(body))
        elif event == _READY:
            self._succeed()
        elif event == _FAILED:
            self._fail()

    def _fail(self) -> None:
        super()._fail()
        self._end_session()

    def _end_frame(self) -> None:
        if self._frame is not None:
            self._connection.destroy(self._frame, _DESTROY)
        self._frame, self._wanted = None, False

    def close(self) -> None:
        self._end_session()
        super().close()
