"""`--capture texture`: the server copies into a pixmap, which OpenGL reads as a texture."""

from typing import Any

import numpy as np
import xcffib
from xcffib import xproto

from recorder.errors import CaptureError
from recorder.gl.driver import GL, Driver
from recorder.gl.glx import BoundPixmap
from recorder.gl.overlay import needing_pixels_on_error
from recorder.gl.surface import new_texture
from recorder.media.frame import Texture, channels
from recorder.media.geometry import Rect
from recorder.media.transform import BOTTOM_UP, UPRIGHT
from recorder.sources.canvas import Canvas
from recorder.sources.texture_canvas import TextureCanvas
from recorder.sources.x11.grab import Grabber, MemoryGrabber
from recorder.sources.x11.server import GRAB_SERVER, SYNC, UNGRAB_SERVER, Exchange, Server
from recorder.sources.x11.targets import View

_DEPTH = 24


class PixmapGrabber:
    """Grabs into one pixmap that is laid out as the canvas is. Each grab is that pixmap's id."""

    def __init__(self, server: Server) -> None:
        if server.screen.root_depth != _DEPTH:
            raise CaptureError(f"the display has depth {server.screen.root_depth}, not {_DEPTH}")
        self._server = server
        self._pixmap = 0
        self._area = Rect(0, 0, 0, 0)
        self._gc = server.connection.generate_id()
        settings = xproto.GC.SubwindowMode | xproto.GC.GraphicsExposures
        server.core.CreateGC(
            self._gc, server.root, settings, [xproto.SubwindowMode.IncludeInferiors, False]
        )

    def reserve(self, area: Rect) -> None:
        server, self._area = self._server, area
        if self._pixmap:
            server.core.FreePixmap(self._pixmap)
        self._pixmap = server.connection.generate_id()
        try:
            server.core.CreatePixmapChecked(_DEPTH, self._pixmap, server.root, *area.size).check()
        except xcffib.Error:
            raise CaptureError(f"the display has no room for a pixmap of {area.size}") from None

    def request(self, drawable: int, rects: list[Rect]) -> list[int]:
        with self._server.talking():
            for rect in rects:
                self._server.core.CopyArea(
                    drawable, self._pixmap, self._gc, rect.x, rect.y, *rect.relative_to(self._area)
                )
        return [self._server.wire.send(SYNC) for _ in rects]

    def collect(self, sequences: list[int]) -> Exchange[list[Any] | None]:
        for sequence in sequences:
            yield from self._server.wire.reply(sequence)
        return [self._pixmap] * len(sequences)


class PixmapCanvas(TextureCanvas):
    """A canvas on the GPU whose grabs are pixmaps of its own size."""

    def __init__(self) -> None:
        super().__init__()
        self._texture = new_texture()
        self._pixmap: BoundPixmap | None = None
        self._pixmap_id = 0

    @needing_pixels_on_error()
    def update(self, grab: int, at: Rect, part: Rect | None = None) -> bool:
        if self._pixmap is None or self._pixmap_id != grab:
            if self._pixmap:
                self._pixmap.close()
            self._pixmap, self._pixmap_id = BoundPixmap(grab), grab
        screen = Texture(self._texture, self.size, UPRIGHT if self._pixmap.top_down else BOTTOM_UP)
        GL.glBindTexture(GL.GL_TEXTURE_2D, self._texture)
        with self._pixmap.bound():
            return super().update(screen, self.size.rect, part or at)


def open_texture_backend(
    server: Server, view: View, plain: MemoryGrabber
) -> tuple[Grabber, Canvas]:
    """Opens the backend. Raises CaptureError unless its texture equals a plain grab."""
    if "GL_EXT_x11_sync_object" in Driver.current().extensions:  # NVIDIA's driver has this.
        raise CaptureError("this driver may read a pixmap before X has finished drawing it")
    if view.visible != view.area:
        raise CaptureError("a part of the screen is missing")
    grabber, canvas, wire = PixmapGrabber(server), PixmapCanvas(), server.wire
    grabber.reserve(view.area)
    wire.send(GRAB_SERVER, void=True)
    copy_sequences = grabber.request(view.drawable, [view.area])
    plain_sequences = plain.request(view.drawable, [view.area])
    wire.send(UNGRAB_SERVER, void=True)
    copies = wire.finish(grabber.collect(copy_sequences))
    images = wire.finish(plain.collect(plain_sequences))
    if not (copies and images):
        raise CaptureError("the screen changed its size just then")
    canvas.reset(view.area.size)
    canvas.update(copies[0], canvas.size.rect)
    if not np.array_equal(channels(canvas.pixels())[..., :3], channels(images[0])[..., :3]):
        raise CaptureError("the texture differs from a plain grab")
    return grabber, canvas
