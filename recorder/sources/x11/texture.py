"""`--capture texture`: the server copies into a pixmap, which OpenGL reads as a texture.

No pixel passes through our memory. All that comes back is whether any pixel differed.
"""

from typing import Any

import numpy as np
import xcffib
from xcffib import xproto

from recorder.errors import CaptureError
from recorder.gl.buffers import Buffer
from recorder.gl.driver import GL, Driver
from recorder.gl.glx import BoundPixmap
from recorder.gl.overlay import needing_pixels_on_error
from recorder.gl.passes import draw_part, link
from recorder.gl.surface import Surface, new_texture
from recorder.media.frame import Pixels, Texture, channels
from recorder.media.geometry import Rect, Size
from recorder.sources.canvas import Canvas
from recorder.sources.x11.grab import Grabber, MemoryGrabber
from recorder.sources.x11.server import GRAB_SERVER, SYNC, UNGRAB_SERVER, Exchange, Server
from recorder.sources.x11.targets import View

_DEPTH = 24
_SCREEN_UNIT, _BEFORE_UNIT = 0, 1
_SHADER = """
uniform sampler2D screen, before;
uniform ivec2 rows;    // the screen's row that is on top, and 1 or -1 to go down
uniform bool compare;  // whether to keep only the pixels that differ from before
out vec4 result;

void main() {
    ivec2 at = ivec2(gl_FragCoord.xy);
    vec3 colour = texelFetch(screen, ivec2(at.x, rows.x + rows.y * at.y), 0).rgb;
    vec3 apart = abs(colour - texelFetch(before, at, 0).rgb);
    if (compare && all(lessThan(apart, vec3(0.75 / 255.0)))) discard;
    result = vec4(colour, 1.0);
}
"""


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


class TextureCanvas(Canvas):
    """A canvas in a texture, which the GPU compares with each grab."""

    def __init__(self) -> None:
        self._program = program = link(Driver.current(), _SHADER)
        GL.glUseProgram(program)
        GL.glUniform1i(GL.glGetUniformLocation(program, "screen"), _SCREEN_UNIT)
        GL.glUniform1i(GL.glGetUniformLocation(program, "before"), _BEFORE_UNIT)
        self._rows = GL.glGetUniformLocation(program, "rows")
        self._compare = GL.glGetUniformLocation(program, "compare")
        self._vertex_array = GL.glGenVertexArrays(1)
        self._query = int(np.ravel(GL.glGenQueries(1))[0])
        self._screen = new_texture()
        self._pixmap: BoundPixmap | None = None
        self._pixmap_id = 0
        self._surfaces: list[Surface] = []
        super().__init__()

    @needing_pixels_on_error()
    def _new_image(self, size: Size) -> Texture:
        for surface in self._surfaces:
            surface.close()
        # A comparison needs a scratch surface to draw to, since it reads the canvas.
        self._surfaces = self._scratch, self._canvas = [Surface(size), Surface(size)]
        GL.glClear(GL.GL_COLOR_BUFFER_BIT)
        return Texture(self._canvas.texture, size, top_down=True)

    @needing_pixels_on_error()
    def _copy_changes(self, grab: int, at: Rect, piece: Rect) -> list[Rect]:
        if self._pixmap is None or self._pixmap_id != grab:
            if self._pixmap:
                self._pixmap.close()
            self._pixmap, self._pixmap_id = BoundPixmap(grab), grab
        top_row, step_down = (0, 1) if self._pixmap.top_down else (self.size.height - 1, -1)
        GL.glUseProgram(self._program)
        GL.glBindVertexArray(self._vertex_array)
        GL.glUniform2i(self._rows, top_row, step_down)
        GL.glBindTexture(GL.GL_TEXTURE_2D, self._screen)
        with self._pixmap.bound():
            GL.glBeginQuery(GL.GL_ANY_SAMPLES_PASSED, self._query)
            self._draw(piece, self._scratch, self._canvas, compare=True)
            GL.glEndQuery(GL.GL_ANY_SAMPLES_PASSED)
            if not GL.glGetQueryObjectuiv(self._query, GL.GL_QUERY_RESULT):
                return []
            self._draw(piece, self._canvas, self._scratch, compare=False)
        return [piece]

    def _draw(self, rect: Rect, target: Surface, before: Surface, compare: bool) -> None:
        GL.glActiveTexture(GL.GL_TEXTURE0 + _BEFORE_UNIT)
        GL.glBindTexture(GL.GL_TEXTURE_2D, before.texture)
        GL.glActiveTexture(GL.GL_TEXTURE0 + _SCREEN_UNIT)
        GL.glBindFramebuffer(GL.GL_FRAMEBUFFER, target.framebuffer)
        GL.glUniform1i(self._compare, compare)
        draw_part(rect)

    def shows(self, pixels: Pixels) -> bool:
        width, height = self.size
        rgba = np.zeros((height, width, 4), np.uint8)
        GL.glBindFramebuffer(GL.GL_READ_FRAMEBUFFER, self._canvas.framebuffer)
        Buffer(rgba).read(0, height, 4 * width)
        return np.array_equal(rgba[..., :3], channels(pixels)[..., 2::-1])


def open_texture_backend(
    server: Server, view: View, plain: MemoryGrabber
) -> tuple[Grabber, Canvas]:
    """Opens the backend. Raises CaptureError unless its texture equals a plain grab."""
    if "GL_EXT_x11_sync_object" in Driver.current().extensions:  # NVIDIA's driver has this.
        raise CaptureError("this driver may read a pixmap before X has finished drawing it")
    if view.visible != view.area:
        raise CaptureError("a part of the screen is missing")
    grabber, canvas, wire = PixmapGrabber(server), TextureCanvas(), server.wire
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
    if not canvas.shows(images[0]):
        raise CaptureError("the texture differs from a plain grab")
    return grabber, canvas
