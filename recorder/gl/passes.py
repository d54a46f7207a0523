"""The shader passes that turn a texture into the bytes of a frame."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from recorder.errors import CaptureError
from recorder.gl.driver import GL, QUICK, Driver
from recorder.gl.frame import Layout
from recorder.gl.surface import Surface
from recorder.media.frame import Texture
from recorder.media.geometry import Rect, Size
from recorder.media.transform import Transform

_FRAGMENT = (Path(__file__).parent / "passes.glsl").read_text()
# One triangle that covers the target.
_VERTEX = (
    "void main() { gl_Position = vec4(gl_VertexID / 2 * 4 - 1, gl_VertexID % 2 * 4 - 1, 0, 1); }"
)
_steps = cache(Transform.steps)


class _Program(NamedTuple):
    name: int
    # The locations of its uniforms.
    picture: int
    steps: int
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


def draw_part(part: Rect) -> None:
    """Runs the current program on that part of the draw framebuffer."""
    QUICK.glViewport(*part)
    # A viewport does not clip: some drivers draw the whole of a triangle that reaches past it.
    QUICK.glScissor(*part)
    QUICK.glEnable(GL.GL_SCISSOR_TEST)
    GL.glDrawArrays(GL.GL_TRIANGLES, 0, 3)
    QUICK.glDisable(GL.GL_SCISSOR_TEST)


class Shaders:
    """Builds and runs the programs of passes.glsl, in the context that made it."""

    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._programs: dict[str, _Program] = {}
        self._vertex_array = int(GL.glGenVertexArrays(1))

    def draw(
        self,
        name: str,
        image: Texture,
        target: Surface,
        parts: Sequence[Rect],
        place: tuple[int, int, int, int] = (0, 0, 0, 0),
    ) -> None:
        program = self._programs.get(name) or self._build(name)
        right, bottom = image.size.width - 1, image.size.height - 1
        (left, top), steps = image.corner, _steps(image.transform)
        # Where a step leads backward in the texture, the picture begins at the far side.
        left -= min(0, steps[0] * right + steps[2] * bottom)
        top -= min(0, steps[1] * right + steps[3] * bottom)
        QUICK.glBindFramebuffer(GL.GL_DRAW_FRAMEBUFFER, target.framebuffer)
        QUICK.glBindVertexArray(self._vertex_array)
        QUICK.glBindTexture(GL.GL_TEXTURE_2D, image.name)
        QUICK.glUseProgram(program.name)
        QUICK.glUniform4i(program.picture, right, bottom, left, top)
        QUICK.glUniform4i(program.steps, *steps)
        QUICK.glUniform4i(program.place, *place)
        for part in parts:
            draw_part(part)

    def _build(self, name: str) -> _Program:
        program = link(self._driver, f"#define {name}\n{_FRAGMENT}")
        places = (int(GL.glGetUniformLocation(program, name)) for name in _Program._fields[1:])
        self._programs[name] = _Program(program, *places)
        return self._programs[name]

    def close(self) -> None:
        for program in self._programs.values():
            GL.glDeleteProgram(program.name)
        GL.glDeleteVertexArrays(1, [self._vertex_array])


class Passes:
    """Converts textures to a layout. Its framebuffers and vertex array tie it to one context."""

    def __init__(self, driver: Driver, layout: Layout) -> None:
        self._shaders = Shaders(driver)
        self._layout = layout
        self._fitted: Surface | None = None
        self._target = Surface(Size(layout.stride // 4, layout.rows))

    def run(self, image: Texture, changed: Sequence[Rect] | None = None) -> list[Rect]:
        """Converts `image` into the read framebuffer, and returns the parts that were drawn.

        `changed` says which parts of `image` differ from the last one; None is all of it.
        """
        if changed is not None and not changed:  # For a repeat, `image` need not exist any more.
            self.bind_result()
            return []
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
        QUICK.glBindFramebuffer(GL.GL_READ_FRAMEBUFFER, self._target.framebuffer)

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
        return Texture(self._fitted.texture, frame), changed

    def close(self) -> None:
        self._shaders.close()
        self._target.close()
        if self._fitted:
            self._fitted.close()
