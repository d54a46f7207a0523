"""The two protocols by which a client copies an output."""

import logging
import mmap
import time
from abc import ABC, abstractmethod
from typing import ClassVar

from recorder.errors import CaptureError
from recorder.media.frame import Pixels, size_of
from recorder.media.geometry import Rect, Size, simplified
from recorder.sources.pixels import BGR, BGRX, RGB, RGBX, XBGR10, XRGB10, PixelFormat, Transform
from recorder.sources.wayland import protocol
from recorder.sources.wayland.desktop import Desktop, Output
from recorder.sources.wayland.wire import words
from recorder.system.memory import new_memfd

_RETRY_SECONDS = 0.25
# By their DRM names, best first.
_LAYOUTS = {
    "XR24 AR24": BGRX,
    "XB24 AB24": RGBX,
    "RG24": BGR,
    "BG24": RGB,
    "RX24 RA24": PixelFormat("<u4", 0xFF000000, 0xFF0000, 0xFF00),
    "BX24 BA24": PixelFormat("<u4", 0xFF00, 0xFF0000, 0xFF000000),
    "XR30 AR30": XRGB10,
    "XB30 AB30": XBGR10,
    "RG16": PixelFormat("<u2", 0xF800, 0x7E0, 0x1F),
    "BG16": PixelFormat("<u2", 0x1F, 0x7E0, 0xF800),
}
FORMATS = {protocol.WL_SHM_FORMAT_ARGB8888: BGRX, protocol.WL_SHM_FORMAT_XRGB8888: BGRX} | {
    int.from_bytes(name.encode(), "little"): layout
    for names, layout in _LAYOUTS.items()
    for name in names.split()
}

log = logging.getLogger(__name__)


def best_format(offered: list[int]) -> int:
    for code in FORMATS:
        if code in offered:
            return code
    names = ", ".join(code.to_bytes(4, "little").decode(errors="replace") for code in offered)
    raise CaptureError(
        f"the compositor offers pixels as {names or 'dma-buf only'}; try --display portal"
    )


class Copier(ABC):
    """Copies one output. It goes from idle to asked to ready, and `take` makes it idle again."""

    PROTOCOL: ClassVar[str]
    MANAGERS: ClassVar[dict[protocol.Interface, int]]  # the globals that it needs, by version

    def __init__(
        self, desktop: Desktop, bound: dict[protocol.Interface, int], output: Output, cursor: bool
    ) -> None:
        self.ready = False
        self.retry_at = 0.0
        self.shown_at = 0.0  # when the compositor made the picture that is ready
        self._connection = desktop.connection
        self._bound = bound
        self._output = output
        self._cursor = cursor
        self._frame: int | None = None
        self._damage: list[Rect] | None = None
        self._whole = True  # Damage is useless unless the caller has the picture before.
        self._upside_down = False
        self._transform = Transform(0)
        self._buffer: int | None = None
        self._shape: tuple[int, Size, int] | None = None
        self._packed: Pixels
        self._format = BGRX

    @property
    def asked(self) -> bool:
        return self._frame is not None

    @abstractmethod
    def ask(self, at_once: bool) -> None:
        """Asks for the next picture that differs or, `at_once`, for the picture as it is."""

    def _end_frame(self) -> None:
        if self._frame is not None:
            self._connection.destroy(self._frame)
        self._frame = None

    def _buffer_for(self, code: int, size: Size, stride: int) -> int:
        if self._buffer is None or self._shape != (code, size, stride):
            log.info("%s: %s in wl_shm format %#x", self._output.name, size, code)
            self._drop_buffer()
            connection, length = self._connection, stride * size.height
            shm, pool = self._bound[protocol.WL_SHM], connection.new(protocol.WL_SHM_POOL)
            with open(new_memfd(length), "r+b") as file:
                memory = mmap.mmap(file.fileno(), length)
                connection.send(shm, "create_pool", pool, length, fd=file.fileno())
            self._buffer, self._shape = connection.new(protocol.WL_BUFFER), (code, size, stride)
            connection.send(pool, "create_buffer", self._buffer, 0, *size, stride, code)
            connection.destroy(pool)
            self._format, self._whole = FORMATS[code], True
            self._packed = self._format.view(memory, size, stride)
            self._packed.flags.writeable = False  # A compositor may copy only what has changed.
        return self._buffer

    def _drop_buffer(self) -> None:
        if self._buffer is not None:
            self._connection.destroy(self._buffer)
        self._buffer = None

    def _succeed(self) -> None:
        self._end_frame()
        self.ready = True

    def _fail(self) -> None:
        """Plans another try, since a copy fails while its output is switched off."""
        self._end_frame()
        self._whole, self.retry_at = True, time.monotonic() + _RETRY_SECONDS

    def _note_time(self, high: int, low: int, nanoseconds: int) -> None:
        self.shown_at = (high << 32) + (low & 0xFFFFFFFF) + nanoseconds / 1e9

    def take(self) -> tuple[Pixels, PixelFormat, list[Rect] | None]:
        """Returns the upright picture, valid until the next `ask`, its format and its damage."""
        size, damage = size_of(self._packed), None
        if self._damage and not self._whole and not self._upside_down:
            damage = [self._transform.rect(rect, size) for rect in simplified(self._damage)]
        self.ready = self._whole = False
        packed = self._packed[::-1] if self._upside_down else self._packed
        return self._transform.upright(packed), self._format, damage

    def close(self) -> None:
        self._end_frame()
        self._drop_buffer()


class WlrCopier(Copier):
    """Copies through the protocol wlr-screencopy."""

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
        manager, output = self._bound[protocol.WLR_MANAGER], self._output.object
        self._connection.send(manager, "capture_output", self._frame, self._cursor, output)

    def _on_event(self, event: str, body: bytes) -> None:
        assert self._frame is not None and self._damage is not None
        values = words(body)
        if event == "buffer":
            code, width, height, stride = values
            buffer = self._buffer_for(best_format([code]), Size(width, height), stride)
            request = "copy" if self._at_once else "copy_with_damage"
            self._connection.send(self._frame, request, buffer)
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


class ExtCopier(Copier):
    """Copies through the protocol ext-image-copy-capture."""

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
        if at_once or self._session is None:  # Only a session's first picture needs no change.
            self._begin_session()
        self.ready, self._wanted = False, True
        self._capture()

    def _begin_session(self) -> None:
        self._end_session()
        connection, source = self._connection, self._connection.new(protocol.EXT_SOURCE)
        sources = self._bound[protocol.EXT_SOURCE_MANAGER]
        copies = self._bound[protocol.EXT_MANAGER]
        connection.send(sources, "create_source", source, self._output.object)
        self._session, self._offered = connection.new(protocol.EXT_SESSION, self._on_session), []
        connection.send(copies, "create_session", self._session, source, self._cursor)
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
        if not (self._session and self._constraints and self._wanted) or self._frame is not None:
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
        super()._end_frame()
        self._wanted = False

    def close(self) -> None:
        self._end_session()
        super().close()
