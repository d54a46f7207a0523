"""Tells x264 which parts of a frame changed, so that it need not look at the rest.

FFmpeg takes this as side data, which PyAV has no call to attach. FFmpeg's own function does, given
the frame's address. Nothing about PyAV's objects is assumed to find that: a field counts only once
it is proven to point at a frame with our pixels, and without one, frames go unhinted.
"""

import contextlib
import ctypes
import logging
import os
from collections.abc import Callable
from functools import cache

import av
import av._core

from recorder.media.geometry import Rect

_WORD = ctypes.sizeof(ctypes.c_void_p)
_AV_VIDEO_HINT_TYPE_CHANGED = 1
log = logging.getLogger(__name__)


class _Hint(ctypes.Structure):
    """AVVideoHint, which is part of FFmpeg's public ABI."""

    _fields_ = (
        ("count", ctypes.c_size_t),
        ("offset", ctypes.c_size_t),
        ("step", ctypes.c_size_t),
        ("type", ctypes.c_int),
    )


def _field(frame: av.VideoFrame, offset: int) -> int:
    return ctypes.c_size_t.from_address(id(frame) + offset).value


def _frame_offset() -> int:
    """Returns where a PyAV VideoFrame holds the address of its AVFrame."""
    frame = av.VideoFrame(16, 16, "nv12")
    # An AVFrame begins with the addresses of its planes.
    planes = bytes((ctypes.c_size_t * 2)(*(plane.buffer_ptr for plane in frame.planes)))
    # Read through the kernel, a field that is not an address gives an error and not a crash.
    with open("/proc/self/mem", "rb", buffering=0) as memory:
        for offset in range(0, type(frame).__basicsize__ - _WORD + 1, _WORD):
            with contextlib.suppress(OSError, OverflowError):
                if os.pread(memory.fileno(), len(planes), _field(frame, offset)) == planes:
                    return offset
    raise AttributeError("no field of PyAV's VideoFrame points at its AVFrame")


@cache
def damage_hinter() -> Callable[[av.VideoFrame, list[Rect]], None] | None:
    """Returns a function that marks a frame as unchanged outside the given rectangles."""
    try:
        offset = _frame_offset()
        create = ctypes.PyDLL(av._core.__file__).av_video_hint_create_side_data
    except (OSError, AttributeError) as error:
        log.warning("x264 cannot be told what changed, so it searches whole frames: %s", error)
        return None
    create.argtypes = (ctypes.c_void_p, ctypes.c_size_t)
    create.restype = ctypes.c_void_p

    def attach(frame: av.VideoFrame, changed: list[Rect]) -> None:
        if address := create(_field(frame, offset), len(changed)):
            hint = _Hint.from_address(address)
            hint.type = _AV_VIDEO_HINT_TYPE_CHANGED
            for index, rect in enumerate(changed):
                place = address + hint.offset + index * hint.step
                (ctypes.c_uint32 * 4).from_address(place)[:] = list(rect)

    return attach
