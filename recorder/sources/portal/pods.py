"""PipeWire's parameters, in its "plain old data" form. Its own helpers are C macros."""

import struct
from fractions import Fraction

from recorder.media.geometry import MAX_SIDE, Size
from recorder.sources.pixels import BGRX, RGB, RGBX, XBGR10, XRGB10

_ID, _INT, _RECTANGLE, _FRACTION, _OBJECT, _CHOICE = 3, 4, 10, 11, 15, 19
_RANGE, _ENUM, _FLAGS = 1, 3, 4
_FORMAT_OBJECT, _BUFFERS_OBJECT, _META_OBJECT = 0x40003, 0x40004, 0x40005
_ENUM_FORMAT, FORMAT, _BUFFERS, _META = 3, 4, 5, 6
_MEDIA_TYPE, _MEDIA_SUBTYPE, _VIDEO, _RAW = 1, 2, 2, 1
_VIDEO_FORMAT, _VIDEO_SIZE, _VIDEO_RATE, _VIDEO_MAX_RATE = 0x20001, 0x20003, 0x20004, 0x20005
_DATA_TYPE, _IN_MEMORY = 6, 1 << 1 | 1 << 2  # a pointer or a memfd; not dma-buf
CROP, DAMAGE, CURSOR, TRANSFORM = 2, 3, 5, 8
# Not 24-bit BGR: Hyprland's portal gives that name to RGB.
VIDEO_FORMATS = {8: BGRX, 12: BGRX, 7: RGBX, 11: RGBX, 15: RGB}
VIDEO_FORMATS |= {80: XRGB10, 84: XRGB10, 81: XBGR10, 85: XBGR10}

_CURSOR_HEADERS = 28 + 20
_META_SIZES = {  # usual, least, most
    CROP: (16, 16, 16),
    DAMAGE: (16 * 32, 16, 16 * 256),
    CURSOR: tuple(_CURSOR_HEADERS + 4 * side * side for side in (384, 1, 1024)),
    TRANSFORM: (4, 4, 4),
}


def _pod(kind: int, body: bytes) -> bytes:
    return struct.pack("=II", len(body), kind) + body + bytes(-len(body) % 8)


def _words(*values: int) -> bytes:
    return struct.pack(f"={len(values)}I", *values)


def _choice(how: int, kind: int, *values: tuple[int, ...]) -> bytes:
    """The first value is the one we prefer."""
    body = b"".join(_words(*value) for value in values)
    return _pod(_CHOICE, _words(how, 0, 4 * len(values[0]), kind) + body)


def _object(kind: int, role: int, properties: dict[int, bytes]) -> bytes:
    body = b"".join(_words(key, 0) + value for key, value in properties.items())
    return _pod(_OBJECT, _words(kind, role) + body)


def wanted_format(fps: Fraction) -> bytes:
    # Room above our own limit: a compositor that throttles at just that rate drops frames.
    most = (max(30, round(2 * fps)), 1)
    formats = [(code,) for code in VIDEO_FORMATS]
    properties = {
        _MEDIA_TYPE: _pod(_ID, _words(_VIDEO)),
        _MEDIA_SUBTYPE: _pod(_ID, _words(_RAW)),
        _VIDEO_FORMAT: _choice(_ENUM, _ID, formats[0], *formats),
        _VIDEO_SIZE: _choice(_RANGE, _RECTANGLE, (1920, 1080), (1, 1), (MAX_SIDE, MAX_SIDE)),
        _VIDEO_RATE: _choice(_RANGE, _FRACTION, (0, 1), (0, 1), (1000, 1)),
        _VIDEO_MAX_RATE: _choice(_RANGE, _FRACTION, most, (0, 1), most),
    }
    return _object(_FORMAT_OBJECT, _ENUM_FORMAT, properties)


def wanted_buffers() -> list[bytes]:
    memory = _object(_BUFFERS_OBJECT, _BUFFERS, {_DATA_TYPE: _choice(_FLAGS, _INT, (_IN_MEMORY,))})
    return [memory] + [
        _object(
            _META_OBJECT,
            _META,
            {1: _pod(_ID, _words(kind)), 2: _choice(_RANGE, _INT, *((size,) for size in sizes))},
        )
        for kind, sizes in _META_SIZES.items()
    ]


def read_format(pod: bytes) -> tuple[int, Size]:
    found, at = {}, 16
    while at < len(pod):
        key, _, length, kind = struct.unpack_from("=4I", pod, at)
        found[key] = pod[at + (32 if kind == _CHOICE else 16) :]
        at += 16 + length + -length % 8
    (code,) = struct.unpack_from("=I", found[_VIDEO_FORMAT])
    return code, Size(*struct.unpack_from("=II", found[_VIDEO_SIZE]))
