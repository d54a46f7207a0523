"""PipeWire's parameters as SPA PODs ("plain old data"). Its own helpers for them are C macros.

The names are those of SPA's headers, without their prefixes.
"""

import struct
from enum import IntEnum
from fractions import Fraction

from recorder.media.geometry import MAX_SIDE, Size
from recorder.sources.pixels import BGRX, RGB, RGBX, XBGR10, XRGB10


class Type(IntEnum):
    """The types of a POD."""

    ID = 3
    INT = 4
    RECTANGLE = 10
    FRACTION = 11
    OBJECT = 15
    CHOICE = 19
    OBJECT_FORMAT = 0x40003
    OBJECT_PARAM_BUFFERS = 0x40004
    OBJECT_PARAM_META = 0x40005


class Choice(IntEnum):
    """The ways in which a POD offers several values."""

    RANGE = 1
    ENUM = 3
    FLAGS = 4


class Param(IntEnum):
    """The kinds of parameter that a stream negotiates."""

    ENUM_FORMAT = 3
    FORMAT = 4
    BUFFERS = 5
    META = 6


class FormatKey(IntEnum):
    """The properties of a stream's format."""

    MEDIA_TYPE = 1
    MEDIA_SUBTYPE = 2
    VIDEO_FORMAT = 0x20001
    VIDEO_SIZE = 0x20003
    VIDEO_FRAMERATE = 0x20004
    VIDEO_MAX_FRAMERATE = 0x20005


class Meta(IntEnum):
    """The kinds of metadata that a buffer can carry."""

    VIDEO_CROP = 2
    CURSOR = 5
    VIDEO_TRANSFORM = 8


class Data(IntEnum):
    """The kinds of memory that can hold a buffer's pixels."""

    MEM_PTR = 1
    MEM_FD = 2


class VideoFormat(IntEnum):
    """The pixel layouts that we accept."""

    RGBX = 7
    BGRX = 8
    RGBA = 11
    BGRA = 12
    RGB = 15
    XRGB_210LE = 80
    XBGR_210LE = 81
    ARGB_210LE = 84
    ABGR_210LE = 85


_MEDIA_TYPE_VIDEO, _MEDIA_SUBTYPE_RAW = 2, 1
_PARAM_BUFFERS_DATA_TYPE = 6
_PARAM_META_TYPE, _PARAM_META_SIZE = 1, 2

# Best first. 24-bit BGR is left out, because Hyprland's portal gives that name to RGB.
VIDEO_FORMATS = {
    VideoFormat.BGRX: BGRX,
    VideoFormat.BGRA: BGRX,
    VideoFormat.RGBX: RGBX,
    VideoFormat.RGBA: RGBX,
    VideoFormat.RGB: RGB,
    VideoFormat.XRGB_210LE: XRGB10,
    VideoFormat.ARGB_210LE: XRGB10,
    VideoFormat.XBGR_210LE: XBGR10,
    VideoFormat.ABGR_210LE: XBGR10,
}

HEADER = struct.Struct("=II")  # a POD's size and type
REGION = struct.Struct("=iiII")  # spa_meta_region
CURSOR = struct.Struct("=I4x4iI")  # spa_meta_cursor: id, position, hotspot, the bitmap's offset
BITMAP = struct.Struct("=3IiI")  # spa_meta_bitmap: format, size, stride, the pixels' offset
_PROPERTY = struct.Struct("=I4xII")  # its key, and its value's size and type
_OBJECT_HEADER_BYTES = _CHOICE_HEADER_BYTES = 16
_META_SIZES = {  # usual, least, most
    Meta.VIDEO_CROP: (REGION.size,) * 3,
    Meta.CURSOR: tuple(CURSOR.size + BITMAP.size + 4 * side * side for side in (384, 1, 1024)),
    Meta.VIDEO_TRANSFORM: (4, 4, 4),
}


def _pod(type: Type, body: bytes) -> bytes:
    return HEADER.pack(len(body), type) + body + bytes(-len(body) % 8)


def _words(*values: int) -> bytes:
    return struct.pack(f"={len(values)}I", *values)


def _id(value: int) -> bytes:
    return _pod(Type.ID, _words(value))


def _choice(choice: Choice, type: Type, *values: tuple[int, ...]) -> bytes:
    """Packs a choice among `values`, of which we prefer the first."""
    flags, value_bytes = 0, 4 * len(values[0])
    body = b"".join(_words(*value) for value in values)
    return _pod(Type.CHOICE, _words(choice, flags, value_bytes, type) + body)


def _object(type: Type, param: Param, properties: dict[int, bytes]) -> bytes:
    flags = 0
    body = b"".join(_words(key, flags) + value for key, value in properties.items())
    return _pod(Type.OBJECT, _words(type, param) + body)


def wanted_format(fps: Fraction) -> bytes:
    # This leaves room above our own limit: a compositor that throttles at just that drops frames.
    max_rate = (max(30, round(2 * fps)), 1)
    formats = [(code,) for code in VIDEO_FORMATS]
    sizes = (1920, 1080), (1, 1), (MAX_SIDE, MAX_SIDE)
    properties: dict[int, bytes] = {
        FormatKey.MEDIA_TYPE: _id(_MEDIA_TYPE_VIDEO),
        FormatKey.MEDIA_SUBTYPE: _id(_MEDIA_SUBTYPE_RAW),
        FormatKey.VIDEO_FORMAT: _choice(Choice.ENUM, Type.ID, formats[0], *formats),
        FormatKey.VIDEO_SIZE: _choice(Choice.RANGE, Type.RECTANGLE, *sizes),
        FormatKey.VIDEO_FRAMERATE: _choice(Choice.RANGE, Type.FRACTION, (0, 1), (0, 1), (1000, 1)),
        FormatKey.VIDEO_MAX_FRAMERATE: _choice(
            Choice.RANGE, Type.FRACTION, max_rate, (0, 1), max_rate
        ),
    }
    return _object(Type.OBJECT_FORMAT, Param.ENUM_FORMAT, properties)


def wanted_buffers() -> list[bytes]:
    in_memory = _choice(Choice.FLAGS, Type.INT, (1 << Data.MEM_PTR | 1 << Data.MEM_FD,))
    params = [
        _object(Type.OBJECT_PARAM_BUFFERS, Param.BUFFERS, {_PARAM_BUFFERS_DATA_TYPE: in_memory})
    ]
    for meta, sizes in _META_SIZES.items():
        size = _choice(Choice.RANGE, Type.INT, *((one,) for one in sizes))
        properties = {_PARAM_META_TYPE: _id(meta), _PARAM_META_SIZE: size}
        params.append(_object(Type.OBJECT_PARAM_META, Param.META, properties))
    return params


def read_format(pod: bytes) -> tuple[VideoFormat, Size]:
    values, at = {}, _OBJECT_HEADER_BYTES
    while at < len(pod):
        key, length, type = _PROPERTY.unpack_from(pod, at)
        at += _PROPERTY.size
        values[key] = pod[at + _CHOICE_HEADER_BYTES :] if type == Type.CHOICE else pod[at:]
        at += length + -length % 8
    (code,) = struct.unpack_from("=I", values[FormatKey.VIDEO_FORMAT])
    return VideoFormat(code), Size(*struct.unpack_from("=II", values[FormatKey.VIDEO_SIZE]))
