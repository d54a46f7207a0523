"""How much input is recorded. It is apart from `input`, since the daemon loads no numpy."""

from enum import StrEnum, auto


class InputLevel(StrEnum):
    """Each holds those before it."""

    CLICKS = auto()
    SHORTCUTS = auto()
    KEYS = auto()

    def exceeds(self, other: "InputLevel | None") -> bool:
        order = [None, *InputLevel]
        return order.index(self) > order.index(other)
