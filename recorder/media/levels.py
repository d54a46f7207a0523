"""The levels of input. They are not in `input`, because the daemon must not load numpy."""

from enum import StrEnum, auto

from recorder.errors import UsageError


class InputLevel(StrEnum):
    """How much input is recorded. Each level includes those before it."""

    CLICKS = auto()
    SHORTCUTS = auto()
    KEYS = auto()

    def exceeds(self, other: "InputLevel | None") -> bool:
        order = [None, *InputLevel]
        return order.index(self) > order.index(other)


def check_drawn(drawn: InputLevel | None, allowed: InputLevel | None, footage: str) -> None:
    """Refuses footage whose picture shows more input than allowed, which cannot be taken out."""
    if drawn and drawn.exceeds(allowed):
        raise UsageError(
            f"{footage} has input drawn on its picture, and {drawn} is not within the daemon's "
            "allow_input"
        )
