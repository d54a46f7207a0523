"""What every converter offers."""

from collections.abc import Iterator
from typing import Protocol

from recorder.media.frame import Frame, FrameInfo, Picture

SLOTS = 3


class Converter(Protocol):
    """Turns frames into pictures of one size, in a ring of slots.

    The encode thread reads `pictures`. The render thread calls the other methods.
    """

    @property
    def kind(self) -> str:
        """Where it converts at present: gpu or cpu."""

    def reserve(self, timeout: float = 0) -> bool:
        """Reserves a slot for the next `submit`. Returns False if none is free in time."""

    def submit(self, frame: Frame, tick: int, info: FrameInfo | None = None) -> None:
        """Converts the frame's damage, without blocking.

        The frame's sprites must have been drawn. After PixelsNeeded, the slot stays reserved.
        """

    def drain(self) -> None:
        """Passes on any pictures that only the render thread can fetch."""
        return

    def finish(self) -> None:
        """Makes `pictures` end after the last picture."""

    def pictures(self) -> Iterator[Picture]:
        """Yields each picture, in order, as soon as it is ready."""

    def close(self) -> None: ...
