"""Connects to PipeWire through libpipewire, which is loaded on first use."""

import ctypes
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int, c_int32, c_int64, c_size_t, c_uint32
from ctypes import c_void_p as handle
from functools import cache
from typing import Any

from recorder.errors import CaptureError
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


class Buffer(ctypes.Structure):
    """SPA's spa_buffer."""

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


class StreamEvents(ctypes.Structure):
    """The callbacks of a stream."""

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
    "stream_add_listener": (None, handle, handle, POINTER(StreamEvents), handle),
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


class PipeWire:
    """A connection to PipeWire. Inside `with pipewire:`, its thread runs no callback."""

    def __init__(self, descriptor: int) -> None:
        self.pw = pw = load_libpipewire()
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

    def close(self) -> None:
        self.pw.thread_loop_stop(self._loop)
        if self._context:
            self.pw.context_destroy(self._context)
        self.pw.thread_loop_destroy(self._loop)
