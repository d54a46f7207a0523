"""The part of libpulse that recording needs. Its library is loaded on first use."""

import ctypes
from ctypes import POINTER, c_char_p, c_int, c_int64, c_size_t, c_uint8, c_uint32, c_uint64
from ctypes import c_void_p as handle
from functools import cache
from typing import Any

from recorder.errors import CaptureError
from recorder.system.loading import declare

NO_AUTOSPAWN = 1
CONTEXT_READY, CONTEXT_FAILED = 4, 5
STREAM_READY, STREAM_FAILED = 2, 3
DONT_MOVE, ADJUST_LATENCY = 0x200, 0x2000
SOURCE_EVENTS, SERVER_EVENTS = 0x2, 0x80
FLOAT32LE = 5
SERVER_DEFAULT = 0xFFFFFFFF


class SampleSpec(ctypes.Structure):
    _fields_ = (("format", c_int), ("rate", c_uint32), ("channels", c_uint8))


class BufferAttr(ctypes.Structure):
    _fields_ = tuple(
        (name, c_uint32) for name in ("maxlength", "tlength", "prebuf", "minreq", "fragsize")
    )


class ServerInfo(ctypes.Structure):
    _fields_ = (
        *((name, c_char_p) for name in ("user", "host", "version", "name")),
        ("spec", SampleSpec),
        ("default_sink", c_char_p),
        ("default_source", c_char_p),
    )


class SourceInfo(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("index", c_uint32),
        ("description", c_char_p),
        ("spec", SampleSpec),
        ("channel_map", c_int * 33),
        ("owner", c_uint32),
        ("volume", c_uint32 * 33),
        ("mute", c_int),
        ("sink_index", c_uint32),
        ("sink", c_char_p),  # This names the sink whose monitor it is.
    )


class TimingInfo(ctypes.Structure):
    _fields_ = (
        ("seconds", ctypes.c_long),
        ("microseconds", ctypes.c_long),
        ("clocks_agree", c_int),
        *((name, c_uint64) for name in ("sink_usec", "source_usec", "transport_usec")),
        ("playing", c_int),
        ("write_index_corrupt", c_int),
        ("write_index", c_int64),
        ("read_index_corrupt", c_int),
        ("read_index", c_int64),
    )


OnServerInfo = ctypes.CFUNCTYPE(None, handle, POINTER(ServerInfo), handle)
OnSourceInfo = ctypes.CFUNCTYPE(None, handle, POINTER(SourceInfo), c_int, handle)
OnEvent = ctypes.CFUNCTYPE(None, handle, c_int, c_uint32, handle)

_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "strerror": (c_char_p, c_int),
    "mainloop_new": (handle,),
    "mainloop_get_api": (handle, handle),
    "mainloop_iterate": (c_int, handle, c_int, handle),
    "mainloop_free": (None, handle),
    "operation_get_state": (c_int, handle),
    "operation_unref": (None, handle),
    "context_new": (handle, handle, c_char_p),
    "context_connect": (c_int, handle, c_char_p, c_int, handle),
    "context_get_state": (c_int, handle),
    "context_errno": (c_int, handle),
    "context_get_server_info": (handle, handle, OnServerInfo, handle),
    "context_get_source_info_list": (handle, handle, OnSourceInfo, handle),
    "context_set_subscribe_callback": (None, handle, OnEvent, handle),
    "context_subscribe": (handle, handle, c_int, handle, handle),
    "context_disconnect": (None, handle),
    "context_unref": (None, handle),
    "stream_new": (handle, handle, c_char_p, POINTER(SampleSpec), handle),
    "stream_connect_record": (c_int, handle, c_char_p, handle, c_int),
    "stream_get_state": (c_int, handle),
    "stream_get_device_name": (c_char_p, handle),
    "stream_update_timing_info": (handle, handle, handle, handle),
    "stream_get_timing_info": (POINTER(TimingInfo), handle),
    "stream_peek": (c_int, handle, POINTER(handle), POINTER(c_size_t)),
    "stream_drop": (c_int, handle),
    "stream_disconnect": (c_int, handle),
    "stream_unref": (None, handle),
}


@cache
def load() -> Any:
    """Returns the library, whose functions are named without their `pa_`. None of them waits."""
    try:
        library = ctypes.PyDLL("libpulse.so.0")
    except OSError:
        raise CaptureError("recording sound needs libpulse: sudo apt install libpulse0") from None
    declare(library, "pa_", _SIGNATURES)
    return library
