"""Input as the index holds it, and in words."""

from typing import Any, NamedTuple

from recorder.media.geometry import Size
from recorder.media.levels import InputLevel
from recorder.media.packet import INPUT_TYPES, Annotation, AnnotationType

BUTTONS = {1: "left", 2: "middle", 3: "right", 8: "back", 9: "forward"}


class InputEvent(NamedTuple):
    type: AnnotationType
    clock: float
    position: tuple[int, int] | None  # of the pointer, in a picture of that size
    size: Size
    fields: dict[str, Any]


def is_within(event: Annotation, level: InputLevel | None) -> bool:
    """Whether a recording of that level would hold it."""
    if event.type not in INPUT_TYPES:
        return True
    if event.type != AnnotationType.KEY:
        return level is not None
    return level == InputLevel.KEYS or (level == InputLevel.SHORTCUTS and not typed_text(event))


def position_of(event: Annotation) -> tuple[int, int] | None:
    match event.fields.get("position"):
        case [int(x), int(y)]:
            return x, y
    return None


def typed_text(key: Annotation) -> str:
    """Empty for a shortcut, and for a key such as Return."""
    return str(key.fields.get("text") or "")


def shortcut_name(key: Annotation) -> str:
    """As xdotool and pyautogui spell it: `ctrl+shift+t`, `Return`."""
    return "+".join(map(str, [*(key.fields.get("modifiers") or ()), key.fields.get("key")]))
