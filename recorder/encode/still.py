"""Pictures as PNG or JPEG."""

import io

import numpy as np

from recorder.encode.base import Encoder, EncoderSettings, image_track
from recorder.encode.png import encode_png
from recorder.media.frame import NO_DAMAGE, Picture, Pixels
from recorder.media.packet import Packet

_JPEG_QUALITY, _FULL_CHROMA = 93, 0


def encode_still(pixels: Pixels, kind: str) -> bytes:
    """Encodes one picture. `kind` is png or jpeg."""
    if kind == "png":
        return encode_png(pixels)
    from PIL import Image  # A PNG is done sooner than this is loaded.

    image = Image.frombytes("RGB", pixels.shape[::-1], pixels.tobytes(), "raw", "BGRX")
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
