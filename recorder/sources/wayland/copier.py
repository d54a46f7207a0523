"""What both ways of copying an output share: the memory, and the state of one request."""

import logging
import mmap
import time
from abc import ABC, abstractmethod
from typing import ClassVar

from recorder.errors import CaptureError
from recorder.media.frame import Pixels
from recorder.media.geometry import Rect, Size, simplified
from recorder.sources.pixels import BGR, BGRX, RGB, RGBX, XBGR10, XRGB10, PixelFormat, Transform
from recorder.sources.wayland import protocol
from recorder.sources.wayland.desktop import Desktop, Output
from recorder.system.memfd import new_memfd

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
    """It goes idle → asked → ready, and `take` makes it idle again."""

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

    @abstractmethod
    def _end_frame(self) -> None: ...

    def _buffer_for(self, code: int, size: Size, stride: int) -> int:
        if self._buffer is None or self._shape != (code, size, stride):
            log.info("%s: %s in wl_shm format %#x", self._output.name, size, code)
            self._drop_buffer()
            connection, length = self._connection, stride * size.height
            with open(new_memfd(length), "r+b") as file:
                memory, pool = (
                    mmap.mmap(file.fileno(), length),
                    connection.new(protocol.WL_SHM_POOL),
                )
                connection.send(
                    self._bound[protocol.WL_SHM], "create_pool", pool, length, fd=file.fileno()
                )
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
        """A copy fails while its output is switched off, so it is tried again later."""
        self._end_frame()
        self._whole, self.retry_at = True, time.monotonic() + _RETRY_SECONDS

    def _note_time(self, high: int, low: int, nanoseconds: int) -> None:
        self.shown_at = (high << 32) + (low & 0xFFFFFFFF) + nanoseconds / 1e9

    def take(self) -> tuple[Pixels, PixelFormat, list[Rect] | None]:
        """The upright picture, valid until the next `ask`, and where it has changed."""
        size, damage = Size(*self._packed.shape[::-1]), None
        if self._damage and not self._whole and not self._upside_down:
            damage = [self._transform.rect(rect, size) for rect in simplified(self._damage)]
        self.ready = self._whole = False
        packed = self._packed[::-1] if self._upside_down else self._packed
        return self._transform.upright(packed), self._format, damage

    def close(self) -> None:
        self._end_frame()
        self._drop_buffer()
