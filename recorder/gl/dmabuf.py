"""Opens dma-bufs and EGLImages as textures, in the current context."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import POINTER, byref, c_int, c_uint, c_uint64, c_void_p
from functools import cache
from typing import Any

from OpenGL.error import GLError

from recorder.errors import CaptureError
from recorder.gl.driver import GL, QUICK
from recorder.gl.surface import new_texture
from recorder.media.dmabuf import IMPLICIT, DmaBuf, ImportFailed, fourcc
from recorder.system.loading import declare

_EXTENSIONS, _NONE, _LINUX_DMA_BUF = 0x3055, 0x3038, 0x3270
_WIDTH, _HEIGHT, _FOURCC = 0x3057, 0x3056, 0x3271
# For each plane, the first of the keys fd, offset and pitch, and the first of its modifier's two.
_PLANE_KEYS = (0x3272, 0x3443), (0x3275, 0x3445), (0x3278, 0x3447), (0x3440, 0x3449)
_MOST_MODIFIERS = 256
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "GetCurrentDisplay": (c_void_p,),
    "GetError": (c_int,),
    "GetProcAddress": (c_void_p, ctypes.c_char_p),
    "QueryString": (ctypes.c_char_p, c_void_p, c_int),
    "CreateImage": (c_void_p, c_void_p, c_void_p, c_uint, c_void_p, POINTER(ctypes.c_ssize_t)),
    "DestroyImage": (c_uint, c_void_p, c_void_p),
}
_QueryModifiers = ctypes.CFUNCTYPE(c_uint, c_void_p, c_int, c_int, *[c_void_p] * 3)


@cache
def _libegl() -> Any:
    try:
        library = ctypes.CDLL("libEGL.so.1")
    except OSError:
        raise CaptureError("a dma-buf needs EGL (the package libegl1)") from None
    declare(library, "egl", _SIGNATURES)
    return library


def importable_modifiers(format: str) -> list[int]:
    """Returns the modifiers with which the driver can sample that DRM format."""
    egl = _libegl()
    display = egl.GetCurrentDisplay()
    extensions = (display and egl.QueryString(display, _EXTENSIONS)) or b""
    if b"EGL_EXT_image_dma_buf_import" not in extensions:
        return []
    modifiers, external = (c_uint64 * _MOST_MODIFIERS)(), (c_uint * _MOST_MODIFIERS)()
    count = c_int()
    if b"EGL_EXT_image_dma_buf_import_modifiers" in extensions:
        query = _QueryModifiers(egl.GetProcAddress(b"eglQueryDmaBufModifiersEXT"))
        if not query(display, fourcc(format), _MOST_MODIFIERS, modifiers, external, byref(count)):
            return []
    # An external texture cannot be read texel by texel.
    return [modifiers[n] for n in range(count.value) if not external[n]] + [IMPLICIT]


def _attributes(dmabuf: DmaBuf) -> list[int]:
    width, height = dmabuf.size
    values = [_WIDTH, width, _HEIGHT, height, _FOURCC, fourcc(dmabuf.format)]
    high, low = divmod(dmabuf.modifier, 1 << 32)
    for (fd, stride, offset), (key, modifier_key) in zip(dmabuf.planes, _PLANE_KEYS, strict=False):
        values += [key, fd, key + 1, offset, key + 2, stride]
        if dmabuf.modifier != IMPLICIT:
            values += [modifier_key, low, modifier_key + 1, high]
    return [*values, _NONE]


def texture_of_image(image: Any) -> int:
    """Returns a new texture whose pixels are those of an EGLImage, and leaves it bound."""
    texture = new_texture()
    QUICK.glEGLImageTargetTexture2DOES(GL.GL_TEXTURE_2D, ctypes.cast(image, c_void_p))
    try:
        GL.glBindTexture(GL.GL_TEXTURE_2D, texture)  # This raises any error of the call before.
    except GLError:
        GL.glDeleteTextures([texture])
        raise
    return texture


def texture_of_dmabuf(dmabuf: DmaBuf) -> int:
    """Returns a new texture whose pixels are those of the dma-buf. Raises ImportFailed."""
    egl, attributes = _libegl(), _attributes(dmabuf)
    if not (display := egl.GetCurrentDisplay()):
        raise ImportFailed(dmabuf, "the context must be made through EGL, not GLX")
    listed = (ctypes.c_ssize_t * len(attributes))(*attributes)
    if not (image := egl.CreateImage(display, None, _LINUX_DMA_BUF, None, listed)):
        raise ImportFailed(dmabuf, f"EGL error {egl.GetError():#x}")
    try:
        return texture_of_image(image)
    except GLError as error:
        raise ImportFailed(dmabuf, f"OpenGL error {error.err:#x}") from None
    finally:
        egl.DestroyImage(display, image)  # The texture keeps the pixels.


@contextmanager
def temporary(texture: int) -> Iterator[int]:
    """Deletes the texture at the end of the block."""
    try:
        yield texture
    finally:
        GL.glDeleteTextures([texture])
