"""Cisco's H.264 decoder, which shares no code with FFmpeg's. Firefox uses it for calls."""

import ctypes
import ctypes.util
from ctypes import POINTER, byref, c_int, c_uint64, c_void_p

import numpy as np

_INITIALIZE, _DECODE_FRAME_NO_DELAY, _FLUSH_FRAME = 0, 3, 5  # places in its table of methods


class _BufferInfo(ctypes.Structure):
    _fields_ = (
        ("has_picture", c_int),
        ("timestamps", c_uint64 * 2),
        ("width", c_int),
        ("height", c_int),
        ("format", c_int),
        ("strides", c_int * 2),
        ("planes", c_void_p * 3),
    )

    def nv12(self):
        def plane(number, width, height):
            stride = self.strides[number > 0]
            data = ctypes.string_at(self.planes[number], stride * (height - 1) + width)
            return np.ndarray((height, width), np.uint8, data, strides=(stride, 1))

        width, height = self.width, self.height
        chroma = np.dstack([plane(number, width // 2, height // 2) for number in (1, 2)])
        return np.vstack([plane(0, width, height), chroma.reshape(-1, width)])


def decode(header, packets):
    """Returns each picture as NV12. Any complaint of the decoder fails."""
    library, decoder = ctypes.CDLL(ctypes.util.find_library("openh264")), c_void_p()
    assert library.WelsCreateDecoder(byref(decoder)) == 0
    methods = ctypes.cast(decoder, POINTER(POINTER(c_void_p)))[0]
    pictures, planes = [], (c_void_p * 3)()

    def call(method, *arguments):
        types = [c_int if isinstance(one, int) else c_void_p for one in arguments]
        function = ctypes.CFUNCTYPE(c_int, c_void_p, *types)(methods[method])
        assert function(decoder, *arguments) == 0

    def take(method, *arguments):
        call(method, *arguments, planes, byref(info := _BufferInfo()))
        if info.has_picture:
            pictures.append(info.nv12())
        return info.has_picture

    try:
        call(_INITIALIZE, ctypes.create_string_buffer(64))  # All zeros: it conceals no error.
        for data in (header + packets[0], *packets[1:]):
            take(_DECODE_FRAME_NO_DELAY, data, len(data))
        while len(pictures) < len(packets) and take(_FLUSH_FRAME):
            pass
    finally:
        library.WelsDestroyDecoder(decoder)
    return pictures
