"""Receives one video stream from PipeWire: its pictures, and the pointer."""

import ctypes
import logging
import math
import mmap
import struct
import time
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np

from recorder.media.dmabuf import DmaBuf, Plane
from recorder.media.frame import Pixels, Pointer
from recorder.media.geometry import Rect, Size
from recorder.media.transform import Transform
from recorder.sources.pictures import DmabufPicture, MemoryPicture, OutputPicture
from recorder.sources.pixels import BGRX, RGBX
from recorder.sources.portal import pipewire, pods
from recorder.sources.portal.pipewire import PipeWire
from recorder.system.drm import SyncPoint, has_explicit_fences

_PROPERTIES = b"media.type=Video media.category=Capture media.role=Screen"

log = logging.getLogger(__name__)


def _memory(address: int, length: int) -> memoryview:
    return memoryview((ctypes.c_char * length).from_address(address))


def _list(parameters: list[bytes]) -> tuple[Any, int]:
    return (ctypes.c_char_p * len(parameters))(*parameters), len(parameters)


class _Loan:
    """A buffer that PipeWire has lent us."""

    def __init__(self, handle: int) -> None:
        self.handle = handle
        buffer = ctypes.POINTER(pipewire.Buffer).from_address(handle).contents
        self.metas = {m.type: _memory(m.data, m.size) for m in buffer.metas[: buffer.meta_count]}
        self.blocks = buffer.datas[: buffer.data_count]
        self.drawn: SyncPoint | None = None  # The compositor signals this one.
        self.released: SyncPoint | None = None  # We signal this one, or it never reuses the buffer.
        timelines = [block.fd for block in self.blocks if block.type == pods.Data.SYNC_OBJ]
        if len(timelines) == 2 and (meta := self.metas.get(pods.Meta.SYNC_TIMELINE)):
            flags, *points = pods.SYNC_TIMELINE.unpack_from(meta)
            self.drawn, self.released = map(SyncPoint, timelines, points)
            pods.SYNC_TIMELINE.pack_into(meta, 0, flags & ~pods.UNSCHEDULED_RELEASE, *points)


class Stream:
    """Keeps the buffer of the newest picture, and gives the others back at once.

    The compositor takes the buffers in turn. If it comes to one that we still hold, it drops that
    update, which may be the last. Updates of the pointer alone lead to that, so once they come, the
    picture goes back as soon as it is painted. Use a stream only inside `with pipewire:`.
    """

    def __init__(self, connection: PipeWire, node: int, fps: Fraction, wake: Callable[[], None]):
        # Compositors give damage in the wrong units on scaled or offset monitors, so we ignore it.
        self.picture: OutputPicture | None = None  # in the buffer that is kept
        self.is_new = False  # whether the picture has yet to be painted
        self.doubtful_since = math.inf  # when the compositor may last have dropped an update
        self.pointer: Pointer | None = None
        self.has_news = False
        self.ended: str | None = None
        self.failure: Exception | None = None
        self.handle = 0
        self._connection, self._pw, self._wake = connection, connection.pw, wake
        self._node, self._fps = node, fps
        self._format: pods.Format | None = None
        self._corner = (0, 0)  # of the part of the buffer that holds the picture
        self._kept: _Loan | None = None
        self._pointer_updates = 0  # since the picture
        self._mapped: dict[int, memoryview] = {}
        self._shape: tuple[Pixels, tuple[int, int]] | None = None
        self._hook = (ctypes.c_void_p * 16)()
        self._events = pipewire.StreamEvents(
            state_changed=pipewire.OnState(self._guarded(self._on_state)),
            param_changed=pipewire.OnParameter(self._guarded(self._on_parameter)),
            remove_buffer=pipewire.OnBuffer(self._guarded(self._on_removal)),
            process=pipewire.OnProcess(self._guarded(self._on_process)),
        )

    def offer(self, modifiers: pods.Modifiers) -> None:
        """Says which dma-bufs we take. We take shared memory too, but like it less.

        A stream that has failed is connected again.
        """
        pw, formats = self._pw, _list(pods.wanted_formats(self._fps, modifiers))
        if self.handle and not self.ended:
            pw.stream_update_params(self.handle, *formats)
            return
        self.close()
        self.ended, properties = None, pw.properties_new_string(_PROPERTIES)
        self.handle = pw.stream_new(self._connection.core, b"recorder", properties)
        pw.stream_add_listener(self.handle, self._hook, self._events, None)
        # If the stream reconnected by itself, a camera might take the screen's place.
        flags = pipewire.STREAM_FLAG_AUTOCONNECT | pipewire.STREAM_FLAG_DONT_RECONNECT
        if (
            pw.stream_connect(self.handle, pipewire.DIRECTION_INPUT, self._node, flags, *formats)
            < 0
        ):
            self.ended = "it cannot be connected"

    def set_active(self, is_active: bool) -> None:
        """A stream that becomes active drops its picture, and the compositor sends a new one."""
        if is_active:
            self._drop_picture()
            self.doubtful_since = math.inf
        self._pw.stream_set_active(self.handle, is_active)

    def close(self) -> None:
        if self.handle:
            self._pw.stream_destroy(self.handle)
        self.handle, self._kept, self.picture = 0, None, None

    def _guarded(self, callback: Callable[..., None]) -> Callable[..., None]:
        """Wraps a callback to keep its exception, which cannot pass through libpipewire."""

        def call(*arguments: object) -> None:
            try:
                callback(*arguments)
            except Exception as error:
                self.failure = self.failure or error
                self._wake()

        return call

    def _on_state(self, _: object, __: int, state: int, error: bytes | None) -> None:
        if state <= pipewire.STREAM_STATE_UNCONNECTED:
            self.ended = (error or b"it was disconnected").decode(errors="replace")
            self._wake()

    def _on_parameter(self, _: object, param: int, address: int | None) -> None:
        if param == pods.Param.FORMAT and address:
            length = pods.HEADER.size + ctypes.c_uint32.from_address(address).value
            self._format, self.picture = pods.read_format(ctypes.string_at(address, length)), None
            log.info("PipeWire: %s", self._format)
            is_dmabuf = self._format.modifier is not None
            wanted = pods.wanted_buffers(is_dmabuf, is_dmabuf and has_explicit_fences())
            self._pw.stream_update_params(self.handle, *_list(wanted))

    def _on_removal(self, _: object, buffer: int) -> None:
        self._mapped.pop(buffer, None)
        if self._kept and buffer == self._kept.handle:
            self._kept = self.picture = None

    def _on_process(self, _: object) -> None:
        while handle := self._pw.stream_dequeue_buffer(self.handle):
            loan = _Loan(handle)
            picture = self._read_picture(loan)
            if pods.Meta.CURSOR in loan.metas:
                self._read_pointer(loan.metas[pods.Meta.CURSOR])
            if picture:
                self._drop_picture()
                self.picture, self._kept, self.is_new = picture, loan, True
                self._pointer_updates, self.doubtful_since = 0, math.inf
            else:
                self._give_back(loan)
                self._pointer_updates += 1
                if not self.is_new:
                    self._drop_picture()
                elif self._pointer_updates > 1:  # KWin has three buffers, so ours may be next.
                    self.doubtful_since = time.monotonic()
            self.has_news = True
        self._wake()

    def note_painted(self) -> None:
        self.is_new = False
        if self._pointer_updates:
            self._drop_picture()

    def _drop_picture(self) -> None:
        if self._kept:
            self._give_back(self._kept)
        self._kept = self.picture = None

    def _give_back(self, loan: _Loan) -> None:
        if loan.released:
            loan.released.signal()
        self._pw.stream_queue_buffer(self.handle, loan.handle)

    def _read_picture(self, loan: _Loan) -> OutputPicture | None:
        """Returns None if the buffer only tells of the pointer."""
        format, chunk, metas = self._format, loan.blocks[0].chunk[0], loan.metas
        if not format or chunk.flags & pipewire.CHUNK_FLAG_CORRUPTED or not chunk.size:
            return None
        crop = format.size.rect
        if pods.Meta.VIDEO_CROP in metas:
            crop = crop.overlap(Rect(*pods.REGION.unpack_from(metas[pods.Meta.VIDEO_CROP]))) or crop
        self._corner = crop.x, crop.y
        transform = Transform(
            *struct.unpack_from("=I", metas.get(pods.Meta.VIDEO_TRANSFORM, bytes(4)))
        )
        if format.modifier is not None:
            blocks = [block for block in loan.blocks if block.type == pods.Data.DMA_BUF]
            planes = [Plane(one.fd, one.chunk[0].stride, one.chunk[0].offset) for one in blocks]
            dmabuf = DmaBuf(format.size, pods.DRM_NAMES[format.code], planes, format.modifier)
            return DmabufPicture(dmabuf, crop, transform, loan.drawn)
        layout, memory = pods.VIDEO_FORMATS[format.code], self._pixels(loan)
        row = format.size.width * layout.bytes
        stride = chunk.stride or row
        if stride < row or chunk.offset + stride * format.size.height > len(memory):
            return None
        packed = layout.view(memory, format.size, stride, chunk.offset)
        return MemoryPicture(transform.upright(packed[crop.slices]), layout)

    def _pixels(self, loan: _Loan) -> memoryview:
        block = loan.blocks[0]
        # PipeWire's own mapping cannot be read if the producer has left a flag out, as some do.
        if block.type != pods.Data.MEM_FD:
            return _memory(block.data, block.length) if block.data else memoryview(b"")
        if loan.handle not in self._mapped:
            memory = mmap.mmap(block.fd, block.map_offset + block.length, prot=mmap.PROT_READ)
            self._mapped[loan.handle] = memoryview(memory)[block.map_offset :]
        return self._mapped[loan.handle]

    def _read_pointer(self, meta: memoryview) -> None:
        valid, x, y, left, top, offset = pods.CURSOR.unpack_from(meta)
        if valid and pods.CURSOR.size <= offset <= len(meta) - pods.BITMAP.size:
            code, width, height, stride, start = pods.BITMAP.unpack_from(meta, offset)
            format, start, self._shape = pods.VIDEO_FORMATS.get(code), offset + start, None
            fits = height and 0 < 4 * width <= stride <= (len(meta) - start) // height
            if format and format in (BGRX, RGBX) and fits:
                packed = format.view(meta, Size(width, height), stride, start)
                image = format.unpack(packed) & 0xFFFFFF | packed & np.uint32(0xFF000000)
                self._shape = image.astype(np.uint32), (left, top)
        shown, position = valid and self._shape, (x - self._corner[0], y - self._corner[1])
        self.pointer = Pointer(*shown, position) if shown else None
