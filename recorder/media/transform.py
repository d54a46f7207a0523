"""The eight ways in which a buffer can hold a picture: turned, mirrored, or both."""

from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from recorder.media.geometry import Rect, Size

Array = TypeVar("Array", bound=NDArray[Any])
_MIRRORED = 4


class Transform(int):
    """Says how a buffer differs from the upright picture, as Wayland and PipeWire number it.

    That is 4 for a mirror image, plus the quarter turns against the clock that follow.
    """

    def size(self, buffer: Size) -> Size:
        return Size(*buffer[::-1]) if self % 2 else buffer

    def upright(self, packed: Array) -> Array:
        turned: Any = np.rot90(packed, -self) if self else packed
        upright: Array = turned[:, ::-1] if self & _MIRRORED else turned
        return upright

    def rect(self, rect: Rect, buffer: Size) -> Rect:
        """Returns where a part of the buffer lies in the upright picture."""
        for _ in range(self % 4):
            rect = Rect(buffer.height - rect.y - rect.height, rect.x, rect.height, rect.width)
            buffer = Size(*buffer[::-1])
        return rect._replace(x=buffer.width - rect.x - rect.width) if self & _MIRRORED else rect

    def upside_down(self) -> Self:
        """Returns the transform of the same buffer with its rows in reverse order."""
        return type(self)(~self & _MIRRORED | (2 - self) % 4)

    def steps(self) -> tuple[int, int, int, int]:
        """Returns the buffer's x and y for one step to the right in the picture, then one down."""
        corners = self.upright(np.array([[(0, 0), (1, 0)], [(0, 1), (1, 1)]]))
        right, down = corners[0, 1] - corners[0, 0], corners[1, 0] - corners[0, 0]
        return int(right[0]), int(right[1]), int(down[0]), int(down[1])


UPRIGHT = Transform(0)
BOTTOM_UP = UPRIGHT.upside_down()  # as OpenGL draws
