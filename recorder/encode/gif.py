"""GIF frames: only the pixels that changed, with a palette made for just those."""

import numpy as np
from PIL import GifImagePlugin, Image

from recorder.encode.base import Encoder, EncoderSettings, image_track
from recorder.media.frame import Bytes, Picture
from recorder.media.geometry import Rect, bounds, clipped
from recorder.media.packet import Packet

_TRANSPARENT = 255
_KEEP_WHAT_IS_UNDER = 1
_MANY_COLOURS = 1 << 13


def _quantised(bgrx: Bytes) -> Image.Image:
    """Maps a row of pixels to 255 colours. It never dithers, since that would speckle text."""
    row = Image.frombytes("RGB", (len(bgrx), 1), bgrx.tobytes(), "raw", "BGRX")
    if row.getcolors(_MANY_COLOURS):
        return row.quantize(_TRANSPARENT)
    # A photograph. The median cut would take seconds over all of it, so it gets a sample.
    sample = row.resize((2 * _MANY_COLOURS, 1), Image.Resampling.NEAREST)
    return row.quantize(palette=sample.quantize(_TRANSPARENT), dither=Image.Dither.NONE)


class GifEncoder(Encoder):
    """A picture that has not changed gives an empty packet."""

    def __init__(self, name: str, settings: EncoderSettings) -> None:
        super().__init__(name, image_track("gif", settings), settings)

    def encode(self, picture: Picture, keyframe: bool) -> list[Packet]:
        whole = self.settings.size.rect
        changed = clipped([whole] if picture.damage is None else picture.damage, whole)
        data = self._frame(picture.array, changed) if changed else b""
        return [self._packet(data, picture.tick, True)]

    @staticmethod
    def _frame(bgrx: Bytes, changed: list[Rect]) -> bytes:
        box = bounds(changed)
        new = np.zeros(box.size[::-1], bool)
        for rect in changed:
            new[rect.within(box).slices] = True
        row = _quantised(bgrx[box.slices].view(np.uint32)[new].view(np.uint8))
        indices = np.full(new.shape, _TRANSPARENT, np.uint8)
        indices[new] = np.asarray(row)[0]
        image = Image.fromarray(indices)
        image.putpalette(bytes(row.getpalette() or ()).ljust(3 * 256, b"\0"))
        parts = GifImagePlugin.getdata(
            image,
            box[:2],
            include_color_table=True,
            transparency=_TRANSPARENT,
            disposal=_KEEP_WHAT_IS_UNDER,
        )
        return b"".join(parts)
