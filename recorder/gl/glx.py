"""The little of GLX that we need, on whichever display the current context has."""

import contextlib
import ctypes
from collections.abc import Iterator
from ctypes import c_int, c_ulong, c_void_p
from functools import cache
from typing import Any

from OpenGL.platform import PLATFORM

from recorder.errors import CaptureError
from recorder.gl.driver import is_robust
from recorder.media.geometry import Size

_SCREEN, _FBCONFIG_ID, _WIDTH, _HEIGHT = 0x800C, 0x8013, 0x801D, 0x801E
_MAJOR_VERSION, _MINOR_VERSION, _PROFILE_MASK, _CORE, _ES = 0x2091, 0x2092, 0x9126, 1, 4
_RESET_STRATEGY, _LOSE_CONTEXT_ON_RESET = 0x8256, 0x8252
_DRAWABLE_TYPE, _PIXMAP_BIT, _DOUBLEBUFFER, _RED_SIZE = 0x8010, 2, 5, 8
_BIND_TO_TEXTURE_RGB, _Y_INVERTED, _FRONT_LEFT = 0x20D0, 0x20D4, 0x20DE
_TEXTURE_FORMAT, _TEXTURE_TARGET, _FORMAT_RGB, _TEXTURE_2D = 0x20D5, 0x20D6, 0x20D9, 0x20DC

_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "GetCurrentContext": (c_void_p,),
    "GetCurrentDisplay": (c_void_p,),
    "GetCurrentReadDrawable": (c_ulong,),
    "QueryDrawable": (None, c_void_p, c_ulong, c_int, c_void_p),
    "QueryContext": (c_int, c_void_p, c_void_p, c_int, c_void_p),
    "QueryExtensionsString": (ctypes.c_char_p, c_void_p, c_int),
    "ChooseFBConfig": (ctypes.POINTER(c_void_p), c_void_p, c_int, c_void_p, c_void_p),
    "GetFBConfigAttrib": (c_int, c_void_p, c_void_p, c_int, c_void_p),
    "CreateContextAttribsARB": (c_void_p, c_void_p, c_void_p, c_void_p, c_int, c_void_p),
    "MakeContextCurrent": (c_int, c_void_p, c_ulong, c_ulong, c_void_p),
    "DestroyContext": (None, c_void_p, c_void_p),
    "CreatePixmap": (c_ulong, c_void_p, c_void_p, c_ulong, c_void_p),
    "DestroyPixmap": (None, c_void_p, c_ulong),
    "BindTexImageEXT": (None, c_void_p, c_ulong, c_int, c_void_p),
    "ReleaseTexImageEXT": (None, c_void_p, c_ulong, c_int),
}
_ignore_error = ctypes.CFUNCTYPE(c_int, c_void_p, c_void_p)(lambda display, error: 0)


@cache
def _glx(name: str) -> Any:
    address = PLATFORM.glXGetProcAddressARB(f"glX{name}".encode())
    return ctypes.CFUNCTYPE(*_SIGNATURES[name])(address)


@cache
def _xlib() -> ctypes.CDLL:
    xlib = ctypes.CDLL("libX11.so.6")
    xlib.XSetErrorHandler.restype = c_void_p
    return xlib


def _attributes(*values: int) -> ctypes.Array[c_int]:
    return (c_int * (len(values) + 1))(*values)


def _ask(function: str, *arguments: object) -> int:
    answer = c_int()
    _glx(function)(*arguments, ctypes.byref(answer))
    return answer.value


@contextlib.contextmanager
def _surviving_errors(display: int) -> Iterator[None]:
    """Ignores X errors for a while, since Xlib's own handler would end the process."""
    before = _xlib().XSetErrorHandler(_ignore_error)
    try:
        yield
    finally:
        _xlib().XSync(c_void_p(display), False)
        _xlib().XSetErrorHandler(c_void_p(before))


def _current_config(*attributes: int, red_bits: int | None = None) -> int | None:
    """Returns the best configuration with those attributes on the current context's screen."""
    display, count = _glx("GetCurrentDisplay")(), c_int()
    screen = _ask("QueryContext", display, current(), _SCREEN)
    found = _glx("ChooseFBConfig")(display, screen, _attributes(*attributes), ctypes.byref(count))
    configs = found[: count.value] if found else []
    # As an attribute, the red size is only a minimum, and the deepest colour comes first.
    if red_bits:
        configs = [
            c for c in configs if _ask("GetFBConfigAttrib", display, c, _RED_SIZE) == red_bits
        ]
    _xlib().XFree(found)
    return configs[0] if configs else None


def current() -> int | None:
    return _glx("GetCurrentContext")() if PLATFORM.GLX else None


def read_surface_size() -> Size | None:
    display, drawable = _glx("GetCurrentDisplay")(), _glx("GetCurrentReadDrawable")()
    if not drawable:
        return None
    return Size(*(_ask("QueryDrawable", display, drawable, side) for side in (_WIDTH, _HEIGHT)))


class GlxContext:
    """A GLX context that shares with the current one, and needs no window."""

    def __init__(self, es: bool) -> None:
        self._display = display = _glx("GetCurrentDisplay")()
        minor, profile = (0, _ES) if es else (3, _CORE)
        on_reset = (_RESET_STRATEGY, _LOSE_CONTEXT_ON_RESET) if is_robust() else ()
        version = _attributes(
            _MAJOR_VERSION, 3, _MINOR_VERSION, minor, _PROFILE_MASK, profile, *on_reset
        )
        with _surviving_errors(display):
            same = _ask("QueryContext", display, current(), _FBCONFIG_ID)
            config = _current_config(_FBCONFIG_ID, same) or _current_config()
            create = _glx("CreateContextAttribsARB")
            self._handle = config and create(display, config, current(), True, version)
        if not self._handle:
            raise CaptureError("GLX makes no context that shares with this one")

    def make_current(self) -> None:
        with _surviving_errors(self._display):
            made = _glx("MakeContextCurrent")(self._display, 0, 0, self._handle)
        if not made:
            raise CaptureError("GLX cannot use a context with no window")

    def release(self) -> None:
        _glx("MakeContextCurrent")(self._display, 0, 0, None)

    def close(self) -> None:
        _glx("DestroyContext")(self._display, self._handle)


class BoundPixmap:
    """An X pixmap of depth 24 that can stand in for a texture's pixels."""

    def __init__(self, pixmap: int) -> None:
        config = None
        if current():
            self._display = display = _glx("GetCurrentDisplay")()
            screen = _ask("QueryContext", display, current(), _SCREEN)
            if b"GLX_EXT_texture_from_pixmap" in _glx("QueryExtensionsString")(display, screen):
                wanted = _BIND_TO_TEXTURE_RGB, 1, _DRAWABLE_TYPE, _PIXMAP_BIT, _DOUBLEBUFFER, 0
                config = _current_config(*wanted, red_bits=8)
        if not config:
            raise CaptureError("the display has no GLX_EXT_texture_from_pixmap")
        self.top_down = bool(_ask("GetFBConfigAttrib", display, config, _Y_INVERTED))
        kind = _attributes(_TEXTURE_TARGET, _TEXTURE_2D, _TEXTURE_FORMAT, _FORMAT_RGB)
        # Errors stay ignored. The caller's check of the picture catches what they break.
        _xlib().XSetErrorHandler(_ignore_error)
        self._pixmap = _glx("CreatePixmap")(display, config, pixmap, kind)

    @contextlib.contextmanager
    def bound(self) -> Iterator[None]:
        """Binds the pixmap to the bound texture. What X draws shows only after a new binding."""
        _glx("BindTexImageEXT")(self._display, self._pixmap, _FRONT_LEFT, None)
        try:
            yield
        finally:
            _glx("ReleaseTexImageEXT")(self._display, self._pixmap, _FRONT_LEFT)

    def close(self) -> None:
        _glx("DestroyPixmap")(self._display, self._pixmap)
