"""Pictures as PNG or JPEG."""

import io
import struct

import numpy as np
from isal import isal_zlib

from recorder import _native
from recorder.encode.base import Encoder, EncoderSettings, image_track
from recorder.media.frame import NO_DAMAGE, Picture, Pixels, size_of
from recorder.media.packet import Packet

_JPEG_QUALITY, _FULL_CHROMA = 93, 0
_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_DEPTH, _RGB, _FILTER_UP = 8, 2, 2
_BAND = 32  # Rows are taken a few at a time, so that they stay in the cache.


def _chunk(name: bytes, data: bytes) -> bytes:
    return len(data).to_bytes(4) + name + data + isal_zlib.crc32(name + data).to_bytes(4)


def encode_png(pixels: Pixels) -> bytes:
    """Makes a PNG in less time than Pillow or FFmpeg would take to load."""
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


def encode_still(pixels: Pixels, kind: str) -> bytes:
    """Encodes one picture. `kind` is png or jpeg."""
    if kind == "png":
        return encode_png(pixels)
    from PIL import Image  # A PNG is done sooner than this is loaded.

    image = Image.frombytes("RGB", size_of(pixels), pixels.tobytes(), "raw", "BGRX")
    image.save(jpeg := io.BytesIO(), "JPEG", quality=_JPEG_QUALITY, subsampling=_FULL_CHROMA)
    return jpeg.getvalue()


class PngEncoder(Encoder):
    """Encodes PNG frames. An unchanged one gives an empty packet, unless the rate is constant."""

    def __init__(self, name: str, settings: EncoderSettings) -> None:
        super().__init__(name, image_track("png", settings), settings)
        self._last = b""

    def encode(self, picture: Picture, keyframe: bool) -> list[Packet]:
        if picture.damage != NO_DAMAGE:
            self._last = encode_png(picture.array.view(np.uint32)[..., 0])
        elif not self.settings.constant_rate:
            self._last = b""
        return [self._packet(self._last, picture.tick, True)]
