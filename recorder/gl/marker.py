"""Tells whether a context is still the one that we knew."""

import ctypes
import secrets

from recorder.gl.driver import GL, QUICK, integer
from recorder.gl.state import forget_errors
from recorder.gl.surface import Surface
from recorder.gl.windowing import current_context
from recorder.media.geometry import Size


class ContextMarker:
    """Recognises a context, though a new one may get a dead one's address and object names.

    A sampler that holds a random number identifies the share group. A framebuffer, which is never
    shared, identifies the context in it. Make the marker under a `StateGuard`.
    """

    def __init__(self) -> None:
        self._address = current_context()
        self._number = float(2000 + secrets.randbits(22))
        self._sampler = int(GL.glGenSamplers(1))
        GL.glSamplerParameterf(self._sampler, GL.GL_TEXTURE_MAX_LOD, self._number)
        self._surface = Surface(Size(1, 1))

    def is_current(self) -> bool:
        if current_context() != self._address:
            return False
        forget_errors()
        if not (GL.glIsSampler(self._sampler) and GL.glIsFramebuffer(self._surface.framebuffer)):
            return False
        number, attached = (ctypes.c_float * 1)(), (ctypes.c_int * 1)()
        GL.glGetSamplerParameterfv(self._sampler, GL.GL_TEXTURE_MAX_LOD, number)
        point = GL.GL_READ_FRAMEBUFFER, GL.GL_COLOR_ATTACHMENT0
        before = integer(GL.GL_READ_FRAMEBUFFER_BINDING)
        GL.glBindFramebuffer(GL.GL_READ_FRAMEBUFFER, self._surface.framebuffer)
        name = GL.GL_FRAMEBUFFER_ATTACHMENT_OBJECT_NAME
        QUICK.glGetFramebufferAttachmentParameteriv(*point, name, attached)
        QUICK.glBindFramebuffer(GL.GL_READ_FRAMEBUFFER, before)
        forget_errors()
        return (number[0], attached[0]) == (self._number, self._surface.texture)

    def close(self) -> None:
        GL.glDeleteSamplers(1, [self._sampler])
        self._surface.close()
