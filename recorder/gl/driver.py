"""What the current context can do."""

import ctypes
from typing import NamedTuple

from recorder.errors import CaptureError

try:
    from OpenGL import GL
    from OpenGL.raw.GL.VERSION.GL_1_1 import glGetIntegerv
except (ImportError, AttributeError, OSError) as error:
    raise CaptureError(f"OpenGL cannot be loaded (the package libgl1): {error}") from None

__all__ = ["GL", "Driver", "integer", "integers"]

_SOFTWARE = ("llvmpipe", "softpipe", "swiftshader", "software rasterizer", "swrast")
_Four = ctypes.c_int * 4


def integers(name: int) -> ctypes.Array[ctypes.c_int]:
    # PyOpenGL's wrapper takes six times as long, and a trigger asks for twenty values.
    answer = _Four()
    glGetIntegerv(name, answer)
    return answer


def integer(name: int) -> int:
    value: int = integers(name)[0]
    return value


class Driver(NamedTuple):
    renderer: str
    version: tuple[int, int]
    es: bool
    extensions: frozenset[str]

    @classmethod
    def current(cls) -> "Driver":
        described = GL.glGetString(GL.GL_VERSION)
        if not described:
            raise CaptureError("no OpenGL context is current on this thread")
        es = described.startswith(b"OpenGL ES")
        major, minor = described.removeprefix(b"OpenGL ES ").split()[0].split(b".")[:2]
        version = int(major), int(minor)
        if version < ((3, 0) if es else (3, 3)):
            raise CaptureError(f"OpenGL 3.3 or OpenGL ES 3.0 is needed, not {described.decode()}")
        extensions = frozenset(
            GL.glGetStringi(GL.GL_EXTENSIONS, index).decode()
            for index in range(integer(GL.GL_NUM_EXTENSIONS))
        )
        return cls(GL.glGetString(GL.GL_RENDERER).decode(), version, es, extensions)

    @property
    def software(self) -> bool:
        return any(name in self.renderer.lower() for name in _SOFTWARE)

    @property
    def persistent_mapping(self) -> bool:
        return ("GL_EXT_buffer_storage" if self.es else "GL_ARB_buffer_storage") in self.extensions

    @property
    def pinned_memory(self) -> bool:
        return "GL_AMD_pinned_memory" in self.extensions
