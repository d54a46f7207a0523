"""The shader passes that turn a texture into the bytes of a frame."""

from pathlib import Path
from typing import NamedTuple

from recorder.errors import CaptureError
from recorder.gl.driver import GL, Driver
from recorder.gl.layout import Layout
from recorder.gl.surface import Image, Surface
from recorder.media.geometry import Rect, Size

_FRAGMENT = (Path(__file__).parent / "passes.glsl").read_text()
# One triangle that covers the target.
_VERTEX = (
    "void main() { gl_Position = vec4(gl_VertexID / 2 * 4 - 1, gl_VertexID % 2 * 4 - 1, 0, 1); }"
)


class Program(NamedTuple):
    name: int
    picture: int  # the places of the uniforms
    place: int


def link(driver: Driver, fragment: str) -> int:
    version = "#version 300 es\n" if driver.es else "#version 330 core\n"
    program = int(GL.glCreateProgram())
    log = b""
    for kind, source in ((GL.GL_VERTEX_SHADER, _VERTEX), (GL.GL_FRAGMENT_SHADER, fragment)):
        shader = GL.glCreateShader(kind)
        GL.glShaderSource(shader, version + source)
        GL.glCompileShader(shader)
        log += GL.glGetShaderInfoLog(shader) or b""
        GL.glAttachShader(program, shader)
        GL.glDeleteShader(shader)
    GL.glLinkProgram(program)
    if not GL.glGetProgramiv(program, GL.GL_LINK_STATUS):
        log += GL.glGetProgramInfoLog(program) or b""
        raise CaptureError(f"{driver.renderer} refuses the shader: {log.decode(errors='replace')}")
    return program


class Passes:
    """Belongs to the context that made it: framebuffers and vertex arrays are not shared."""

    def __init__(self, driver: Driver, layout: Layout) -> None:
        self._driver = driver
        self._layout = layout
        self._programs: dict[str, Program] = {}
        self._vertex_array = int(GL.glGenVertexArrays(1))
        self._fitted: Surface | None = None
        self._target = Surface(Size(layout.stride // 4, layout.rows))

    def run(self, image: Image, changed: list[Rect] | None = None) -> list[Rect]:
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
            self.draw("LUMA", image, target, luma, place)
            self.draw(chroma_pass, image, target, chroma, place)
        else:
            self.draw(format.upper(), image, target, luma, place)
            chroma = []
        self.bind_result()
        return luma + chroma

    def bind_result(self) -> None:
        GL.glBindFramebuffer(GL.GL_READ_FRAMEBUFFER, self._target.framebuffer)

    def _fit(self, image: Image, changed: list[Rect] | None) -> tuple[Image, list[Rect] | None]:
        frame = self._layout.size
        self._fitted = self._fitted or Surface(frame)
        place = image.size.fitted_in(frame)
        if changed is not None:
            changed = [r.scaled(image.size, place.size).moved(place.x, place.y) for r in changed]
        self.draw("FIT", image, self._fitted, [frame.rect] if changed is None else changed, place)
        return Image(self._fitted.texture, frame, top_down=True), changed

    def draw(
        self,
        name: str,
        image: Image,
        target: Surface,
        parts: list[Rect],
        place: tuple[int, int, int, int] = (0, 0, 0, 0),
    ) -> None:
        program = self._programs.get(name) or self._build(name)
        right, bottom = image.size.width - 1, image.size.height - 1
        GL.glBindFramebuffer(GL.GL_DRAW_FRAMEBUFFER, target.framebuffer)
        GL.glBindVertexArray(self._vertex_array)
        GL.glBindTexture(GL.GL_TEXTURE_2D, image.texture)
        GL.glUseProgram(program.name)
        GL.glUniform4i(
            program.picture, right, bottom, *((0, 1) if image.top_down else (bottom, -1))
        )
        GL.glUniform4i(program.place, *place)
        for part in parts:
            # The triangle is clipped to the viewport, and fragments know where they are.
            GL.glViewport(*part)
            GL.glDrawArrays(GL.GL_TRIANGLES, 0, 3)

    def _build(self, name: str) -> Program:
        program = link(self._driver, f"#define {name}\n{_FRAGMENT}")
        places = (int(GL.glGetUniformLocation(program, name)) for name in ("picture", "place"))
        self._programs[name] = Program(program, *places)
        return self._programs[name]

    def close(self) -> None:
        for program in self._programs.values():
            GL.glDeleteProgram(program.name)
        GL.glDeleteVertexArrays(1, [self._vertex_array])
        self._target.close()
        if self._fitted:
            self._fitted.close()
