"""What every converter offers."""

from collections.abc import Iterator
from typing import Protocol

from recorder.media.frame import Frame, FrameInfo, Picture

SLOTS = 3


class PixelsNeeded(Exception):
    """The frame was a texture, and the GPU has failed. The slot stays reserved."""


class FrameSink(Protocol):
    """The side of a converter that the render thread uses."""

    def reserve(self, timeout: float = 0) -> bool:
        """Makes sure of a slot for the next `submit`."""

    def submit(self, frame: Frame, tick: int, info: FrameInfo | None = None) -> None:
        """The frame's damage is all that differs from the last submit. It never blocks."""


class Converter(FrameSink, Protocol):
    """Turns frames into pictures of one size, in a ring of slots."""

    scales: bool  # whether it fits a frame of another size itself

    @property
    def kind(self) -> str:
        """Where it works now: gpu or cpu."""

    def finish(self) -> None:
        """From the render thread: ends `pictures` after the last one."""

    def pictures(self) -> Iterator[Picture]:
        """On the encode thread: each picture, in order, as soon as it is ready."""

    def close(self) -> None: ...
