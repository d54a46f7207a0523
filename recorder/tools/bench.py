"""`recorder bench`: what each readback method costs on this machine's GPU."""

import ctypes
import itertools
import logging
import os
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np
from OpenGL.raw.GL.VERSION.GL_1_1 import glTexSubImage2D

from recorder import _native
from recorder.errors import CaptureError
from recorder.gl.buffers import Buffer, pixel_buffer
from recorder.gl.dmabuf import texture_of_dmabuf
from recorder.gl.driver import GL, Driver
from recorder.gl.egl import EglContext
from recorder.gl.frame import FORMATS
from recorder.gl.passes import link
from recorder.gl.readback import Readback
from recorder.gl.surface import Surface
from recorder.gl.upload import SharedTexture
from recorder.gl.windowing import shared_context
from recorder.media.dmabuf import DmaBuf
from recorder.media.frame import Bytes
from recorder.media.geometry import Size
from recorder.system.gpus import all_gpus

log = logging.getLogger(__name__)
Row = dict[str, Any]
SIZES = (Size(1280, 720), Size(1920, 1080), Size(3840, 2160))
_UNALIGNED = Size(1366, 768)
_TINY = Size(16, 16)
_BITS, _MIN_FRAMES = 16, 5
# The top 16 pixels of the first row carry the frame's number. The rest is work for the GPU.
_LOAD = """
uniform ivec3 job;  // the number, the top row, how many steps of work
out vec4 result;
void main() {
    vec3 colour = gl_FragCoord.xyx * 0.01 + float(job.x) * 0.1;
    for (int n = 0; n < job.z; n++) colour = sin(colour.yzx * 1.7 + colour);
    ivec2 at = ivec2(gl_FragCoord.xy);
    if (at.y == job.y && at.x < 16) colour = vec3(job.x >> at.x & 1) * 2.0 - 1.0;
    result = vec4(colour * 0.5 + 0.5, 1.0);
}
"""


def _verify(top_row: Bytes, number: int) -> None:
    bits = top_row[:_BITS].reshape(_BITS, -1)[:, 0] > 128
    if (found := int((bits << np.arange(_BITS)).sum())) != number % 2**_BITS:
        raise CaptureError(f"frame {number} came back showing {found}")


class Bench:
    """Times readbacks, copies and uploads in a headless context, each for that many `seconds`."""

    def __init__(self, seconds: float) -> None:
        EglContext.headless().make_current()
        self.driver = Driver.current()
        self._seconds = seconds
        self._program = link(self.driver, _LOAD)
        self._job = GL.glGetUniformLocation(self._program, "job")
        self._steps = 1 if self.driver.software else 200
        GL.glBindVertexArray(GL.glGenVertexArrays(1))

    def system(self) -> str:
        gpus = ", ".join(f"{gpu.vendor}:{gpu.model}" for gpu in all_gpus()) or "none"
        return (
            f"Linux {os.uname().release}, {os.cpu_count()} cores, GPUs: {gpus}, "
            f"OpenGL {GL.glGetString(GL.GL_VERSION).decode()}"
        )

    def rows(self, sizes: tuple[Size, ...]) -> Iterator[Row]:
        methods: dict[str, Row] = {"sync": {"method": "sync"}, "pbo, mapped": {"persistent": False}}
        if self.driver.persistent_mapping:
            methods["pbo, persistent"] = {"persistent": True}
        methods["shared"] = {"method": "shared"}
        for size in sizes:
            yield self._plain(size)
            for format, (name, how) in itertools.product(FORMATS, methods.items()):
                yield self._ring(name, size, format=format, **how)
        for alignment in (128, 4):
            name = f"pbo, rows aligned to {alignment}"
            yield self._ring(name, _UNALIGNED, format="nv12", row_alignment=alignment)
        yield self._ring("pbo, a tiny frame", _TINY, format="nv12")
        for size in sizes:
            yield from self._copies(size)
            yield from self._uploads(size)
            yield from self._dmabufs(size)

    def _numbers(self) -> Iterator[int]:
        end = time.perf_counter() + self._seconds
        return itertools.takewhile(
            lambda number: number < _MIN_FRAMES or time.perf_counter() < end, itertools.count()
        )

    def _measure(
        self,
        size: Size,
        work: Callable[[int], object],
        before: Callable[[], object] = lambda: None,
        render: bool = True,
        target: DmaBuf | None = None,
    ) -> Row:
        """Times `work` after each frame is rendered. `before` counts only toward the rate."""
        blocked, queries, start = [], [], 0.0
        with closing(Surface(size, texture=texture_of_dmabuf(target) if target else 0)) as surface:
            for number in self._numbers():
                if render:
                    GL.glBindFramebuffer(GL.GL_FRAMEBUFFER, surface.framebuffer)
                    GL.glViewport(*size.rect)
                    GL.glUseProgram(self._program)
                    GL.glUniform3i(self._job, number, size.height - 1, self._steps)
                    GL.glDrawArrays(GL.GL_TRIANGLES, 0, 3)
                before()
                queries.append(int(np.ravel(GL.glGenQueries(1))[0]))
                GL.glBeginQuery(GL.GL_TIME_ELAPSED, queries[-1])
                began = time.perf_counter()
                work(number)
                blocked.append(time.perf_counter() - began)
                GL.glEndQuery(GL.GL_TIME_ELAPSED)
                if number == 0:  # The first frame compiles the shaders, so it is not timed.
                    GL.glFinish()
                    start = time.perf_counter()
            GL.glFinish()
        elapsed = time.perf_counter() - start
        on_gpu = [int(GL.glGetQueryObjectuiv(query, GL.GL_QUERY_RESULT)) for query in queries[1:]]
        GL.glDeleteQueries(len(queries), queries)
        return {
            "size": str(size),
            "blocked_ms": statistics.median(blocked[1:]) * 1e3,
            "blocked_p99_ms": float(np.percentile(blocked[1:], 99)) * 1e3,
            "gpu_ms": statistics.median(on_gpu) / 1e6,
            "fps": len(on_gpu) / elapsed,
        }

    def _plain(self, size: Size) -> Row:
        memory = np.zeros((size.height, size.width, 4), np.uint8)

        def read(number: int) -> None:
            Buffer(memory).read(0, size.height, 4 * size.width)
            _verify(memory[-1], number)

        row = {"what": "glReadPixels alone", "format": "rgba", "bytes": memory.size}
        return row | self._measure(size, read)

    def _ring(self, name: str, size: Size, dmabuf: DmaBuf | None = None, **how: Any) -> Row:
        """Times a ring. With a `dmabuf`, each frame is drawn into that and read from it."""

        def collect() -> None:
            context.make_current()
            try:
                for expected, frame in enumerate(ring.collect()):
                    _verify(frame.array[0], expected)
            finally:
                context.release()

        def wait_for_slot() -> None:
            while not ring.wait_for_slot(0.1):
                if collecting.done():
                    collecting.result()

        with (
            Readback(size, **how) as ring,
            closing(shared_context()) as context,
            ThreadPoolExecutor(1) as worker,
        ):
            collecting = worker.submit(collect)
            try:
                trigger = partial(ring.trigger, dmabuf=dmabuf, top_down=False)
                measured = self._measure(size, trigger, wait_for_slot, target=dmabuf)
            finally:
                ring.finish()
            collecting.result()
        if ring.copies:
            name += ", copied"
        elif ring.is_udmabuf:
            name += ", udmabuf"
        return {"what": name, "format": ring.layout.format, "bytes": ring.layout.bytes} | measured

    def _copies(self, size: Size) -> Iterator[Row]:
        """Times the ways to copy a frame out of a mapped PBO."""
        target = np.zeros(4 * size.rect.area, np.uint8)
        with closing(pixel_buffer(target.size, self.driver, self.driver.persistent_mapping)) as pbo:
            mapped = pbo.map()
            for name, copy in (
                (f"native copy ({_native.KERNELS})", lambda _: _native.copy(target, mapped)),
                ("memcpy", lambda _: np.copyto(target, mapped)),
            ):
                row = {"what": name, "format": "rgba", "bytes": target.size}
                yield row | self._measure(size, copy, render=False)

    def _uploads(self, size: Size) -> Iterator[Row]:
        pixels = np.ones(4 * size.rect.area, np.uint8)
        address, pbo = ctypes.c_void_p(pixels.ctypes.data), GL.glGenBuffers(1)

        # It goes into the surface that `_measure` has bound.
        def upload(start: ctypes.c_void_p) -> None:
            glTexSubImage2D(GL.GL_TEXTURE_2D, 0, *size.rect, GL.GL_RGBA, GL.GL_UNSIGNED_BYTE, start)

        def through_pbo(_: int) -> None:
            GL.glBindBuffer(GL.GL_PIXEL_UNPACK_BUFFER, pbo)
            GL.glBufferData(GL.GL_PIXEL_UNPACK_BUFFER, pixels.size, address, GL.GL_STREAM_DRAW)
            upload(ctypes.c_void_p(0))
            GL.glBindBuffer(GL.GL_PIXEL_UNPACK_BUFFER, 0)

        for name, work in (("upload", lambda _: upload(address)), ("upload by PBO", through_pbo)):
            row = {"what": name, "format": "rgba", "bytes": pixels.size}
            yield row | self._measure(size, work, render=False)
        GL.glDeleteBuffers(1, [pbo])

    def _dmabufs(self, size: Size) -> Iterator[Row]:
        """Times a dma-buf as the way in, and as the input of a ring, if this machine has one."""
        try:
            shared = SharedTexture(size, dmabuf=True)
        except CaptureError as error:
            log.warning("there are no rows for dma-bufs at %s: %s", size, error)
            return
        with shared:
            row = {"what": "upload by dma-buf", "format": "rgba", "bytes": shared.array.size}
            yield row | self._measure(size, lambda _: shared.upload(), render=False)
            yield self._ring("pbo, from a dma-buf", size, shared.dmabuf, format="nv12")
