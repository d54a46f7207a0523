"""ext-image-copy-capture, the successor of wlr-screencopy."""

from typing import ClassVar

from recorder.media.geometry import Rect, Size
from recorder.sources.pixels import Transform
from recorder.sources.wayland import protocol
from recorder.sources.wayland.copier import FORMATS, Copier, best_format
from recorder.sources.wayland.wire import words


class ExtCopier(Copier):
    """Only a session's first picture comes without a change, so `at_once` begins a new one."""

    PROTOCOL = "ext-image-copy-capture"
    MANAGERS: ClassVar = {
        protocol.WL_SHM: 1,
        protocol.EXT_SOURCE_MANAGER: 1,
        protocol.EXT_MANAGER: 1,
    }
    _session: int | None = None
    _wanted = False
    _constraints: tuple[int, Size] | None = None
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
        connection, source = self._connection, self._connection.new(protocol.EXT_SOURCE)
        connection.send(
            self._bound[protocol.EXT_SOURCE_MANAGER], "create_source", source, self._output.object
        )
        self._session, self._offered = connection.new(protocol.EXT_SESSION, self._on_session), []
        connection.send(
            self._bound[protocol.EXT_MANAGER], "create_session", self._session, source, self._cursor
        )
        connection.destroy(source)

    def _end_session(self) -> None:
        self._end_frame()
        if self._session is not None:
            self._connection.destroy(self._session)
        self._session, self._constraints, self._whole = None, None, True

    def _on_session(self, event: str, body: bytes) -> None:
        if event == "buffer_size":
            self._size = Size(*words(body))
        elif event == "shm_format":
            self._offered += words(body)
        elif event == "done":
            self._constraints, self._offered = (best_format(self._offered), self._size), []
            self._capture()
        elif event == "stopped":
            self._fail()

    def _capture(self) -> None:
        if (
            self._session is None
            or not self._constraints
            or not self._wanted
            or self._frame is not None
        ):
            return
        connection, (code, size) = self._connection, self._constraints
        buffer = self._buffer_for(code, size, (size.width * FORMATS[code].bytes + 3) & ~3)
        self._frame, self._damage = connection.new(protocol.EXT_FRAME, self._on_frame), []
        connection.send(self._session, "create_frame", self._frame)
        connection.send(self._frame, "attach_buffer", buffer)
        if self._whole:
            connection.send(self._frame, "damage_buffer", *size.rect)
        connection.send(self._frame, "capture")

    def _on_frame(self, event: str, body: bytes) -> None:
        assert self._damage is not None
        if event == "transform":
            self._transform = Transform(*words(body))
        elif event == "damage":
            self._damage.append(Rect(*words(body)))
        elif event == "presentation_time":
            self._note_time(*words(body))
        elif event == "ready":
            self._succeed()
        elif event == "failed":
            self._fail()

    def _fail(self) -> None:
        super()._fail()
        self._end_session()

    def _end_frame(self) -> None:
        if self._frame is not None:
            self._connection.destroy(self._frame)
        self._frame, self._wanted = None, False

    def close(self) -> None:
        self._end_session()
        super().close()
