"""Sets the state that our passes rely on, and puts the caller's back."""

import gc
from collections.abc import Callable
from functools import partial
from typing import Any

from OpenGL.raw.GL.VERSION.GL_1_1 import glGetError

from recorder.gl.driver import GL, QUICK, Driver, integer, integers

_MAX_STALE_ERRORS = 8
PACKING = {
    GL.GL_PACK_ALIGNMENT: 1,
    GL.GL_PACK_ROW_LENGTH: 0,
    GL.GL_PACK_SKIP_ROWS: 0,
    GL.GL_PACK_SKIP_PIXELS: 0,
}
UNPACKING = {
    GL.GL_UNPACK_ALIGNMENT: 1,
    GL.GL_UNPACK_ROW_LENGTH: 0,
    GL.GL_UNPACK_SKIP_ROWS: 0,
    GL.GL_UNPACK_SKIP_PIXELS: 0,
}

Setter = Callable[..., object]


def forget_errors() -> None:
    """Clears OpenGL's errors, so that one which the caller left is not raised as ours."""
    for _ in range(_MAX_STALE_ERRORS):
        if not glGetError():
            return


def _switches(driver: Driver) -> list[int]:
    # Our targets have no depth, stencil or samples, so those tests need no turning off.
    names = [GL.GL_CULL_FACE, GL.GL_DITHER, GL.GL_RASTERIZER_DISCARD, GL.GL_SCISSOR_TEST]
    if not driver.es:
        names += [GL.GL_COLOR_LOGIC_OP, GL.GL_FRAMEBUFFER_SRGB]
        names += [GL.GL_CLIP_DISTANCE0 + plane for plane in range(8)]
        if not integer(GL.GL_CONTEXT_PROFILE_MASK) & GL.GL_CONTEXT_CORE_PROFILE_BIT:
            names += [GL.GL_ALPHA_TEST, GL.GL_POLYGON_STIPPLE]
    return names


class StateGuard:
    """Sets our state at each entry and restores the caller's at exit, on the context's thread."""

    def __init__(self, driver: Driver, pixel_store: dict[int, int] = PACKING) -> None:
        self._es = driver.es
        # Only draw buffer 0 is ours. The plain calls would overwrite the others' settings.
        indexed = not driver.es or driver.version >= (3, 2)
        self._color_mask: Setter = partial(GL.glColorMaski, 0) if indexed else GL.glColorMask
        self._switches: list[tuple[int, Setter, Setter, tuple[int, ...]]] = [
            (name, QUICK.glDisable, QUICK.glEnable, (name,)) for name in _switches(driver)
        ]
        if indexed:
            self._switches.append((GL.GL_BLEND, GL.glDisablei, GL.glEnablei, (GL.GL_BLEND, 0)))
        else:
            self._switches.append((GL.GL_BLEND, QUICK.glDisable, QUICK.glEnable, (GL.GL_BLEND,)))
        bind_buffer, bind_framebuffer = QUICK.glBindBuffer, QUICK.glBindFramebuffer
        # These must have a certain value. The texture unit comes first: the sampler depends on it.
        self._required: list[tuple[int, Setter, int]] = [
            (GL.GL_ACTIVE_TEXTURE, GL.glActiveTexture, GL.GL_TEXTURE0),
            (GL.GL_SAMPLER_BINDING, partial(GL.glBindSampler, 0), 0),
            (GL.GL_PIXEL_UNPACK_BUFFER_BINDING, partial(bind_buffer, GL.GL_PIXEL_UNPACK_BUFFER), 0),
        ]
        for name, value in pixel_store.items():
            self._required.append((name, partial(QUICK.glPixelStorei, name), value))
        self._overwritten: list[tuple[int, Setter]] = [
            (GL.GL_READ_FRAMEBUFFER_BINDING, partial(bind_framebuffer, GL.GL_READ_FRAMEBUFFER)),
            (GL.GL_DRAW_FRAMEBUFFER_BINDING, partial(bind_framebuffer, GL.GL_DRAW_FRAMEBUFFER)),
            (GL.GL_PIXEL_PACK_BUFFER_BINDING, partial(bind_buffer, GL.GL_PIXEL_PACK_BUFFER)),
            (GL.GL_TEXTURE_BINDING_2D, partial(QUICK.glBindTexture, GL.GL_TEXTURE_2D)),
            (GL.GL_VERTEX_ARRAY_BINDING, QUICK.glBindVertexArray),
            (GL.GL_CURRENT_PROGRAM, QUICK.glUseProgram),
        ]
        self._undo: list[tuple[Setter, Any]] = []

    def __enter__(self) -> None:
        # A toolkit's finalizer could delete an object that we are about to bind again.
        self._was_collecting = gc.isenabled()
        gc.disable()
        try:
            self._set_our_state()
        except BaseException:
            self.__exit__()
            raise

    def _set_our_state(self) -> None:
        forget_errors()
        self._undo = [
            (QUICK.glViewport, integers(GL.GL_VIEWPORT)),
            (QUICK.glScissor, integers(GL.GL_SCISSOR_BOX)),
        ]
        undo: list[tuple[Setter, Any]] = self._undo
        for name, setter, required in self._required:
            if (value := integer(name)) != required:
                setter(required)
                undo.append((setter, (value,)))
        undo += [(setter, (integer(name),)) for name, setter in self._overwritten]
        for name, disable, enable, arguments in self._switches:
            if QUICK.glIsEnabled(name):
                disable(*arguments)
                undo.append((enable, arguments))
        if not all(mask := integers(GL.GL_COLOR_WRITEMASK)):
            self._color_mask(True, True, True, True)
            undo.append((self._color_mask, mask))
        if not self._es and (mode := integer(GL.GL_POLYGON_MODE)) != GL.GL_FILL:
            GL.glPolygonMode(GL.GL_FRONT_AND_BACK, GL.GL_FILL)
            undo.append((GL.glPolygonMode, (GL.GL_FRONT_AND_BACK, mode)))

    def __exit__(self, *_: object) -> None:
        forget_errors()  # The caller's next call must not be blamed for an error of ours.
        try:
            for setter, arguments in reversed(self._undo):
                setter(*arguments)
            forget_errors()
        finally:
            if self._was_collecting:
                gc.enable()
