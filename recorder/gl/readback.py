"""`Readback`, which runs the ring and the shaders in a context that the caller made."""

import logging
import math
from collections.abc import Iterator
from contextlib import ExitStack, closing
from typing import Any, Self

import numpy as np
from OpenGL.error import GLError

from recorder.config import parsers
from recorder.config.option import parsed
from recorder.errors import CaptureError, StateError, UsageError
from recorder.gl.buffers import Buffer, CopiedBuffer, PinnedBuffer, pixel_buffer, pixel_buffers
from recorder.gl.driver import Driver
from recorder.gl.frame import ROW_ALIGNMENT, Frame, Layout, SharedMemory, in_turn, whole_pages
from recorder.gl.inputs import InputCopier
from recorder.gl.passes import Passes
from recorder.gl.ring import Ring
from recorder.gl.state import StateGuard, forget_errors
from recorder.gl.udmabuf import UdmabufBuffer, check_udmabuf
from recorder.gl.windowing import Context, current_context, shared_context
from recorder.media.dmabuf import DmaBuf
from recorder.media.geometry import Size

METHODS = ("sync", "pbo", "shared")
MAX_SLOTS = 64

log = logging.getLogger(__name__)


class Readback:
    """Reads frames out of the current context without waiting for the GPU.

    `trigger`, `repeat` and `close` belong to the thread and the context that made it. One thread
    collects: that one, or another whose context shares with it.
    """

    def __init__(
        self,
        size: tuple[int, int],
        format: str = "rgba",
        slots: int = 3,
        method: str = "pbo",
        *,
        persistent: bool | None = None,
        copy: bool | None = None,
        row_alignment: int = ROW_ALIGNMENT,
    ) -> None:
        """Makes the ring. The driver and a calibration set `persistent` and `copy` if None."""
        asked_size: Size = parsed("size", size, parsers.size)
        self.layout = Layout.of(str(format).lower(), asked_size, row_alignment)
        self.method: str = parsed("method", method, parsers.choice(*METHODS))
        if type(slots) is not int or not 2 <= slots <= MAX_SLOTS:
            raise UsageError(f"slots {slots!r}: expected a number from 2 to {MAX_SLOTS}")
        self._context = current_context()
        if self._context:
            forget_errors()
        driver = Driver.current()
        if persistent and not driver.persistent_mapping:
            raise CaptureError(f"{driver.renderer} has no persistent mapping")
        self.persistent = driver.persistent_mapping if persistent is None else persistent
        self.slot_bytes = whole_pages(self.layout.bytes)
        self._shared: SharedMemory | None = None
        self._guard = StateGuard(driver)
        with self._guard:
            self._passes = Passes(driver, self.layout)
            self._inputs = InputCopier(driver, asked_size)
            buffers = self._make_buffers(driver, slots, copy)
        self.copies = isinstance(buffers[0], CopiedBuffer)
        self.is_udmabuf = isinstance(buffers[0], UdmabufBuffer)
        self._ring = Ring(self.layout, buffers)
        self._closed = False
        # Mapped memory dies with the last context of its group. This one outlives the caller's.
        self._keepalive: Context | None = None
        if self.method == "pbo" and not self.copies:
            try:
                self._keepalive = shared_context()
            except CaptureError as error:
                log.warning("arrays of frames must not outlive this context: %s", error)

    def _make_buffers(self, driver: Driver, slots: int, copy: bool | None) -> list[Buffer]:
        length = self.layout.bytes
        if self.method == "sync":
            return [Buffer(np.zeros(length, np.uint8)) for _ in range(slots)]
        if self.method == "pbo":
            return pixel_buffers(driver, length, slots, self.persistent, copy)
        self._shared = SharedMemory(slots * self.slot_bytes)
        memories = self._shared.bytes.reshape(slots, -1)
        if driver.pinned_memory and not copy:
            try:
                return [PinnedBuffer(memory) for memory in memories]
            except GLError:  # Some drivers pin only anonymous memory.
                log.info("readback: the driver refuses to pin shared memory")
        if not copy:
            try:
                return self._udmabufs(self._shared, slots)
            except CaptureError as error:
                log.info("readback: frames are copied into the shared memory: %s", error)
        return [
            CopiedBuffer(memory[:length], pixel_buffer(length, driver, self.persistent))
            for memory in memories
        ]

    def _udmabufs(self, shared: SharedMemory, slots: int) -> list[Buffer]:
        check_udmabuf(self.layout.stride // 4, self.layout.stride)
        with ExitStack() as undo:
            buffers: list[Buffer] = [
                undo.enter_context(closing(UdmabufBuffer(shared, offset, self.layout)))
                for offset in range(0, slots * self.slot_bytes, self.slot_bytes)
            ]
            undo.pop_all()
        return buffers

    @property
    def fd(self) -> int:
        """The memfd of the `shared` method. A frame begins at `frame.slot * slot_bytes`."""
        if self._shared is None:
            raise StateError('only a Readback with method="shared" has a descriptor')
        return self._shared.fd

    @property
    def is_current(self) -> bool:
        return current_context() == self._context

    def _reserve_slot(self) -> None:
        if self._closed:
            raise StateError("this Readback is closed")
        if not self.is_current:
            raise StateError("the context that made this Readback is not current on this thread")
        if not self._ring.reserve():
            raise self._ring.full()

    def wait_for_slot(self, timeout: float = 0) -> bool:
        """Waits up to `timeout` seconds, and returns whether the next trigger has a slot."""
        return self._ring.reserve(timeout)

    def trigger(
        self,
        tag: Any = None,
        *,
        framebuffer: object = None,
        texture: object = None,
        egl_image: Any = None,
        dmabuf: DmaBuf | None = None,
        size: tuple[int, int] | None = None,
        top_down: bool | None = None,
    ) -> None:
        """Begins to read one input; by default the bound read framebuffer. Raises RingFull.

        `size` reads that much from the corner, and saves asking for it. An input of another size
        than the ring's is scaled to fit. `top_down` says whether row 0 is the top one. By default
        it is so only in a dma-buf.
        """
        self._reserve_slot()
        with self._guard:
            image = self._inputs.read(framebuffer, texture, egl_image, dmabuf, size, top_down)
            self._ring.read(tag, self._passes.run(image))

    def repeat(self, tag: Any = None) -> None:
        """Delivers the last input again, without reading it."""
        self._reserve_slot()
        with self._guard:
            self._passes.bind_result()
            self._ring.read(tag, [])

    def take(self, timeout: float | None = 0) -> Frame | None:
        """Returns the oldest frame, or None if it is not ready within `timeout` seconds.

        With None, it waits for as long as it takes. On another thread than the one that triggers,
        it also waits for the next trigger, until `finish` is called.
        """
        if self._closed:
            raise StateError("this Readback is closed")
        forget_errors()
        seconds = math.inf if timeout is None else timeout
        return self._ring.take(seconds, wait_for_trigger=not self.is_current)

    def ready(self) -> Iterator[Frame]:
        """Yields the frames that are ready now. Each is released when the next is asked for."""
        return in_turn(self.take)

    def collect(self) -> Iterator[Frame]:
        """Yields frames like `ready`, but waits for each as `take(None)` does."""
        return in_turn(lambda: self.take(None))

    def finish(self) -> None:
        """Says that no more triggers will come, so a worker's `collect` ends after the last."""
        self._ring.finish()

    def close(self) -> None:
        """Frees the ring. Call it after the worker has ended. Arrays that are held stay valid."""
        if self._closed:
            return
        self._closed = True
        if self._shared:
            self._shared.close()
        if self.is_current:  # Otherwise its objects have gone, or will go, with their context.
            forget_errors()
            pinned = self._ring.close()
            self._inputs.close()
            self._passes.close()
            if self._keepalive and not pinned:
                self._keepalive.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
