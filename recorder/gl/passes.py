"""The shader passes that turn a texture into the bytes of a frame."""

from collections.abc import Sequence

from recorder.gl.driver import GL, Driver
from recorder.gl.layout import Layout
from recorder.gl.shaders import Shaders
from recorder.gl.surface import Surface
from recorder.media.frame import Texture
from recorder.media.geometry import Rect, Size


class Passes:
    """Belongs to the context that made it: framebuffers and vertex arrays are not shared."""

    def __init__(self, driver: Driver, layout: Layout) -> None:
        self._shaders = Shaders(driver)
        self._layout = layout
        self._fitted: Surface | None = None
        self._target = Surface(Size(layout.stride // 4, layout.rows))

    def run(self, image: Texture, changed: Sequence[Rect] | None = None) -> list[Rect]:
        """Leave the frame in the read framebuffer, and return the parts that were drawn.

        `changed` says which parts of `image` differ from the last one; None is all of it.
        """
        (width, height), format = self._layout.size, self._layout.format
        if not (0 <= width - image.size.width <= 1 and 0 <= height - image.size.height <= 1):
            image, changed = self._fit(image, changed)
        target, across = self._target, self._target.size.width
        luma, chroma = [Rect(0, 0, across, height)], [Rect(0, height, across, height // 2)]
        if changed is not None and format == "nv12":
            blocks = [rect.scaled(Size(4, 2), Size(1, 1)) for rect in changed]
            luma = [Rect(x, 2 * y, w, 2 * h) for x, y, w, h in blocks]
            chroma = [block.moved(0, height) for block in blocks]
        place = (across, height, 0, 0)
        if format in ("nv12", "i420"):
            chroma_pass = "INTERLEAVED_CHROMA" if format == "nv12" else "PLANAR_CHROMA"
            self._shaders.draw("LUMA", image, target, luma, place)
            self._shaders.draw(chroma_pass, image, target, chroma, place)
        else:
            self._shaders.draw(format.upper(), image, target, luma, place)
            chroma = []
        self.bind_result()
        return luma + chroma

    def bind_result(self) -> None:
        GL.glBindFramebuffer(GL.GL_READ_FRAMEBUFFER, self._target.framebuffer)

    def _fit(
        self, image: Texture, changed: Sequence[Rect] | None
    ) -> tuple[Texture, Sequence[Rect] | None]:
        frame = self._layout.size
        self._fitted = self._fitted or Surface(frame)
        place = image.size.fitted_in(frame)
        if changed is not None:
            changed = [rect.fitted(image.size, frame) for rect in changed]
        self._shaders.draw(
            "FIT", image, self._fitted, [frame.rect] if changed is None else changed, place
        )
        return Texture(self._fitted.texture, frame, top_down=True), changed

    def close(self) -> None:
        self._shaders.close()
        self._target.close()
        if self._fitted:
            self._fitted.close()
