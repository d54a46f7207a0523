"""GIF frames: only the pixels that changed, with a palette made for just those."""

import av
import av.filter
import numpy as np
from PIL import GifImagePlugin, Image

from recorder.encode.base import Encoder, EncoderSettings, image_track
from recorder.media.frame import Bytes, Picture, Pixels, channels
from recorder.media.geometry import Rect, bounds, clipped
from recorder.media.packet import Packet

_TRANSPARENT = 255
_KEEP_WHAT_IS_UNDER = 1
_ROW = 256  # FFmpeg limits a picture's width, so the pixels are laid out in rows of this length.


def _quantised(pixels: Pixels) -> tuple[Bytes, bytes]:
    """Maps a row of pixels to 255 colours. Returns the indices, and the palette as RGB."""
    opaque = np.resize(pixels | 0xFF000000, (-(-len(pixels) // _ROW), _ROW))
    frame = av.VideoFrame.from_numpy_buffer(channels(opaque), format="bgra")
    frame.pts = 0
    graph = av.filter.Graph()
    source = graph.add("buffer", video_size=f"{_ROW}x{len(opaque)}", pix_fmt="bgra", time_base="1")
    split = graph.add("split")
    choose = graph.add("palettegen", stats_mode="single")  # It leaves the last index free.
    apply = graph.add("paletteuse", dither="none", new="1")  # Dithering would speckle text.
    source.link_to(split)
    split.link_to(apply, 0, 0)
    split.link_to(choose, 1, 0)
    choose.link_to(apply, 0, 1)
    apply.link_to(graph.add("buffersink"))
    graph.vpush(frame)
    graph.vpush(None)
    indices, argb = graph.vpull().to_ndarray()
    return indices.ravel()[: len(pixels)], argb[:, 1:].tobytes()


class GifEncoder(Encoder):
    """A picture that has not changed gives an empty packet."""

    def __init__(self, name: str, settings: EncoderSettings) -> None:
        super().__init__(name, image_track("gif", settings), settings)

    def encode(self, picture: Picture, keyframe: bool) -> list[Packet]:
        changed = clipped(self._damage_of(picture), self.settings.size.rect)
        data = self._frame(picture.array, changed) if changed else b""
        return [self._packet(data, picture.tick, True)]

    @staticmethod
    def _frame(bgrx: Bytes, changed: list[Rect]) -> bytes:
        box = bounds(changed)
        new = np.zeros(box.size[::-1], bool)
        for rect in changed:
            new[rect.within(box).slices] = True
        row, palette = _quantised(bgrx[box.slices].view(np.uint32)[new].ravel())
        indices = np.full(new.shape, _TRANSPARENT, np.uint8)
        indices[new] = row
        image = Image.fromarray(indices)
        image.putpalette(palette)
        parts = GifImagePlugin.getdata(
            image,
            box[:2],
            include_color_table=True,
            transparency=_TRANSPARENT,
            disposal=_KEEP_WHAT_IS_UNDER,
        )
        return b"".join(parts)
