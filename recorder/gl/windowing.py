"""Asks GLX or EGL, whichever made the current context."""

import ctypes
from typing import Protocol

from OpenGL.platform import PLATFORM

from recorder.gl import glx
from recorder.gl.driver import Driver
from recorder.media.geometry import Size


class Context(Protocol):
    """An OpenGL context of GLX or EGL."""

    def make_current(self) -> None:
        """Makes it current on the calling thread."""

    def release(self) -> None:
        """Makes it no longer current. Call this on the thread where it is."""

    def close(self) -> None: ...


def current_context() -> int | None:
    """Returns a number that identifies the current context, or None if there is none."""
    handle = PLATFORM.GetCurrentContext()
    return ctypes.cast(handle, ctypes.c_void_p).value if handle else None


def shared_context() -> Context:
    """Makes a context for another thread. It shares with the current one, and needs no window."""
    es = Driver.current().es
    if glx.current():
        return glx.GlxContext(es)
    from recorder.gl.egl import EglContext

    return EglContext.beside_current()


def window_size() -> Size | None:
    """Returns the size of the default framebuffer, which OpenGL itself cannot tell."""
    if glx.current():
        return glx.read_surface_size()
    from recorder.gl import egl

    return egl.read_surface_size()
