"""What every filter offers."""

import math
from abc import ABC, abstractmethod

from recorder.media.frame import Frame


class Filter(ABC):
    """Frame in, frame out. It adds what it changes to the frame's damage.

    A filter may draw on the frame that it is lent, except inside `frame.masks`. It then keeps the
    pixels that it covers, and not a second picture.
    """

    next_change = math.inf  # when its result would change even if the frame did not

    @abstractmethod
    def apply(self, frame: Frame) -> Frame: ...

    def undo(self) -> None:  # noqa: B027
        """Puts back what it has drawn over, before the source captures again."""

    def redo(self) -> None:  # noqa: B027
        """Draws the same again, after an `undo` that no new frame follows."""

    def forget(self) -> None:  # noqa: B027
        """The picture that it has drawn on is gone, so there is nothing to undo."""
