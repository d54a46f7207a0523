"""GIF frames: only the pixels that changed, with a palette made for just those."""

import math

import av
import av.filter
import numpy as np
from PIL import GifImagePlugin, Image

from recorder.config.formats import FORMATS
from recorder.encode.base import Encoder, EncoderSettings, image_track
from recorder.media.frame import Bytes, Damage, Picture, Pixels, channels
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
    """Encodes GIF frames. A picture that has not changed gives an empty packet.

    Players slow down a GIF that has more than one frame in a slot of 1/50 s. So a further picture
    in a slot waits for the next one, unless a newer picture comes by then.
    """

    def __init__(self, name: str, settings: EncoderSettings) -> None:
        super().__init__(name, image_track("gif", settings), settings)
        self._slot_ticks = 1 / (settings.time_base * (FORMATS["gif"].max_fps or 1))
        self._free_slot = 0
        self._waiting: Picture | None = None

    def encode(self, picture: Picture, keyframe: bool) -> list[Packet]:
        slot = picture.tick // self._slot_ticks
        packets = self._take_waiting() if slot > self._free_slot else []
        damage = Damage(clipped(self._damage_of(picture), self.settings.size.rect))
        if waiting := self._waiting:
            damage, self._waiting = damage.plus(waiting.damage or ()), None
            picture = picture._replace(info=picture.info and picture.info._replace(damage=damage))
        if damage and slot < self._free_slot:
            self._waiting = picture._replace(array=picture.array.copy(), damage=damage)
            return packets
        return [*packets, self._encoded(picture._replace(damage=damage))]

    def _take_waiting(self) -> list[Packet]:
        waiting, self._waiting = self._waiting, None
        tick = math.ceil(self._free_slot * self._slot_ticks)
        return [self._encoded(waiting._replace(tick=tick))] if waiting else []

    def _encoded(self, picture: Picture) -> Packet:
        data = b""
        if picture.damage:
            data = self._frame(picture.array, list(picture.damage))
            self._free_slot = picture.tick // self._slot_ticks + 1
        return self._packet(data, picture.tick, True, picture.info)

    def close(self) -> list[Packet]:
        return self._take_waiting()

    @staticmethod
    def _frame(bgrx: Bytes, changed: list[Rect]) -> bytes:
        box = bounds(changed)
        new = np.zeros(box.size[::-1], bool)
        for rect in changed:
            new[rect.relative_to(box).slices] = True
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
