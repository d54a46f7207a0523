"""What every sink offers."""

from typing import Protocol

from recorder.media import Packet


class Full(Exception):
    """The sink has reached the size that it was allowed."""


class Sink(Protocol):
    """One thread at a time uses a sink. It is given a keyframe first."""

    bytes: int

    def write(self, packet: Packet) -> None: ...

    def close(self, discard: bool) -> None: ...
