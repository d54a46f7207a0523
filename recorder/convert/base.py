"""What every converter offers."""

from collections.abc import Iterator
from typing import Protocol

from recorder.media.frame import Frame, FrameInfo, Picture

SLOTS = 3


class Converter(Protocol):
    """Turns frames into pictures of one size, in a ring of slots."""

    @property
    def kind(self) -> str:
        """Where it works now: gpu or cpu."""

    def reserve(self, timeout: float = 0) -> bool:
        """From the render thread: makes sure of a slot for the next `submit`."""

    def submit(self, frame: Frame, tick: int, info: FrameInfo | None = None) -> None:
        """From the render thread: converts the frame's damage. It never blocks.

        The frame's sprites must have been drawn. After PixelsNeeded, the slot stays reserved.
        """

    def drain(self) -> None:
        """From the render thread: passes on any pictures that only this thread can fetch."""
        return

    def finish(self) -> None:
        """From the render thread: ends `pictures` after the last one."""

    def pictures(self) -> Iterator[Picture]:
        """On the encode thread: each picture, in order, as soon as it is ready."""

    def close(self) -> None: ...
