"""The OpenGL name of what a caller gives: a number, or a toolkit's own object."""

from numbers import Integral

from recorder.errors import UsageError

# As moderngl, pyglet and Qt call it, and then ctypes.
_ATTRIBUTES = {
    "framebuffer": ("glo", "id", "handle", "defaultFramebufferObject", "value"),
    "texture": ("glo", "id", "textureId", "value"),
}
_KINDS = ("framebuffer", "texture", "renderbuffer")


def gl_name(kind: str, given: object) -> int:
    """Returns the OpenGL name of `given`. `kind` is "framebuffer" or "texture"."""
    if type(given) is int and given >= 0:
        return given
    described = type(given).__name__
    # Each kind counts its names from 1, so one of another kind would give some other picture.
    if not any(other in described.lower() for other in _KINDS if other != kind):
        for found in (given, *(getattr(given, name, None) for name in _ATTRIBUTES[kind])):
            name = found() if found is not given and callable(found) else found
            if isinstance(name, Integral) and not isinstance(name, bool) and int(name) >= 0:
                return int(name)
    raise UsageError(
        f"{kind}: expected its OpenGL name, or a {kind} of moderngl, pyglet or Qt, "
        f"and not this {described}"
    )
