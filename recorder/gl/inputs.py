"""Copies the caller's framebuffer, texture, EGLImage or dma-buf into a texture for the passes.

The copy resolves multisampling, keeps sRGB bytes as they are, and leaves the caller's object
untouched and free to be drawn to at once.
"""

import ctypes
from typing import Any

from OpenGL.error import GLError

from recorder.errors import CaptureError, UsageError
from recorder.gl.dmabuf import temporary, texture_of_dmabuf, texture_of_image
from recorder.gl.driver import GL, QUICK, Driver, integer, integers
from recorder.gl.names import gl_name
from recorder.gl.passes import Shaders
from recorder.gl.surface import RGBA8, Storage, Surface, blit
from recorder.gl.windowing import window_size
from recorder.media.dmabuf import DmaBuf
from recorder.media.frame import Texture
from recorder.media.geometry import Rect, Size
from recorder.media.transform import BOTTOM_UP, UPRIGHT

_SRGB = Storage(GL.GL_SRGB8_ALPHA8)
# A multisampled buffer resolves only into its own format. By the bits of red and of alpha:
_RESOLVE_TARGETS = {
    (8, 0): Storage(GL.GL_RGB8, GL.GL_RGB),
    (5, 0): Storage(GL.GL_RGB565, GL.GL_RGB),
    (10, 2): Storage(GL.GL_RGB10_A2, GL.GL_RGBA, GL.GL_UNSIGNED_INT_2_10_10_10_REV),
    (11, 0): Storage(GL.GL_R11F_G11F_B10F, GL.GL_RGB, GL.GL_FLOAT),
    (16, 0): Storage(GL.GL_RGB16F, GL.GL_RGB, GL.GL_FLOAT),
    (16, 16): Storage(GL.GL_RGBA16F, GL.GL_RGBA, GL.GL_FLOAT),
    (32, 32): Storage(GL.GL_RGBA32F, GL.GL_RGBA, GL.GL_FLOAT),
}


def _parameter(attachment: int, name: int) -> int:
    answer = (ctypes.c_int * 1)()
    QUICK.glGetFramebufferAttachmentParameteriv(GL.GL_READ_FRAMEBUFFER, attachment, name, answer)
    value: int = answer[0]
    return value


class InputCopier:
    """Copies what the caller has drawn into a texture that it owns and reuses."""

    def __init__(self, driver: Driver, usual_size: Size) -> None:
        self._driver = driver
        self._shaders = Shaders(driver)
        self._usual_size = usual_size
        self._texture_framebuffer = int(GL.glGenFramebuffers(1))
        self._copy: Surface | None = None
        self._encoded: Surface | None = None

    def read(
        self,
        framebuffer: object = None,
        texture: object = None,
        egl_image: Any = None,
        dmabuf: DmaBuf | None = None,
        size: tuple[int, int] | None = None,
        top_down: bool | None = None,
    ) -> Texture:
        """Copies one input, by default the bound read framebuffer."""
        if sum(one is not None for one in (framebuffer, texture, egl_image, dmabuf)) > 1:
            raise UsageError("give at most one of framebuffer, texture, egl_image and dmabuf")
        top_down = dmabuf is not None if top_down is None else top_down
        extent = Size(*size) if size else None
        try:
            if dmabuf is not None:
                return self._from_dmabuf(dmabuf, extent, top_down)
            if egl_image is not None:
                return self._from_egl_image(egl_image, extent, top_down)
            if texture is not None:
                return self._from_texture(gl_name("texture", texture), extent, top_down)
            if framebuffer is None:
                framebuffer = integer(GL.GL_READ_FRAMEBUFFER_BINDING)
            return self._from_framebuffer(gl_name("framebuffer", framebuffer), extent, top_down)
        except GLError as error:
            raise UsageError(
                f"OpenGL cannot read that input (error {error.err:#x}): it must be a colour "
                "buffer of this context, in a format that is not an integer one"
            ) from error

    def _from_dmabuf(self, dmabuf: DmaBuf, size: Size | None, top_down: bool) -> Texture:
        if not isinstance(dmabuf, DmaBuf):
            raise UsageError(f"dmabuf: expected a recorder.gl.DmaBuf, not {type(dmabuf).__name__}")
        with temporary(texture_of_dmabuf(dmabuf)) as texture:
            return self._from_texture(texture, size or Size(*dmabuf.size), top_down)

    def _from_egl_image(self, image: Any, size: Size | None, top_down: bool) -> Texture:
        if "GL_OES_EGL_image" not in self._driver.extensions:
            raise CaptureError(f"{self._driver.renderer} cannot open an EGLImage")
        with temporary(texture_of_image(image)) as texture:
            return self._from_texture(texture, size, top_down)

    def _from_texture(self, texture: int, size: Size | None, top_down: bool) -> Texture:
        try:
            self._attach(texture)
            return self._from_framebuffer(self._texture_framebuffer, size, top_down)
        finally:
            self._attach(0)  # An attached texture would stay alive after the caller deletes it.

    def _attach(self, texture: int) -> None:
        GL.glBindFramebuffer(GL.GL_READ_FRAMEBUFFER, self._texture_framebuffer)
        point = GL.GL_READ_FRAMEBUFFER, GL.GL_COLOR_ATTACHMENT0
        if self._driver.es:
            GL.glFramebufferTexture2D(*point, GL.GL_TEXTURE_2D, texture, 0)
        else:
            # Unlike the 2D call, this also takes a multisampled texture.
            GL.glFramebufferTexture(*point, texture, 0)

    def _from_framebuffer(self, framebuffer: int, size: Size | None, top_down: bool) -> Texture:
        is_drawn_to = integer(GL.GL_DRAW_FRAMEBUFFER_BINDING) == framebuffer
        # It is bound for drawing too, since the sample count is the draw framebuffer's.
        GL.glBindFramebuffer(GL.GL_FRAMEBUFFER, framebuffer)
        attachment = integer(GL.GL_READ_BUFFER)
        complete = GL.glCheckFramebufferStatus(GL.GL_READ_FRAMEBUFFER) == GL.GL_FRAMEBUFFER_COMPLETE
        if not (complete and attachment):
            raise UsageError(
                "there is no colour buffer to read: the framebuffer is incomplete, "
                "or the texture has a format that cannot be rendered to"
            )
        if not self._driver.es and attachment in (GL.GL_BACK, GL.GL_FRONT):
            back = attachment == GL.GL_BACK and integer(GL.GL_DOUBLEBUFFER)
            attachment = GL.GL_BACK_LEFT if back else GL.GL_FRONT_LEFT
        multisampled = integer(GL.GL_SAMPLE_BUFFERS) > 0
        whole = size or (self._size(attachment, multisampled) if framebuffer else window_size())
        if not whole or min(whole) < 1:
            raise UsageError("the framebuffer has no size; is one bound?")
        part = self._drawn_part(whole, multisampled) if is_drawn_to and not size else whole.rect
        size = part.size

        copy = self._copy_for(size, self._storage(attachment, multisampled))
        blit(part, copy.framebuffer, size.rect)
        image = Texture(copy.texture, size, UPRIGHT if top_down else BOTTOM_UP)
        if self._encoded:
            self._shaders.draw("SRGB", image, self._encoded, [size.rect])
            image = image._replace(name=self._encoded.texture)
        return image

    def _drawn_part(self, whole: Size, multisampled: bool) -> Rect:
        """Returns the viewport only if it suits the frame better, since it may be an inset."""
        viewport, usual = Rect(*integers(GL.GL_VIEWPORT)), self._usual_size
        if whole == usual or not viewport.area or not whole.rect.contains(viewport):
            return whole.rect
        if multisampled and self._driver.es and viewport[:2] != (0, 0):
            return whole.rect  # OpenGL ES cannot move pixels while it resolves them.
        fills_frame = viewport.size.fitted_in(usual) == usual.rect != whole.fitted_in(usual)
        return viewport if viewport.size == usual or fills_frame else whole.rect

    def _size(self, attachment: int, multisampled: bool) -> Size:
        name = _parameter(attachment, GL.GL_FRAMEBUFFER_ATTACHMENT_OBJECT_NAME)
        width, height = (ctypes.c_int * 1)(), (ctypes.c_int * 1)()
        if _parameter(attachment, GL.GL_FRAMEBUFFER_ATTACHMENT_OBJECT_TYPE) == GL.GL_RENDERBUFFER:
            before = integer(GL.GL_RENDERBUFFER_BINDING)
            GL.glBindRenderbuffer(GL.GL_RENDERBUFFER, name)
            QUICK.glGetRenderbufferParameteriv(GL.GL_RENDERBUFFER, GL.GL_RENDERBUFFER_WIDTH, width)
            QUICK.glGetRenderbufferParameteriv(
                GL.GL_RENDERBUFFER, GL.GL_RENDERBUFFER_HEIGHT, height
            )
            GL.glBindRenderbuffer(GL.GL_RENDERBUFFER, before)
            return Size(width[0], height[0])
        if self._driver.es and self._driver.version < (3, 1):
            return self._usual_size  # OpenGL ES 3.0 has no call that tells a texture's size.
        level = _parameter(attachment, GL.GL_FRAMEBUFFER_ATTACHMENT_TEXTURE_LEVEL)
        target, binding = GL.GL_TEXTURE_2D, GL.GL_TEXTURE_BINDING_2D
        if multisampled:
            target, binding = GL.GL_TEXTURE_2D_MULTISAMPLE, GL.GL_TEXTURE_BINDING_2D_MULTISAMPLE
        before = integer(binding)
        try:
            GL.glBindTexture(target, name)
        except GLError:
            raise UsageError("the colour buffer is not a 2D texture: give its size=") from None
        QUICK.glGetTexLevelParameteriv(target, level, GL.GL_TEXTURE_WIDTH, width)
        QUICK.glGetTexLevelParameteriv(target, level, GL.GL_TEXTURE_HEIGHT, height)
        GL.glBindTexture(target, before)
        return Size(width[0], height[0])

    def _storage(self, attachment: int, multisampled: bool) -> Storage:
        if _parameter(attachment, GL.GL_FRAMEBUFFER_ATTACHMENT_COLOR_ENCODING) == GL.GL_SRGB:
            return _SRGB
        # OpenGL ES does not copy between floating and fixed point either.
        if not multisampled and not self._driver.es:
            return RGBA8
        red = _parameter(attachment, GL.GL_FRAMEBUFFER_ATTACHMENT_RED_SIZE)
        alpha = _parameter(attachment, GL.GL_FRAMEBUFFER_ATTACHMENT_ALPHA_SIZE)
        return _RESOLVE_TARGETS.get((red, alpha), RGBA8)

    def _copy_for(self, size: Size, storage: Storage) -> Surface:
        if self._copy is None or (self._copy.size, self._copy.storage) != (size, storage):
            self._drop_copies()
            self._copy = Surface(size, storage)
            if storage == _SRGB:
                self._encoded = Surface(size)
        return self._copy

    def _drop_copies(self) -> None:
        for surface in filter(None, (self._copy, self._encoded)):
            surface.close()
        self._copy = self._encoded = None

    def close(self) -> None:
        self._shaders.close()
        self._drop_copies()
        GL.glDeleteFramebuffers(1, [self._texture_framebuffer])
