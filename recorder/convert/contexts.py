"""The two OpenGL contexts of a recording: the render thread's, and the worker's that shares it.

They are never destroyed. A recording's process ends right after it, and GLFW cannot shut down
once its display is gone.
"""

import ctypes
import os
from collections.abc import Callable
from functools import partial
from typing import Protocol

from recorder.errors import CaptureError
from recorder.gl.driver import Driver

_carry_on = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)(lambda display: 0)


class Contexts(Protocol):
    """The render context is current on the thread that made them."""

    def enter_worker(self) -> None: ...

    def release(self) -> None: ...


class GlfwContexts:
    """Two hidden windows. GLFW allows this only on the main thread."""

    def __init__(self, display: str) -> None:
        os.environ.update(DISPLAY=display, PYGLFW_LIBRARY_VARIANT="x11")  # read at import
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
        xlib.XSetIOErrorHandler(_carry_on)
        if hasattr(xlib, "XSetIOErrorExitHandler"):  # libX11 1.7
            xlib.XSetIOErrorExitHandler(ctypes.c_void_p(display), _carry_on, None)

    def enter_worker(self) -> None:
        self._glfw.make_context_current(self._worker)

    def release(self) -> None:
        self._glfw.make_context_current(None)


class EglContexts:
    def __init__(self) -> None:
        from recorder.gl.egl import EglContext

        render = EglContext.headless()
        render.make_current()
        self.enter_worker = EglContext.beside_current().make_current
        self.release = render.release


def open_contexts(
    x_display: str | None, try_hardware: bool, allow_software: bool, notes: list[str]
) -> Contexts:
    """GLFW on the recorded display comes first. EGL finds a GPU that the display lacks."""
    kinds: list[Callable[[], Contexts]] = [partial(GlfwContexts, x_display)] if x_display else []
    failures: dict[str, None] = {}
    for need_hardware in [True] * try_hardware + [False] * allow_software:
        for kind in [*kinds, EglContexts]:
            try:
                contexts = kind()
                driver = Driver.current()
            except CaptureError as error:
                failures[str(error)] = None
                continue
            if need_hardware and driver.software:
                failures[f"OpenGL runs in software ({driver.renderer})"] = None
                contexts.release()
                continue
            if x_display and kind is EglContexts:
                notes.append("no usable GLX on the display: converting through EGL")
            if driver.software:
                notes.append(
                    f"OpenGL runs in software ({driver.renderer}): --convert cpu is cheaper"
                )
            return contexts
    raise CaptureError("; ".join(failures))
