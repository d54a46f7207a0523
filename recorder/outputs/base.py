"""What every sink offers."""

from typing import Protocol

from recorder.media.packet import Item


class Full(Exception):
    """The sink has reached the size that it was allowed."""


class Sink(Protocol):
    """One thread at a time uses a sink. Its first frame is a keyframe."""

    @property
    def path(self) -> str: ...

    @property
    def bytes(self) -> int: ...

    def write(self, item: Item) -> None: ...

    def close(self, discard: bool) -> None: ...


class Wrapper:
    """A sink in front of another."""

    def __init__(self, inner: Sink) -> None:
        self._inner = inner

    @property
    def path(self) -> str:
        return self._inner.path

    @property
    def bytes(self) -> int:
        return self._inner.bytes

    def close(self, discard: bool) -> None:
        self._inner.close(discard)
