"""PipeWire's parameters as SPA PODs ("plain old data"). Its own helpers for them are C macros.

The names are those of SPA's headers, without their prefixes.
"""

import struct
from collections.abc import Iterable, Mapping, Sequence
from enum import IntEnum
from fractions import Fraction
from typing import NamedTuple

from recorder.media.geometry import MAX_SIDE, Size
from recorder.sources.pixels import BGRX, RGB, RGBX, XBGR10, XRGB10


class Type(IntEnum):
    """The types of a POD."""

    ID = 3
    INT = 4
    LONG = 5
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
    VIDEO_MODIFIER = 0x20002
    VIDEO_SIZE = 0x20003
    VIDEO_FRAMERATE = 0x20004
    VIDEO_MAX_FRAMERATE = 0x20005


class Meta(IntEnum):
    """The kinds of metadata that a buffer can carry."""

    VIDEO_CROP = 2
    CURSOR = 5
    VIDEO_TRANSFORM = 8
    SYNC_TIMELINE = 9


class Data(IntEnum):
    """The kinds of memory that can hold a buffer's pixels."""

    MEM_PTR = 1
    MEM_FD = 2
    DMA_BUF = 3
    SYNC_OBJ = 5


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
_PARAM_BUFFERS_DATA_TYPE, _PARAM_BUFFERS_META_TYPE = 6, 7
_MANDATORY, _DONT_FIXATE = 1 << 3, 1 << 4  # a property's flags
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
DRM_NAMES = {
    VideoFormat.BGRX: "XR24",
    VideoFormat.BGRA: "AR24",
    VideoFormat.RGBX: "XB24",
    VideoFormat.RGBA: "AB24",
    VideoFormat.XRGB_210LE: "XR30",
    VideoFormat.ARGB_210LE: "AR30",
    VideoFormat.XBGR_210LE: "XB30",
    VideoFormat.ABGR_210LE: "AB30",
}
Modifiers = Mapping[str, Sequence[int]]  # by a format's DRM name

HEADER = struct.Struct("=II")  # a POD's size and type
REGION = struct.Struct("=iiII")  # spa_meta_region
CURSOR = struct.Struct("=I4x4iI")  # spa_meta_cursor: id, position, hotspot, the bitmap's offset
BITMAP = struct.Struct("=3IiI")  # spa_meta_bitmap: format, size, stride, the pixels' offset
SYNC_TIMELINE = struct.Struct("=I4xQQ")  # spa_meta_sync_timeline: flags, acquire and release points
UNSCHEDULED_RELEASE = 1  # We clear this flag to promise that we will signal the release.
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


def _object(
    type: Type, param: Param, properties: Mapping[int, bytes], flags: Mapping[int, int] = {}
) -> bytes:
    body = b"".join(_words(key, flags.get(key, 0)) + value for key, value in properties.items())
    return _pod(Type.OBJECT, _words(type, param) + body)


def _format(fps: Fraction, codes: Iterable[VideoFormat], modifiers: Sequence[int] = ()) -> bytes:
    # This leaves room above our own limit: a compositor that throttles at just that drops frames.
    max_rate = (max(30, round(2 * fps)), 1)
    formats = [(code,) for code in codes]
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
    if modifiers:
        longs = [struct.unpack("=II", struct.pack("=Q", one)) for one in modifiers]
        properties[FormatKey.VIDEO_MODIFIER] = _choice(Choice.ENUM, Type.LONG, longs[0], *longs)
    # The compositor picks the modifier, since only it can tell which it can allocate.
    flags: dict[int, int] = {FormatKey.VIDEO_MODIFIER: _MANDATORY | _DONT_FIXATE}
    return _object(Type.OBJECT_FORMAT, Param.ENUM_FORMAT, properties, flags)


def wanted_formats(fps: Fraction, modifiers: Modifiers) -> list[bytes]:
    """Returns the formats that we take, best first: these dma-bufs, and then shared memory."""
    offered = [(code, modifiers.get(name)) for code, name in DRM_NAMES.items()]
    return [_format(fps, [code], its) for code, its in offered if its] + [
        _format(fps, VIDEO_FORMATS)
    ]


def _meta(meta: Meta, *sizes: int) -> bytes:
    size = _choice(Choice.RANGE, Type.INT, *((one,) for one in sizes))
    return _object(
        Type.OBJECT_PARAM_META, Param.META, {_PARAM_META_TYPE: _id(meta), _PARAM_META_SIZE: size}
    )


def wanted_buffers(is_dmabuf: bool, with_timeline: bool) -> list[bytes]:
    """Returns the buffers and the metadata that we take. A timeline holds explicit fences."""
    types = 1 << Data.DMA_BUF if is_dmabuf else 1 << Data.MEM_PTR | 1 << Data.MEM_FD
    plain = {_PARAM_BUFFERS_DATA_TYPE: _choice(Choice.FLAGS, Type.INT, (types,))}
    params = [_object(Type.OBJECT_PARAM_BUFFERS, Param.BUFFERS, plain)]
    params += [_meta(meta, *sizes) for meta, sizes in _META_SIZES.items()]
    if with_timeline:
        fenced = plain | {_PARAM_BUFFERS_META_TYPE: _pod(Type.INT, _words(1 << Meta.SYNC_TIMELINE))}
        flags = {_PARAM_BUFFERS_META_TYPE: _MANDATORY}
        params.insert(0, _object(Type.OBJECT_PARAM_BUFFERS, Param.BUFFERS, fenced, flags))
        params.append(_meta(Meta.SYNC_TIMELINE, *[SYNC_TIMELINE.size] * 3))
    return params


class Format(NamedTuple):
    """What a stream has agreed on."""

    code: VideoFormat
    size: Size
    modifier: int | None  # None for shared memory

    def __str__(self) -> str:
        where = "shared memory" if self.modifier is None else f"a dma-buf, {self.modifier:#x}"
        return f"{self.size} as {self.code.name} in {where}"


def read_format(pod: bytes) -> Format:
    values, at = {}, _OBJECT_HEADER_BYTES
    while at < len(pod):
        key, length, type = _PROPERTY.unpack_from(pod, at)
        at += _PROPERTY.size
        values[key] = pod[at + _CHOICE_HEADER_BYTES :] if type == Type.CHOICE else pod[at:]
        at += length + -length % 8
    (code,) = struct.unpack_from("=I", values[FormatKey.VIDEO_FORMAT])
    size = Size(*struct.unpack_from("=II", values[FormatKey.VIDEO_SIZE]))
    modifier = values.get(FormatKey.VIDEO_MODIFIER)
    return Format(
        VideoFormat(code), size, struct.unpack_from("=Q", modifier)[0] if modifier else None
    )
