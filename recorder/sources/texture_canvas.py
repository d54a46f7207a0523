"""A canvas on the GPU, for every source whose frames are textures.

No pixel passes through our memory. All that comes back is where each tile has changed.
"""

import numpy as np

from recorder.gl.buffers import Buffer
from recorder.gl.dmabuf import temporary, texture_of_dmabuf
from recorder.gl.driver import GL, QUICK, Driver
from recorder.gl.overlay import needing_pixels_on_error
from recorder.gl.passes import Shaders, draw_part, link
from recorder.gl.surface import Surface, blit, read_pixels
from recorder.media.frame import Pixels, PixelsNeeded, Texture
from recorder.media.geometry import Rect, Size, bounds, joined
from recorder.sources.canvas import Canvas
from recorder.sources.pictures import NOT_DRAWN, DmabufPicture

_TILE = 16
_COMPARE = f"""
uniform sampler2D fresh, before;
uniform ivec4 piece;  // its left, top, right and bottom
out vec4 result;      // the same of what differs in one tile, from that tile's corner

void main() {{
    ivec2 corner = piece.xy + {_TILE} * ivec2(gl_FragCoord.xy);
    ivec2 size = min(ivec2({_TILE}), piece.zw - corner), first = ivec2({_TILE}), end = ivec2(0);
    for (int y = 0; y < size.y; y++) {{
        for (int x = 0; x < size.x; x++) {{
            ivec2 at = ivec2(x, y);
            if (texelFetch(fresh, corner + at, 0).rgb != texelFetch(before, corner + at, 0).rgb) {{
                first = min(first, at);
                end = max(end, at + 1);
            }}
        }}
    }}
    result = vec4(first, end) / 255.0;
}}
"""


def _in_tiles(size: Size) -> Size:
    return size.rect.scaled(Size(_TILE, _TILE), Size(1, 1)).size


class TextureCanvas(Canvas):
    """Keeps the picture in a texture. A grab is a texture too, which is turned and scaled to fit.

    It belongs to the context that is current, and raises PixelsNeeded if that fails.
    """

    @needing_pixels_on_error()
    def __init__(self) -> None:
        driver = Driver.current()
        self._shaders = Shaders(driver)
        self._compare = link(driver, _COMPARE)
        GL.glUseProgram(self._compare)
        GL.glUniform1i(GL.glGetUniformLocation(self._compare, "before"), 1)
        self._piece = int(GL.glGetUniformLocation(self._compare, "piece"))
        self._surfaces: list[Surface] = []
        super().__init__()

    @needing_pixels_on_error()
    def _new_image(self, size: Size) -> Texture:
        for surface in self._surfaces:
            surface.close()
        self._surfaces = [Surface(_in_tiles(size)), Surface(size), Surface(size)]
        self._tiles, self._fresh, self._canvas = self._surfaces
        GL.glClear(GL.GL_COLOR_BUFFER_BIT)
        return Texture(self._canvas.texture, size)

    @needing_pixels_on_error()
    def pixels(self) -> Pixels:
        return read_pixels(self._canvas.texture, self.size)

    @needing_pixels_on_error()
    def update_from_dmabuf(self, picture: DmabufPicture, at: Rect, part: Rect) -> bool:
        """Does as `update` does, and returns once the GPU has finished reading the dma-buf."""
        if not picture.wait_until_drawn():
            raise PixelsNeeded(NOT_DRAWN)
        with temporary(texture_of_dmabuf(picture.dmabuf)) as name:
            grab = Texture(name, picture.size, picture.transform, picture.crop[:2])
            return self.update(grab, at, part)

    @needing_pixels_on_error()
    def _copy_changes(self, grab: Texture, at: Rect, piece: Rect) -> list[Rect]:
        self._shaders.draw("FIT", grab, self._fresh, [piece], at)
        if changes := self._differences(piece):
            GL.glBindFramebuffer(GL.GL_READ_FRAMEBUFFER, self._fresh.framebuffer)
            blit(bounds(changes), self._canvas.framebuffer)
        return changes

    def _differences(self, piece: Rect) -> list[Rect]:
        """Returns where the fresh picture differs from the canvas. This waits for the GPU."""
        columns, rows = _in_tiles(piece.size)
        for unit, surface in ((GL.GL_TEXTURE1, self._canvas), (GL.GL_TEXTURE0, self._fresh)):
            QUICK.glActiveTexture(unit)
            QUICK.glBindTexture(GL.GL_TEXTURE_2D, surface.texture)
        QUICK.glBindFramebuffer(GL.GL_FRAMEBUFFER, self._tiles.framebuffer)
        QUICK.glUseProgram(self._compare)
        QUICK.glUniform4i(self._piece, piece.x, piece.y, piece.right, piece.bottom)
        draw_part(Rect(0, 0, columns, rows))
        tiles = np.empty((rows, columns, 4), np.uint8)
        Buffer(tiles).read(0, rows, 4 * columns)

        bands, is_changed = [], tiles[..., 2] > 0
        for row in np.flatnonzero(is_changed.any(axis=1)).tolist():
            first, last = np.flatnonzero(is_changed[row])[[0, -1]].tolist()
            left = first * _TILE + int(tiles[row, first, 0])
            right = last * _TILE + int(tiles[row, last, 2])
            top, bottom = int(tiles[row, :, 1].min()), int(tiles[row, :, 3].max())
            band = Rect(left, row * _TILE + top, right - left, bottom - top)
            bands.append(band.moved(piece.x, piece.y))
        return joined(bands, 1)
