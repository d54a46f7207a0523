"""What the current context can do."""

import ctypes
from collections.abc import Callable
from typing import Any, NamedTuple, cast

from recorder.errors import CaptureError

try:
    from OpenGL import GL, _configflags
    from OpenGL.platform import PLATFORM
except (ImportError, AttributeError, OSError) as error:
    raise CaptureError(f"OpenGL cannot be loaded (the package libgl1): {error}") from None

# PyOpenGL would turn on debug output in the first context that it sees, which may be the caller's,
# leave it on, and miss every error in later contexts. It reads this flag at its first call.
_configflags.ERROR_DEBUG_OUTPUT = False

__all__ = ["GL", "QUICK", "Driver", "integer", "integers", "is_robust"]

_SOFTWARE = ("llvmpipe", "softpipe", "swiftshader", "software rasterizer", "swrast")
_Four = ctypes.c_int * 4


class _Quick:
    """OpenGL's functions without PyOpenGL's conversions and checks, which take most of a call.

    They take only ints and ctypes arrays, and must not block, since they keep the GIL. An error
    is raised by the next ordinary call.
    """

    def __getattr__(self, name: str) -> Callable[..., int]:
        result = ctypes.c_ubyte if name.startswith("glIs") else None
        function: Any = ctypes.PYFUNCTYPE(result)(PLATFORM.getExtensionProcedure(name.encode()))
        function.argtypes = None
        setattr(self, name, function)
        return cast(Callable[..., int], function)


QUICK = _Quick()


def integers(name: int) -> ctypes.Array[ctypes.c_int]:
    answer = _Four()
    QUICK.glGetIntegerv(name, answer)
    return answer


def integer(name: int) -> int:
    answer = _Four()
    QUICK.glGetIntegerv(name, answer)
    value: int = answer[0]
    return value


def is_robust() -> bool:
    """Returns whether the current context survives a GPU reset. Shared contexts must agree."""
    extensions = Driver.current().extensions
    if not extensions & {"GL_ARB_robustness", "GL_KHR_robustness", "GL_EXT_robustness"}:
        return False
    return bool(integer(GL.GL_RESET_NOTIFICATION_STRATEGY) == GL.GL_LOSE_CONTEXT_ON_RESET)


class Driver(NamedTuple):
    """The renderer, version and extensions of an OpenGL context."""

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
