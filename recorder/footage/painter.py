"""Turns a decoded picture into what an encoder takes, with masks, scaling and captions."""

import numpy as np
from av.video.reformatter import Interpolation, VideoReformatter

from recorder.config.formats import LOSSLESS_CODECS
from recorder.config.spec import ClipSpec
from recorder.convert.cpu import convert_part
from recorder.filters.fit import Scaler
from recorder.filters.overlay import Overlay, Overlays, sprites_drawn
from recorder.footage.denoise import Denoiser
from recorder.footage.frames import LazyFrame
from recorder.media.frame import NO_DAMAGE, Bytes, Damage
from recorder.media.geometry import Size, clipped
from recorder.media.packet import BT709, LIMITED_RANGE
from recorder.sources.canvas import MemoryCanvas

# The nearest chroma comes back unchanged when the picture is converted again.
_FLAGS = sum(Interpolation[name] for name in ("POINT", "ACCURATE_RND", "FULL_CHR_H_INT"))


class Painter:
    """Makes the picture for each frame of a clip that is encoded anew."""

    def __init__(
        self, size: Size, format: str, spec: ClipSpec | None = None, captions: Overlay | None = None
    ) -> None:
        """Paints in `format`, which is nv12 or bgra. It takes the spec's masks and its crop."""
        self._size, self._format = size, format
        self._masks, self._region = (spec.masks, spec.region) if spec else ((), None)
        self.changes_pictures = bool(captions or (spec and spec.changes_pictures))
        self._denoiser = Denoiser() if spec and spec.format == "gif" else None
        self._canvas, self._scaler = MemoryCanvas(), Scaler(size, padded=format == "nv12")
        self._overlays = Overlays([captions] if captions else [])
        self._to_nv12, self._to_bgra = VideoReformatter(), VideoReformatter()
        shape = (size.height * 3 // 2, size.width) if format == "nv12" else (*size[::-1], 4)
        self._picture = np.zeros(shape, np.uint8)
        self._passthrough: Bytes | None = None  # the last picture, if it needed no painting

    @property
    def next_change(self) -> float:
        return self._overlays.next_change

    def paint(self, frame: LazyFrame | None, time: float) -> tuple[Bytes, Damage | None]:
        """Returns the picture and its damage, if known. With no frame, the last one is reused."""
        if not frame and self._passthrough is not None:
            return self._passthrough, NO_DAMAGE
        if frame and self._needs_no_change(frame):
            nv12 = self._to_nv12.reformat(frame.picture(), format="nv12", threads=1)
            self._passthrough = np.asarray(nv12.to_ndarray(), np.uint8)
            return self._passthrough, None
        was_passthrough, self._passthrough = self._passthrough is not None, None
        if frame:
            self._update_canvas(frame)
        self._overlays.place(painted := self._scaler.fit(self._canvas.frame(time)))
        with sprites_drawn(painted):
            for rect in painted.damage:
                convert_part(self._picture, painted.pixels, rect)
        return self._picture, None if was_passthrough else painted.damage

    def _update_canvas(self, frame: LazyFrame) -> None:
        picture = frame.picture()
        bgra = self._to_bgra.reformat(picture, format="bgra", interpolation=_FLAGS, threads=1)
        size = Size(bgra.width, bgra.height)
        region = self._region or size.rect
        if region.size != self._canvas.size:
            self._canvas.reset(region.size, [mask.relative_to(region) for mask in self._masks])
        pixels = bgra.to_ndarray().view(np.uint32)[..., 0]
        if covers := clipped(frame.covers, size.rect):
            pixels = pixels.copy()  # A frame that is BGRA already is the decoder's own.
            for cover in covers:
                pixels[cover.slices] = 0
        pixels = pixels[region.slices]
        if self._denoiser and frame.track.codec not in LOSSLESS_CODECS:
            pixels = self._denoiser.clean(pixels)
        self._canvas.update(pixels, region.size.rect)

    def _needs_no_change(self, frame: LazyFrame) -> bool:
        if self.changes_pictures or self._format != "nv12" or frame.track.size != self._size:
            return False
        picture = frame.picture()
        colours = picture.format.name, picture.colorspace, picture.color_range
        return colours == ("yuv420p", BT709, LIMITED_RANGE)
