"""The source for a program that hands over its own frames."""

import math
from collections.abc import Callable

from recorder.media.frame import Damage, Frame, Texture


class PushedSource:
    """Its owner sets `read`, and then offers the frame to the capture loop."""

    read: Callable[[], Texture]

    def fileno(self) -> int:
        return -1

    def poll(self, now: float) -> float:
        return math.inf

    def capture(self, now: float, timeout: float | None = None) -> Frame:
        texture = self.read()
        return Frame(texture, texture.size, Damage([texture.size.rect]), now)
