"""Compiles the fragment shaders, and draws rectangles with them."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from recorder.errors import CaptureError
from recorder.gl.driver import GL, Driver
from recorder.gl.surface import Surface
from recorder.media.frame import Texture
from recorder.media.geometry import Rect

_FRAGMENT = (Path(__file__).parent / "passes.glsl").read_text()
# One triangle that covers the target.
_VERTEX = (
    "void main() { gl_Position = vec4(gl_VertexID / 2 * 4 - 1, gl_VertexID % 2 * 4 - 1, 0, 1); }"
)


class Program(NamedTuple):
    name: int
    # The locations of its two uniforms.
    picture: int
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
    GL.glViewport(*part)
    GL.glDrawArrays(GL.GL_TRIANGLES, 0, 3)


class Shaders:
    """The programs of passes.glsl. It belongs to the context that made it."""

    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._programs: dict[str, Program] = {}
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
        top_row, step_down = (0, 1) if image.top_down else (bottom, -1)
        GL.glBindFramebuffer(GL.GL_DRAW_FRAMEBUFFER, target.framebuffer)
        GL.glBindVertexArray(self._vertex_array)
        GL.glBindTexture(GL.GL_TEXTURE_2D, image.name)
        GL.glUseProgram(program.name)
        GL.glUniform4i(program.picture, right, bottom, top_row, step_down)
        GL.glUniform4i(program.place, *place)
        for part in parts:
            draw_part(part)

    def _build(self, name: str) -> Program:
        program = link(self._driver, f"#define {name}\n{_FRAGMENT}")
        places = (int(GL.glGetUniformLocation(program, name)) for name in ("picture", "place"))
        self._programs[name] = Program(program, *places)
        return self._programs[name]

    def close(self) -> None:
        for program in self._programs.values():
            GL.glDeleteProgram(program.name)
        GL.glDeleteVertexArrays(1, [self._vertex_array])
