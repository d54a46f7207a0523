"""What the sources of Wayland desktops share: the choice between shared memory and dma-bufs.

Drivers fail with dma-bufs in ways that raise no error. So a source opens in shared memory, moves to
dma-bufs only if they show the same picture, and keeps watching for pixels that come late.
"""

import math
import time
from abc import abstractmethod
from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from recorder.config.spec import Route, SourceSpec
from recorder.errors import CaptureError
from recorder.media.frame import Pixels, PixelsNeeded, channels
from recorder.sources.base import ScreenSource
from recorder.sources.canvas import Canvas, MemoryCanvas
from recorder.sources.mosaic import Mosaic
from recorder.sources.pictures import DmabufPicture
from recorder.system.logs import Warnings

if TYPE_CHECKING:
    from recorder.sources.texture_canvas import TextureCanvas

_TRIES = 3
_TILE = 16
_ROUNDING = 2  # of a colour, by scaling or from 10 bits
_POINTER_TILES = 16  # A pointer that moves between two pictures spoils about this many.
_MOST_MOTION = 0.75  # If more of the screen than this moves, a comparison proves too little.
_SECOND_LOOKS = (0.1, 1.0)  # seconds after a picture that nothing has replaced
_LOOK_INTERVAL = 0.5  # while pictures keep coming
_LATE = "the compositor hands over its frames before they are drawn"


def _differing_tiles(a: Pixels, b: Pixels) -> NDArray[np.bool_]:
    """Returns for each tile of `a` whether `b` differs there by more than rounding."""
    tops, lefts = (range(0, side, _TILE) for side in a.shape)
    tiles = np.ones((len(tops), len(lefts)), np.bool_)
    for row, top in enumerate(tops if a.shape == b.shape else ()):
        ours, theirs = (channels(one[top : top + _TILE])[..., :3] for one in (a, b))
        apart = (np.maximum(ours, theirs) - np.minimum(ours, theirs)).max(axis=0).max(axis=1)
        tiles[row] = np.maximum.reduceat(apart, lefts) > _ROUNDING
    return tiles


def _are_few(tiles: NDArray[np.bool_]) -> bool:
    return bool(tiles.sum() <= min(_POINTER_TILES, tiles.size // 100))


class CompositorSource(ScreenSource):
    """Gives a Wayland desktop's pictures, whichever kind of buffer they come in."""

    GPU_ROUTE = Route.DMABUF

    def __init__(self, spec: SourceSpec, warnings: Warnings) -> None:
        super().__init__(warnings)
        self._asked = spec
        self._textures: TextureCanvas | None = None
        self._fault: PixelsNeeded | None = None  # The next capture raises it.
        self._looked_at = 0.0

    @property
    @abstractmethod
    def _mosaic(self) -> Mosaic: ...

    @abstractmethod
    def _switch(self, canvas: Canvas) -> None:
        """Has the compositor fill the buffers that suit this canvas, and paints all of it."""

    @abstractmethod
    def _painted_pictures(self) -> Iterable[tuple[Hashable, DmabufPicture]]:
        """Yields each tile's key and the picture that it shows, if we still hold that buffer."""

    @property
    def canvas(self) -> Canvas:
        return self._mosaic.canvas

    def still_matches_spec(self) -> bool:
        return not self._asked.follows_focus

    def move_to_gpu(self) -> None:
        from recorder.sources.texture_canvas import TextureCanvas  # It loads OpenGL.

        self._textures = self._textures or TextureCanvas()
        try:
            self._prove(self._textures)
        except PixelsNeeded:
            self._use_memory()
            raise
        self.route = Route.DMABUF

    def _prove(self, textures: "TextureCanvas") -> None:
        """Switches to dma-bufs. Raises PixelsNeeded unless they show what shared memory shows."""
        for _ in range(_TRIES):
            before = self.canvas.pixels()
            self._switch(textures)
            if _are_few(wrong := _differing_tiles(before, textures.pixels())):
                return
            # The screen may have changed meanwhile. Another picture in memory tells where.
            self._switch(MemoryCanvas())
            moving = _differing_tiles(before, self.canvas.pixels())
            is_restless = moving.mean() > _MOST_MOTION and self._asked.capture is None
            if _are_few(wrong & ~moving) and not is_restless:
                self._switch(textures)
                return
        if is_restless:
            raise PixelsNeeded("too much of the screen moves to check a dma-buf", is_fault=False)
        raise PixelsNeeded("a dma-buf shows another picture than shared memory does")

    def _use_memory(self) -> None:
        self._fault = None
        if not isinstance(self.canvas, MemoryCanvas):
            self._switch(MemoryCanvas())

    def _watch_for_late_pixels(self, now: float) -> float:
        """Looks again at dma-bufs that were painted. Returns when to poll next, as `poll` does.

        A fence that signals too soon is silent. But the buffer then changes after we have read it.
        """
        if self._fault:
            return now
        if self.route is Route.MEMORY or (due := self._next_look()) == math.inf:
            return math.inf
        if now >= min(due, self._looked_at + _LOOK_INTERVAL):
            self._looked_at = time.monotonic()
            try:
                for key, picture in self._painted_pictures():
                    if self._mosaic.repaint(key, picture):
                        self._fault = PixelsNeeded(_LATE)
            except (PixelsNeeded, CaptureError) as error:
                self._fault = PixelsNeeded(str(error))
        return now if self._fault else self._next_look()

    def _next_look(self) -> float:
        times = (self._mosaic.painted_at + delay for delay in _SECOND_LOOKS)
        return next((at for at in times if at > self._looked_at), math.inf)
