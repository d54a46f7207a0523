"""Turns a decoded picture into what an encoder takes, with masks, scaling and captions."""

from collections.abc import Sequence

import numpy as np
from av.video.reformatter import Interpolation, VideoReformatter

from recorder.convert.cpu import convert_part
from recorder.filters.fit import Scaler
from recorder.filters.overlay import Overlay, Overlays, sprites_drawn
from recorder.footage.frames import Shot
from recorder.media.frame import NO_DAMAGE, Bytes, Damage
from recorder.media.geometry import Rect, Size
from recorder.media.packet import BT709, LIMITED_RANGE
from recorder.sources.canvas import MemoryCanvas

# The nearest chroma comes back unchanged when the picture is converted again.
_FLAGS = sum(Interpolation[name] for name in ("POINT", "ACCURATE_RND", "FULL_CHR_H_INT"))


class Painter:
    """Makes the picture for each frame of a clip that is encoded anew."""

    def __init__(
        self, size: Size, format: str, masks: Sequence[Rect] = (), captions: Overlay | None = None
    ) -> None:
        """`format` is nv12 or bgra. The masks are in the source's coordinates."""
        self._size, self._format, self._masks = size, format, masks
        self.changes_pictures = bool(masks or captions)
        self._canvas, self._scaler = MemoryCanvas(), Scaler(size, padded=format == "nv12")
        self._overlays = Overlays([captions] if captions else [])
        self._to_nv12, self._to_bgra = VideoReformatter(), VideoReformatter()
        shape = (size.height * 3 // 2, size.width) if format == "nv12" else (*size[::-1], 4)
        self._picture = np.zeros(shape, np.uint8)
        self._passed: Bytes | None = None  # the last picture, if it took the short way

    @property
    def next_change(self) -> float:
        return self._overlays.next_change

    def paint(self, shot: Shot | None, time: float) -> tuple[Bytes, Damage | None]:
        """With no shot, the source is as it was. The damage is None if it is not known."""
        if not shot and self._passed is not None:
            return self._passed, NO_DAMAGE
        if shot and self._needs_no_change(shot):
            frame = self._to_nv12.reformat(shot.picture(), format="nv12", threads=1)
            self._passed = np.asarray(frame.to_ndarray(), np.uint8)
            return self._passed, None
        follows_other, self._passed = self._passed is not None, None
        if shot:
            self._take_in(shot)
        self._overlays.place(painted := self._scaler.fit(self._canvas.frame(time)))
        with sprites_drawn(painted):
            for rect in painted.damage:
                convert_part(self._picture, painted.pixels, rect)
        return self._picture, None if follows_other else painted.damage

    def _take_in(self, shot: Shot) -> None:
        frame = self._to_bgra.reformat(
            shot.picture(), format="bgra", interpolation=_FLAGS, threads=1
        )
        if (size := Size(frame.width, frame.height)) != self._canvas.size:
            self._canvas.reset(size, self._masks)
        self._canvas.update(frame.to_ndarray().view(np.uint32)[..., 0], size.rect)

    def _needs_no_change(self, shot: Shot) -> bool:
        if self.changes_pictures or self._format != "nv12" or shot.track.size != self._size:
            return False
        frame = shot.picture()
        colours = frame.format.name, frame.colorspace, frame.color_range
        return colours == ("yuv420p", BT709, LIMITED_RANGE)
