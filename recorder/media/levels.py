"""How much input is recorded. It is apart from `input`, since the daemon loads no numpy."""

from enum import StrEnum, auto

from recorder.errors import UsageError


class InputLevel(StrEnum):
    """Each holds those before it."""

    CLICKS = auto()
    SHORTCUTS = auto()
    KEYS = auto()

    def exceeds(self, other: "InputLevel | None") -> bool:
        order = [None, *InputLevel]
        return order.index(self) > order.index(other)


def check_drawn(drawn: InputLevel | None, allowed: InputLevel | None, footage: str) -> None:
    """Input that is drawn on the picture cannot be taken out again, so the footage is refused."""
    if drawn and drawn.exceeds(allowed):
        raise UsageError(
            f"{footage} has input drawn on its picture, and {drawn} is not within the daemon's "
            "allow_input"
        )
