"""Reads dma-bufs into memory, for a portal that offers nothing else."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from recorder.errors import CaptureError
from recorder.gl.dmabuf import importable_modifiers
from recorder.gl.egl import EglContext
from recorder.gl.readback import Readback
from recorder.sources.pictures import DMABUF_FORMATS, NOT_DRAWN, DmabufPicture, MemoryPicture
from recorder.sources.pixels import BGRX
from recorder.sources.portal.pods import Modifiers
from recorder.system.gpus import prepare_drivers


def importable() -> Modifiers:
    """Returns the kinds of dma-buf that the current context can read."""
    return {format: importable_modifiers(format) for format in DMABUF_FORMATS}


class DmabufReader:
    """Has a context on a thread of its own, so that it never disturbs one of the caller's."""

    def __init__(self) -> None:
        self._ring: Readback | None = None
        prepare_drivers()
        self._thread = ThreadPoolExecutor(1, "dma-buf")
        self._context = self._thread.submit(EglContext.headless, robust=True).result()
        self._thread.submit(self._context.make_current).result()
        self.modifiers = self._thread.submit(importable).result()

    def read(self, picture: DmabufPicture) -> MemoryPicture:
        """Raises ImportFailed if the driver refuses the dma-buf."""
        if not picture.wait_until_drawn():
            raise CaptureError(NOT_DRAWN)
        return self._thread.submit(self._read, picture).result()

    def _read(self, picture: DmabufPicture) -> MemoryPicture:
        if self._ring and self._ring.layout.size != picture.dmabuf.size:
            self._close_ring()
        ring = self._ring = self._ring or Readback(picture.dmabuf.size, "bgra", 2, "sync")
        ring.trigger(dmabuf=picture.dmabuf)
        frame = ring.take()
        assert frame
        pixels = frame.array.view(np.uint32)[..., 0]
        return MemoryPicture(picture.transform.upright(pixels[picture.crop.slices]), BGRX)

    def _close_ring(self) -> None:
        if self._ring:
            self._ring.close()
        self._ring = None

    def close(self) -> None:
        for step in (self._close_ring, self._context.release, self._context.close):
            self._thread.submit(step)
        self._thread.shutdown()
