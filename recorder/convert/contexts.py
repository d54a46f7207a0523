"""The two OpenGL contexts of a recording: the render thread's, and the encode thread's.

They are never destroyed. A recording's process ends right after it, and GLFW cannot shut down
once its display is gone.
"""

import ctypes
import logging
import os
from collections.abc import Callable
from functools import partial

from recorder.errors import CaptureError
from recorder.gl.driver import Driver
from recorder.gl.windowing import Context
from recorder.system.logs import Warnings

log = logging.getLogger(__name__)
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
            render = glfw.create_window(1, 1, "recorder", None, None)
            self._worker = glfw.create_window(1, 1, "recorder worker", None, render)
            glfw.make_context_current(render)
        except glfw.GLFWError as error:
            raise CaptureError(f"GLFW has no OpenGL 3.3 on {display}: {error}") from None

    @staticmethod
    def _survive_the_display(display: int) -> None:
        """Xlib exits the process when a driver touches a dead display, with our file still open."""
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


def _open_egl() -> Context:
    from recorder.gl.egl import EglContext

    EglContext.headless().make_current()
    return EglContext.beside_current()


def open_contexts(
    x_display: str | None, try_hardware: bool, allow_software: bool, warnings: Warnings
) -> Context:
    """Makes the render thread's context current, and returns the one for the encode thread."""
    failures: list[str] = []
    context = None
    if try_hardware:
        context = _first_usable(x_display, True, failures, warnings)
    if context is None and allow_software:
        context = _first_usable(x_display, False, failures, warnings)
    if context is None:
        raise CaptureError("; ".join(dict.fromkeys(failures)))
    return context


def _first_usable(
    x_display: str | None, needs_hardware: bool, failures: list[str], warnings: Warnings
) -> Context | None:
    """GLFW on the recorded display comes first. EGL finds a GPU that the display lacks."""
    openers: list[Callable[[], Context]] = [_open_egl]
    if x_display:
        openers.insert(0, partial(_GlfwContexts, x_display))
    for open_them in openers:
        try:
            context = open_them()
            driver = Driver.current()
            if needs_hardware and driver.software:
                context.release()
                raise CaptureError(f"OpenGL runs in software ({driver.renderer})")
        except CaptureError as error:
            log.info("OpenGL: passed over: %s", error)
            failures.append(str(error))
            continue
        log.info("OpenGL: %s, version %d.%d", driver.renderer, *driver.version)
        if x_display and open_them is _open_egl:
            warnings.add("no usable GLX on the display: converting through EGL")
        if driver.software:
            warnings.add(f"OpenGL runs in software ({driver.renderer}): --convert cpu is cheaper")
        return context
    return None
