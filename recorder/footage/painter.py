"""Turns a decoded picture into what an encoder takes, with masks, scaling and captions."""

import math
from collections.abc import Sequence

import numpy as np
from av.video.reformatter import Interpolation, VideoReformatter

from recorder import _native
from recorder.filters.base import Filter
from recorder.filters.fit import FitFilter
from recorder.footage.shots import Shot
from recorder.media.frame import NO_DAMAGE, Bytes, Damage, Frame, channels
from recorder.media.geometry import Rect, Size
from recorder.media.packet import BT709, LIMITED_RANGE
from recorder.pipeline.capture import Feed
from recorder.sources.canvas import MemoryCanvas

# The nearest chroma comes back unchanged when the picture is converted again.
_FLAGS = sum(Interpolation[name] for name in ("POINT", "ACCURATE_RND", "FULL_CHR_H_INT"))


class _ShotSource:
    """Its owner sets `shot`, or None for the same picture again, and then captures."""

    shot: Shot | None = None

    def __init__(self, masks: Sequence[Rect]) -> None:
        self._masks, self._canvas, self._reformatter = masks, MemoryCanvas(), VideoReformatter()

    def fileno(self) -> int:
        return -1

    def poll(self, now: float) -> float:
        return math.inf

    def capture(self, now: float, timeout: float | None = None) -> Frame:
        if self.shot:
            frame = self._reformatter.reformat(
                self.shot.picture(), format="bgra", interpolation=_FLAGS, threads=1
            )
            if (size := Size(frame.width, frame.height)) != self._canvas.size:
                self._canvas.reset(size, self._masks)
            self._canvas.update(frame.to_ndarray().view(np.uint32)[..., 0], size.rect)
        return self._canvas.frame(now)


class Painter:
    def __init__(
        self, size: Size, format: str, masks: Sequence[Rect] = (), captions: Filter | None = None
    ) -> None:
        """`format` is nv12 or bgra. The masks are in the source's coordinates."""
        self._size, self._format, self._captions = size, format, captions
        self.changes_pictures = bool(masks or captions)
        self._source = _ShotSource(masks)
        fit = FitFilter(size, padded=format == "nv12")
        self._feed = Feed(self._source, [fit, captions] if captions else [fit])
        self._reformatter = VideoReformatter()
        self._nv12 = np.zeros((size.height * 3 // 2, size.width), np.uint8)
        self._passed: Bytes | None = None  # the last picture, if it took the short way

    @property
    def next_change(self) -> float:
        return self._captions.next_change if self._captions else math.inf

    def paint(self, shot: Shot | None, time: float) -> tuple[Bytes, Damage | None]:
        """With no shot, the source is as it was. The damage is None if it is not known."""
        if not shot and self._passed is not None:
            return self._passed, NO_DAMAGE
        if shot and self._needs_no_change(shot):
            frame = self._reformatter.reformat(shot.picture(), format="nv12", threads=1)
            self._passed = np.asarray(frame.to_ndarray(), np.uint8)
            return self._passed, None
        self._source.shot, follows_other, self._passed = shot, self._passed is not None, None
        painted = self._feed.capture(time)
        damage = None if follows_other else painted.damage
        if self._format != "nv12":
            return channels(painted.pixels), damage
        for rect in painted.damage:
            _native.to_nv12(self._nv12, painted.pixels, rect)
        return self._nv12, damage

    def _needs_no_change(self, shot: Shot) -> bool:
        if self.changes_pictures or self._format != "nv12" or shot.track.size != self._size:
            return False
        frame = shot.picture()
        colours = frame.format.name, frame.colorspace, frame.color_range
        return colours == ("yuv420p", BT709, LIMITED_RANGE)
