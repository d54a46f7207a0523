"""Reads a video stream through libpipewire, which is loaded on first use."""

import ctypes
import logging
import mmap
import struct
import time
from collections.abc import Callable
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int, c_int32, c_int64, c_size_t, c_uint32
from ctypes import c_void_p as handle
from fractions import Fraction
from functools import cache
from typing import Any

import numpy as np

from recorder.errors import CaptureError
from recorder.media.frame import Pixels, Pointer
from recorder.media.geometry import Rect, Size
from recorder.sources.pixels import BGRX, RGBX, Transform
from recorder.sources.portal import pods
from recorder.system.loading import declare

DIRECTION_INPUT = 0
STREAM_FLAG_AUTOCONNECT, STREAM_FLAG_DONT_RECONNECT = 1, 1 << 7
STREAM_STATE_UNCONNECTED = 0  # The state of an error is below this one.
CHUNK_FLAG_CORRUPTED = 1


class _Meta(ctypes.Structure):
    _fields_ = (("type", c_uint32), ("size", c_uint32), ("data", handle))


class _Chunk(ctypes.Structure):
    _fields_ = (("offset", c_uint32), ("size", c_uint32), ("stride", c_int32), ("flags", c_int32))


class _Data(ctypes.Structure):
    _fields_ = (
        ("type", c_uint32),
        ("flags", c_uint32),
        ("fd", c_int64),
        ("map_offset", c_uint32),
        ("length", c_uint32),
        ("data", handle),
        ("chunk", POINTER(_Chunk)),
    )


class _Buffer(ctypes.Structure):
    _fields_ = (
        ("meta_count", c_uint32),
        ("data_count", c_uint32),
        ("metas", POINTER(_Meta)),
        ("datas", POINTER(_Data)),
    )


OnState = CFUNCTYPE(None, handle, c_int, c_int, c_char_p)
OnParameter = CFUNCTYPE(None, handle, c_uint32, handle)
OnBuffer = CFUNCTYPE(None, handle, handle)
OnProcess = CFUNCTYPE(None, handle)


class _StreamEvents(ctypes.Structure):
    _fields_ = (
        ("version", c_uint32),
        ("destroy", handle),
        ("state_changed", OnState),
        ("control_info", handle),
        ("io_changed", handle),
        ("param_changed", OnParameter),
        ("add_buffer", handle),
        ("remove_buffer", OnBuffer),
        ("process", OnProcess),
        ("drained", handle),
    )


_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "init": (None, handle, handle),
    "thread_loop_new": (handle, c_char_p, handle),
    "thread_loop_get_loop": (handle, handle),
    "thread_loop_start": (c_int, handle),
    **{f"thread_loop_{verb}": (None, handle) for verb in ("lock", "unlock", "stop", "destroy")},
    "context_new": (handle, handle, handle, c_size_t),
    "context_connect_fd": (handle, handle, c_int, handle, c_size_t),
    "context_destroy": (None, handle),
    "properties_new_string": (handle, c_char_p),
    "stream_new": (handle, handle, c_char_p, handle),
    "stream_add_listener": (None, handle, handle, POINTER(_StreamEvents), handle),
    "stream_connect": (c_int, handle, c_int, c_uint32, c_int, handle, c_uint32),
    "stream_update_params": (c_int, handle, handle, c_uint32),
    "stream_set_active": (c_int, handle, ctypes.c_bool),
    "stream_dequeue_buffer": (handle, handle),
    "stream_queue_buffer": (c_int, handle, handle),
    "stream_destroy": (None, handle),
}


@cache
def load_libpipewire() -> Any:
    """Returns the library, whose functions are named without their `pw_`."""
    try:
        library = ctypes.CDLL("libpipewire-0.3.so.0")
    except OSError:
        raise CaptureError(
            "recording through the portal needs libpipewire: sudo apt install pipewire"
        ) from None
    declare(library, "pw_", _SIGNATURES)
    library.init(None, None)
    return library


_PROPERTIES = b"media.type=Video media.category=Capture media.role=Screen"
_RESTART_SECONDS = 0.1  # A change of state takes this long to reach the compositor.
log = logging.getLogger(__name__)


def _memory(address: int, length: int) -> memoryview:
    return memoryview((ctypes.c_char * length).from_address(address)).toreadonly()


def _list(parameters: list[bytes]) -> tuple[Any, int]:
    return (ctypes.c_char_p * len(parameters))(*parameters), len(parameters)


class PipeWire:
    """A connection to PipeWire. Inside `with pipewire:`, its thread runs no callback."""

    def __init__(self, descriptor: int) -> None:
        self.pw = pw = load_libpipewire()
        self.streams: list[Stream] = []
        self._loop = pw.thread_loop_new(b"pipewire", None)
        self._context = pw.context_new(pw.thread_loop_get_loop(self._loop), None, 0)
        self.core = self._context and pw.context_connect_fd(self._context, descriptor, None, 0)
        if not self.core or pw.thread_loop_start(self._loop) < 0:
            self.close()
            raise CaptureError("libpipewire cannot connect: sudo apt install pipewire")

    def __enter__(self) -> None:
        self.pw.thread_loop_lock(self._loop)

    def __exit__(self, *_: object) -> None:
        self.pw.thread_loop_unlock(self._loop)

    def restart(self, stream: "Stream") -> None:
        """Asks for a picture again. A still screen sends just one, which PipeWire may lose."""
        for active in (False, True):
            with self:
                self.pw.stream_set_active(stream.handle, active)
            time.sleep(_RESTART_SECONDS)

    def close(self) -> None:
        self.pw.thread_loop_stop(self._loop)
        for stream in self.streams:
            self.pw.stream_destroy(stream.handle)
        if self._context:
            self.pw.context_destroy(self._context)
        self.pw.thread_loop_destroy(self._loop)


class Stream:
    """Keeps the newest buffer and gives the others back at once: a compositor that runs out of
    buffers skips frames, perhaps the last. Use its fields only inside `with pipewire:`."""

    def __init__(self, pipewire: PipeWire, node: int, fps: Fraction, wake: Callable[[], None]):
        self.picture: Pixels | None = None  # upright, in the buffer that is kept
        self.format = BGRX
        # Compositors give damage in the wrong units on scaled or offset monitors, so we ignore it.
        self.is_new = False  # whether the picture has come since this was last cleared
        self.pointer: Pointer | None = None
        self.has_news = False
        self.ended: str | None = None
        self.failure: Exception | None = None
        self._pw, self._wake = pipewire.pw, wake
        self._size = Size(0, 0)
        self._crop: Rect | None = None
        self._kept: int | None = None
        self._mapped: dict[int, memoryview] = {}
        self._shape: tuple[Pixels, tuple[int, int]] | None = None
        self._hook = (ctypes.c_void_p * 16)()
        self._events = _StreamEvents(
            state_changed=OnState(self._guarded(self._on_state)),
            param_changed=OnParameter(self._guarded(self._on_parameter)),
            remove_buffer=OnBuffer(self._guarded(self._on_removal)),
            process=OnProcess(self._guarded(self._on_process)),
        )
        # If the stream reconnected, a camera might take the screen's place.
        pw, flags = self._pw, STREAM_FLAG_AUTOCONNECT | STREAM_FLAG_DONT_RECONNECT
        with pipewire:
            properties = pw.properties_new_string(_PROPERTIES)
            self.handle = pw.stream_new(pipewire.core, b"recorder", properties)
            pipewire.streams.append(self)
            pw.stream_add_listener(self.handle, self._hook, self._events, None)
            formats = _list([pods.wanted_format(fps)])
            if pw.stream_connect(self.handle, DIRECTION_INPUT, node, flags, *formats) < 0:
                self.ended = "it cannot be connected"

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
        if state <= STREAM_STATE_UNCONNECTED:
            self.ended = (error or b"it was disconnected").decode(errors="replace")
            self._wake()

    def _on_parameter(self, _: object, param: int, address: int | None) -> None:
        if param == pods.Param.FORMAT and address:
            length = pods.HEADER.size + ctypes.c_uint32.from_address(address).value
            code, self._size = pods.read_format(ctypes.string_at(address, length))
            log.info("PipeWire: %s in %s", self._size, code.name)
            self.format, self.picture = pods.VIDEO_FORMATS[code], None
            self._pw.stream_update_params(self.handle, *_list(pods.wanted_buffers()))

    def _on_removal(self, _: object, buffer: int) -> None:
        self._mapped.pop(buffer, None)
        if buffer == self._kept:
            self._kept = self.picture = None

    def _on_process(self, _: object) -> None:
        while loan := self._pw.stream_dequeue_buffer(self.handle):
            buffer = ctypes.POINTER(_Buffer).from_address(loan).contents
            metas = {m.type: _memory(m.data, m.size) for m in buffer.metas[: buffer.meta_count]}
            data = buffer.datas[0]
            if self._read_picture(self._pixels(loan, data), data.chunk[0], metas):
                loan, self._kept = self._kept, loan
            if pods.Meta.CURSOR in metas:
                self._read_pointer(metas[pods.Meta.CURSOR])
            if loan:
                self._pw.stream_queue_buffer(self.handle, loan)
            self.has_news = True
        self._wake()

    def _pixels(self, loan: int, data: Any) -> memoryview:
        # PipeWire's own mapping cannot be read if the producer has left a flag out, as some do.
        if data.type != pods.Data.MEM_FD:
            return _memory(data.data, data.length) if data.data else memoryview(b"")
        if loan not in self._mapped:
            memory = mmap.mmap(data.fd, data.map_offset + data.length, prot=mmap.PROT_READ)
            self._mapped[loan] = memoryview(memory)[data.map_offset :]
        return self._mapped[loan]

    def _read_picture(self, memory: memoryview, chunk: Any, metas: dict[int, memoryview]) -> bool:
        """Takes a buffer's picture. Returns False if the buffer only tells of the pointer."""
        size, row = self._size, self._size.width * self.format.bytes
        stride = chunk.stride or row
        fits = row <= stride and chunk.offset + stride * size.height <= len(memory)
        if not (chunk.size and fits) or chunk.flags & CHUNK_FLAG_CORRUPTED:
            return False
        crop = size.rect
        if pods.Meta.VIDEO_CROP in metas:
            crop = crop.overlap(Rect(*pods.REGION.unpack_from(metas[pods.Meta.VIDEO_CROP]))) or crop
        (transform,) = struct.unpack_from("=I", metas.get(pods.Meta.VIDEO_TRANSFORM, bytes(4)))
        packed = self.format.view(memory, size, stride, chunk.offset)
        self.picture, self._crop = Transform(transform).upright(packed[crop.slices]), crop
        self.is_new = True
        return True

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
        crop = self._crop or self._size.rect
        shown = valid and self._shape
        self.pointer = Pointer(*shown, (x - crop.x, y - crop.y)) if shown else None
