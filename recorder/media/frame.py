"""What goes from a source, through a converter, to an encoder."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from recorder.media.geometry import Rect, Size, simplified
from recorder.media.transform import UPRIGHT, Transform

Pixels = NDArray[np.uint32]  # (height, width); in memory: blue, green, red, ignored
Bytes = NDArray[np.uint8]


def channels(pixels: Pixels) -> Bytes:
    """Returns a view of the pixels as (height, width, 4) bytes."""
    return pixels[..., None].view(np.uint8)


def size_of(pixels: Pixels | Bytes) -> Size:
    return Size(pixels.shape[1], pixels.shape[0])


class Texture(NamedTuple):
    """A picture in an OpenGL texture, which a shader may sample as it is."""

    name: int
    size: Size  # of the upright picture
    transform: Transform = UPRIGHT
    corner: tuple[int, int] = (0, 0)  # of the part of the texture that holds the picture


class Damage(tuple[Rect, ...]):
    """A few rectangles that cover all that has changed. It is empty, and false, if nothing has."""

    __slots__ = ()

    def plus(self, rects: Iterable[Rect]) -> "Damage":
        return Damage(simplified([*self, *rects]))


NO_DAMAGE = Damage()
SAME_PIXELS: Bytes = np.zeros((0, 0), np.uint8)  # tells a cheap encoder to repeat its last picture


class Pointer(NamedTuple):
    """The mouse pointer's image, and where it is in a frame."""

    image: Pixels  # The fourth byte is alpha, and the colours are premultiplied.
    hotspot: tuple[int, int]
    position: tuple[int, int]  # of the hotspot, in the frame

    @property
    def rect(self) -> Rect:
        (x, y), (left, top) = self.position, self.hotspot
        return Rect(x - left, y - top, *size_of(self.image))


class Sprite(Struct, eq=False):
    """A small picture to draw over a frame."""

    at: Rect
    image: Pixels  # The fourth byte is alpha, and the colours are premultiplied.


class PixelsNeeded(Exception):
    """Says why a source must give pixels in memory, and not textures."""

    def __init__(self, cause: str, is_fault: bool = True) -> None:
        """It is no fault if the desktop or the driver merely lacks something."""
        super().__init__(cause)
        self.is_fault = is_fault


class Frame(Struct, eq=False):
    """A source's picture, on loan until its next capture."""

    image: Pixels | Texture
    size: Size
    damage: Damage  # since the frame before
    clock: float  # when it was captured, on the monotonic clock
    pointer: Pointer | None = None  # It is not part of the picture.
    masks: tuple[Rect, ...] = ()  # These parts are black, and must stay so.
    is_pointer_move: bool = False  # The damage is that of a pointer which the compositor draws.
    sprites: Sequence[Sprite] = ()  # These belong on top of the picture.

    def shows(self, x: int, y: int) -> bool:
        """Returns whether that point is in the picture, and under no mask."""
        is_inside = 0 <= x < self.size.width and 0 <= y < self.size.height
        return is_inside and not (self.masks and any(one.has_point(x, y) for one in self.masks))

    @property
    def is_texture(self) -> bool:
        return isinstance(self.image, Texture)

    @property
    def pixels(self) -> Pixels:
        assert not isinstance(self.image, Texture)
        return self.image


class FrameInfo(NamedTuple):
    """What the index says of a frame. It travels with the picture, and then with its packet."""

    wall: float
    monotonic: float | None  # None for footage that was read back without its index
    size: Size  # of the picture that the two fields below refer to
    damage: Damage = NO_DAMAGE
    pointer: tuple[int, int] | None = None
    has_pointer_moved: bool = False  # since the frame before
    source_size: Size | None = None  # before any scaling

    def later(self, seconds: float) -> "FrameInfo":
        monotonic = self.monotonic and self.monotonic + seconds
        return self._replace(wall=self.wall + seconds, monotonic=monotonic)


class Picture(NamedTuple):
    """A converted frame on loan. Its pixels are valid until the next one is asked for."""

    array: Bytes  # NV12 as (height * 3 / 2, width), or BGRX as (height, width, 4)
    tick: int
    damage: Damage | None = None  # since the picture before; None is all of it
    info: FrameInfo | None = None
