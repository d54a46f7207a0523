"""A PNG of a screen, quickly. Loading Pillow or FFmpeg would take longer than all of this."""

import struct

import numpy as np
from isal import isal_zlib

from recorder import _native
from recorder.media.frame import Pixels

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_DEPTH, _RGB, _FILTER_UP = 8, 2, 2
_BAND = 32  # Rows are taken a few at a time, so that they stay in the cache.


def _chunk(name: bytes, data: bytes) -> bytes:
    return len(data).to_bytes(4) + name + data + isal_zlib.crc32(name + data).to_bytes(4)


def encode_png(pixels: Pixels) -> bytes:
    height, width = pixels.shape
    rgb = np.zeros((_BAND + 1, 3 * width), np.uint8)  # Its first row is the one above the band.
    rows = np.full((_BAND, 1 + 3 * width), _FILTER_UP, np.uint8)
    compressor, parts = isal_zlib.compressobj(1), []
    for top in range(0, height, _BAND):
        count = min(_BAND, height - top)
        _native.to_rgb(rgb[1 : count + 1], pixels[top : top + count])
        np.subtract(rgb[1 : count + 1], rgb[:count], out=rows[:count, 1:])
        parts.append(compressor.compress(rows[:count].data))
        rgb[0] = rgb[count]
    header = struct.pack(">IIBB3x", width, height, _DEPTH, _RGB)
    data = b"".join([*parts, compressor.flush()])
    return _SIGNATURE + _chunk(b"IHDR", header) + _chunk(b"IDAT", data) + _chunk(b"IEND", b"")
