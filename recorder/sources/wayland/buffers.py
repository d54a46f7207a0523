"""The buffers that a compositor copies an output into: in shared memory, or dma-bufs."""

import logging
import mmap
import struct
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from recorder.errors import CaptureError
from recorder.media.dmabuf import DmaBuf, ImportFailed, format_name, fourcc
from recorder.media.frame import Pixels, PixelsNeeded
from recorder.media.geometry import Size
from recorder.media.transform import Transform
from recorder.sources.pictures import DMABUF_FORMATS, DmabufPicture, MemoryPicture
from recorder.sources.pixels import BGR, BGRX, RGB, RGBX, XBGR10, XRGB10, PixelFormat
from recorder.sources.wayland import gbm, protocol
from recorder.sources.wayland.desktop import Desktop
from recorder.sources.wayland.wire import Connection, read_array
from recorder.system.drm import has_implicit_fences
from recorder.system.liveness import COMPOSITOR_DEADLINE
from recorder.system.memory import new_memfd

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
    fourcc(name): layout for names, layout in _LAYOUTS.items() for name in names.split()
}

log = logging.getLogger(__name__)


@dataclass
class Constraints:
    """The buffers that the compositor will copy into, as it has just described them."""

    size: Size = Size(0, 0)
    strides: dict[int, int | None] = field(default_factory=dict)  # by wl_shm format; None is any
    # By DRM format. None stands for all that the compositor can import.
    modifiers: dict[str, list[int] | None] = field(default_factory=dict)
    device: int | None = None


class MemoryBuffer:
    """One buffer in shared memory, which is made anew when the constraints change."""

    def __init__(self, connection: Connection, shm: int) -> None:
        self._connection, self._shm = connection, shm
        self._object: int | None = None
        self._shape: tuple[int, Size, int] | None = None
        self._packed: Pixels | None = None
        self._format = BGRX

    def get(self, constraints: Constraints) -> tuple[int, bool]:
        """Returns the wl_buffer, and whether it is new."""
        size, strides = constraints.size, constraints.strides
        if (code := next((code for code in FORMATS if code in strides), None)) is None:
            names = ", ".join(map(format_name, strides)) or "dma-buf only"
            raise CaptureError(f"the compositor offers pixels as {names}; try --display portal")
        stride = strides[code] or (size.width * FORMATS[code].bytes + 3) & ~3
        if self._object is not None and self._shape == (code, size, stride):
            return self._object, False
        log.info("buffer: %s in wl_shm format %#x", size, code)
        self.close()
        connection, length = self._connection, stride * size.height
        pool = connection.new(protocol.WL_SHM_POOL)
        with open(new_memfd(length), "r+b") as file:
            memory = mmap.mmap(file.fileno(), length)
            connection.send(self._shm, "create_pool", pool, length, fd=file.fileno())
        self._object, self._shape = connection.new(protocol.WL_BUFFER), (code, size, stride)
        connection.send(pool, "create_buffer", self._object, 0, *size, stride, code)
        connection.destroy(pool)
        self._format = FORMATS[code]
        self._packed = self._format.view(memory, size, stride)
        self._packed.flags.writeable = False  # A compositor may copy only what has changed.
        return self._object, True

    def take(self, transform: Transform) -> MemoryPicture:
        """Returns the picture, which is valid until the next copy."""
        assert self._packed is not None
        return MemoryPicture(transform.upright(self._packed), self._format)

    def close(self) -> None:
        if self._object is not None:
            self._connection.destroy(self._object)
        self._object = self._packed = None  # Its mapping holds a descriptor.


class Allocator:
    """Allocates dma-bufs that the compositor can draw into and that our context can read."""

    def __init__(self, desktop: Desktop) -> None:
        """Raises PixelsNeeded if this desktop cannot have such buffers."""
        if desktop.version(protocol.DMABUF) < 4:
            raise PixelsNeeded("the compositor offers no dma-bufs", is_fault=False)
        if not has_implicit_fences():
            raise PixelsNeeded("the driver does not say when a copy is drawn", is_fault=False)
        self._device = 0
        self._importable: dict[str, list[int]] = defaultdict(list)  # by the compositor
        self._dropped: set[tuple[str, int]] = set()
        # Only version 3 lists the modifiers in events, and only version 4 names the device.
        connection, self.manager = desktop.connection, desktop.bind(protocol.DMABUF, 3, self._note)
        newer, feedback = desktop.bind(protocol.DMABUF, 4), protocol.DMABUF_FEEDBACK
        connection.send(
            newer, "get_default_feedback", asked := connection.new(feedback, self._note)
        )
        connection.round_trip(COMPOSITOR_DEADLINE)
        connection.destroy(asked)
        connection.destroy(newer)

    def _note(self, event: str, body: bytes) -> None:
        if event == "modifier":
            code, high, low = struct.unpack("=III", body)
            self._importable[format_name(code)].append(high << 32 | low)
        elif event == "main_device":
            (self._device,) = read_array(body, "Q")

    def drop_modifier(self, dmabuf: DmaBuf, cause: object) -> None:
        log.info("dma-buf: dropping %s %#x: %s", dmabuf.format, dmabuf.modifier, cause)
        self._dropped.add((dmabuf.format, dmabuf.modifier))

    def allocate(self, constraints: Constraints) -> DmaBuf:
        """Returns a dma-buf that we have imported once. Raises PixelsNeeded if there is none."""
        from recorder.gl import dmabuf as gl  # It loads OpenGL.

        size, device = constraints.size, constraints.device or self._device
        for format in (one for one in DMABUF_FORMATS if one in constraints.modifiers):
            theirs = constraints.modifiers[format] or self._importable[format]
            common = [one for one in gl.importable_modifiers(format) if one in theirs]
            while usable := [one for one in common if (format, one) not in self._dropped]:
                if not (dmabuf := gbm.allocate(device, size, format, usable)):
                    break
                try:
                    with gl.temporary(gl.texture_of_dmabuf(dmabuf)):
                        log.info("buffer: %s in a dma-buf, %s %#x", size, format, dmabuf.modifier)
                        return dmabuf
                except ImportFailed as error:
                    gbm.close_dmabuf(dmabuf)
                    self.drop_modifier(dmabuf, error)
        cause = "no kind of dma-buf works for both the compositor and our GPU"
        raise PixelsNeeded(cause, is_fault=bool(self._dropped))


class _Shared(NamedTuple):
    dmabuf: DmaBuf
    object: int  # its wl_buffer


class DmabufPair:
    """Two dma-bufs that take turns, so that the last picture can be read again during a copy."""

    def __init__(
        self, connection: Connection, allocator: Allocator, on_answer: Callable[[], None]
    ) -> None:
        """`on_answer` is called when the compositor has accepted or refused a new buffer."""
        self.taken: DmabufPicture | None = None  # the last picture, for as long as it is valid
        self._connection, self._allocator, self._on_answer = connection, allocator, on_answer
        self._constraints: Constraints | None = None
        self._front: _Shared | None = None
        self._back: _Shared | None = None  # The next copy goes into this one.
        self._offered: DmaBuf | None = None  # The compositor has yet to accept this one.

    def get(self, constraints: Constraints) -> int | None:
        """Returns the wl_buffer for the next copy, or None while the compositor is being asked."""
        if constraints != self._constraints:
            self.close()
            self._constraints = constraints
        if not (self._back or self._offered):
            self._offer(self._allocator.allocate(constraints))
        return self._back.object if self._back else None

    def _offer(self, dmabuf: DmaBuf) -> None:
        def on_answer(event: str, body: bytes) -> None:
            connection.destroy(params)
            is_wanted = self._offered is dmabuf
            if event == "failed":
                gbm.close_dmabuf(dmabuf)
                self._allocator.drop_modifier(dmabuf, "the compositor cannot import it")
            elif is_wanted:
                self._back = _Shared(dmabuf, connection.adopt(body, protocol.WL_BUFFER))
            else:
                self._free(_Shared(dmabuf, connection.adopt(body, protocol.WL_BUFFER)))
            if is_wanted:
                self._offered = None
                self._on_answer()

        connection, modifier = self._connection, divmod(dmabuf.modifier, 1 << 32)
        params = connection.new(protocol.DMABUF_PARAMS, on_answer)
        connection.send(self._allocator.manager, "create_params", params)
        for number, plane in enumerate(dmabuf.planes):
            connection.send(
                params, "add", number, plane.offset, plane.stride, *modifier, fd=plane.fd
            )
        # With `create_immed`, a refusal would end the connection.
        connection.send(params, "create", *dmabuf.size, fourcc(dmabuf.format), 0)
        self._offered = dmabuf

    def take(self, transform: Transform) -> DmabufPicture:
        """Returns the picture that was just copied. The next copy goes into the other buffer."""
        assert self._back
        dmabuf, self._front, self._back = self._back.dmabuf, self._back, self._front
        self.taken = DmabufPicture(dmabuf, Size(*dmabuf.size).rect, transform)
        return self.taken

    def drop_modifier(self) -> None:
        """Gives up the kind of buffer that the last copy has failed with."""
        if self._back:
            self._allocator.drop_modifier(self._back.dmabuf, "the compositor cannot draw into it")
        self.close()

    def _free(self, shared: _Shared) -> None:
        self._connection.destroy(shared.object)
        gbm.close_dmabuf(shared.dmabuf)

    def close(self) -> None:
        for shared in filter(None, (self._front, self._back)):
            self._free(shared)
        self._front = self._back = self._offered = self.taken = None
