"""EGL contexts that need no window: on a GPU with no display, or beside a context of the caller."""

import ctypes
from contextlib import suppress
from typing import Any, Self

from recorder.errors import CaptureError
from recorder.gl.driver import is_robust
from recorder.media.geometry import Size
from recorder.system.gpus import spared_gpus

try:
    from OpenGL import EGL
    from OpenGL.EGL.EXT.device_base import eglQueryDevicesEXT, eglQueryDeviceStringEXT
    from OpenGL.error import Error as OpenGLError
except (ImportError, AttributeError, OSError) as error:
    raise CaptureError(f"EGL cannot be loaded (the package libegl1): {error}") from None

_PLATFORM_DEVICE, _RENDER_NODE = 0x313F, 0x3377
_RESET_STRATEGY, _LOSE_CONTEXT_ON_RESET = 0x31BD, 0x31BF


def _attributes(es: bool, robust: bool) -> list[int]:
    major, minor = EGL.EGL_CONTEXT_MAJOR_VERSION, EGL.EGL_CONTEXT_MINOR_VERSION
    on_reset = [_RESET_STRATEGY, _LOSE_CONTEXT_ON_RESET] if robust else []
    return [major, 3, minor, 0 if es else 3, *on_reset, EGL.EGL_NONE]


def _is_spared(device: Any) -> bool:
    if b"drm_render_node" not in eglQueryDeviceStringEXT(device, EGL.EGL_EXTENSIONS):
        return False
    node = eglQueryDeviceStringEXT(device, _RENDER_NODE) or b""
    return any(gpu.node == node.decode() for gpu in spared_gpus())


def _devices() -> list[Any]:
    """Returns EGL's devices, with the hardware ones first."""
    devices, count = (EGL.EGLDeviceEXT * 16)(), EGL.EGLint()
    eglQueryDevicesEXT(len(devices), devices, ctypes.byref(count))
    return sorted(
        (device for device in devices[: count.value] if not _is_spared(device)),
        key=lambda device: b"software" in eglQueryDeviceStringEXT(device, EGL.EGL_EXTENSIONS),
    )


class EglContext:
    """An EGL context with no surface."""

    def __init__(
        self, display: Any, share: Any = None, es: bool = False, robust: bool = False
    ) -> None:
        """Makes a context. After a GPU reset a `robust` one gives errors; another may crash."""
        self._display = display
        self._api = EGL.EGL_OPENGL_ES_API if es else EGL.EGL_OPENGL_API
        before = EGL.eglQueryAPI()
        try:
            EGL.eglBindAPI(self._api)
            self.handle = EGL.eglCreateContext(display, None, share, _attributes(es, robust))
        except OpenGLError as error:
            raise CaptureError(f"EGL makes no context here: {error}") from None
        finally:
            EGL.eglBindAPI(before)

    @classmethod
    def headless(cls, es: bool = False, robust: bool = False) -> Self:
        """Makes a context on the first device that works. It is `robust` if the driver allows."""
        failure: object = "it lists no device"
        try:
            for device in _devices():
                try:
                    display = EGL.eglGetPlatformDisplay(_PLATFORM_DEVICE, device, None)
                    EGL.eglInitialize(display, None, None)
                    if robust:
                        with suppress(CaptureError):
                            return cls(display, es=es, robust=True)
                    return cls(display, es=es)
                except (OpenGLError, CaptureError) as error:
                    failure = error
        except OpenGLError as error:
            failure = error
        raise CaptureError(f"EGL has no OpenGL 3.3 here: {' '.join(str(failure).split())}")

    @classmethod
    def beside_current(cls) -> Self:
        display, current = EGL.eglGetCurrentDisplay(), EGL.eglGetCurrentContext()
        api = EGL.EGLint()
        EGL.eglQueryContext(display, current, EGL.EGL_CONTEXT_CLIENT_TYPE, api)
        return cls(display, current, api.value == EGL.EGL_OPENGL_ES_API, is_robust())

    def make_current(self) -> None:
        try:
            EGL.eglBindAPI(self._api)
            EGL.eglMakeCurrent(self._display, None, None, self.handle)
        except OpenGLError as error:
            raise CaptureError(f"EGL cannot use a context with no surface: {error}") from None

    def release(self) -> None:
        EGL.eglMakeCurrent(self._display, None, None, None)

    def close(self) -> None:
        EGL.eglDestroyContext(self._display, self.handle)


def read_surface_size() -> Size | None:
    display, surface = EGL.eglGetCurrentDisplay(), EGL.eglGetCurrentSurface(EGL.EGL_READ)
    if not surface:
        return None
    width, height = EGL.EGLint(), EGL.EGLint()
    EGL.eglQuerySurface(display, surface, EGL.EGL_WIDTH, width)
    EGL.eglQuerySurface(display, surface, EGL.EGL_HEIGHT, height)
    return Size(width.value, height.value)
