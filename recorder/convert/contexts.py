"""The two OpenGL contexts of a recording: the render thread's, and the encode thread's.

They are never destroyed. A recording's process ends right after it, and GLFW cannot shut down
once its display is gone.
"""

import ctypes
import os
from typing import TYPE_CHECKING

from recorder.errors import CaptureError
from recorder.system.gpus import prepare_drivers

if TYPE_CHECKING:
    from recorder.gl.windowing import Context

GLX, EGL = "glx", "egl"
_ignore_io_error = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)(lambda display: 0)


class _GlfwContexts:
    """Two hidden windows, which GLFW allows only on the main thread.

    The first one's context is made current. This object stands for the second one's.
    """

    def __init__(self, display: str) -> None:
        os.environ.update(DISPLAY=display, PYGLFW_LIBRARY_VARIANT="x11")  # Its import reads this.
        try:
            import glfw
        except ImportError as error:
            raise CaptureError(f"GLFW cannot be loaded: {error}") from None
        self._glfw = glfw
        glfw.ERROR_REPORTING = "raise"
        try:
            glfw.init_hint(glfw.PLATFORM, glfw.PLATFORM_X11)
            glfw.init()
            self._survive_the_display(glfw.get_x11_display())
            glfw.window_hint(glfw.VISIBLE, False)
            glfw.window_hint(glfw.CONTEXT_VERSION_MAJOR, 3)
            glfw.window_hint(glfw.CONTEXT_VERSION_MINOR, 3)
            glfw.window_hint(glfw.OPENGL_PROFILE, glfw.OPENGL_CORE_PROFILE)
            glfw.window_hint(glfw.CONTEXT_ROBUSTNESS, glfw.LOSE_CONTEXT_ON_RESET)
            render = glfw.create_window(1, 1, "recorder", None, None)
            self._worker = glfw.create_window(1, 1, "recorder worker", None, render)
            glfw.make_context_current(render)
        except glfw.GLFWError as error:
            raise CaptureError(f"GLFW has no OpenGL 3.3 on {display}: {error}") from None

    @staticmethod
    def _survive_the_display(display: int) -> None:
        """Stops Xlib from exiting, with our file open, when a driver touches a dead display."""
        xlib = ctypes.CDLL("libX11.so.6")
        xlib.XSetIOErrorHandler(_ignore_io_error)
        if hasattr(xlib, "XSetIOErrorExitHandler"):  # libX11 has this from version 1.7.
            xlib.XSetIOErrorExitHandler(ctypes.c_void_p(display), _ignore_io_error, None)

    def make_current(self) -> None:
        self._glfw.make_context_current(self._worker)

    def release(self) -> None:
        self._glfw.make_context_current(None)

    def close(self) -> None:
        pass


def routes(x_display: str | None) -> list[str]:
    """Returns the ways to OpenGL, best first. EGL may find a GPU that the display lacks."""
    return [GLX, EGL] if x_display else [EGL]


def open_contexts(route: str, x_display: str | None) -> "Context":
    """Makes the render thread's context current, and returns the one for the encode thread."""
    prepare_drivers()
    if route == GLX:
        assert x_display
        return _GlfwContexts(x_display)
    from recorder.gl.egl import EglContext

    EglContext.headless(robust=True).make_current()
    return EglContext.beside_current()
