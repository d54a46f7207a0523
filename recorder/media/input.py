"""Input as the index holds it, and in words."""

import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from recorder.media.geometry import Size
from recorder.media.levels import InputLevel
from recorder.media.packet import INPUT_TYPES, KEY_TYPES, Annotation, AnnotationType

BUTTONS = {1: "left", 2: "middle", 3: "right", 8: "back", 9: "forward"}
_TYPING_INTERVAL = 1.0


class InputEvent(NamedTuple):
    """A click, a turn of the wheel or a key, before it is given its time in the file."""

    type: AnnotationType
    clock: float
    position: tuple[int, int] | None  # of the pointer, in a picture of that size
    size: Size
    fields: dict[str, Any]


def at_level(events: Iterable[Annotation], level: InputLevel | None) -> Iterator[Annotation]:
    """Leaves out the input that is above that level. The events are in order of time.

    At `shortcuts`, typed keys become `typing`. There is at most one of those a second, so they
    tell neither the text's length nor its rhythm.
    """
    typing_at = -math.inf
    for event in events:
        needed = InputLevel.SHORTCUTS if event.type in KEY_TYPES else InputLevel.CLICKS
        if event.type in INPUT_TYPES and needed.exceeds(level):
            continue
        if not typed_text(event) or level == InputLevel.KEYS:
            typing_at = -math.inf
            yield event
        elif event.time >= typing_at + _TYPING_INTERVAL:
            typing_at = event.time
            yield event._replace(type=AnnotationType.TYPING, fields={})


def position_of(event: Annotation) -> tuple[int, int] | None:
    match event.fields.get("position"):
        case [int(x), int(y)]:
            return x, y
    return None


def typed_text(key: Annotation) -> str:
    """Returns the text that a key typed. It is empty for a shortcut, or a key such as Return."""
    return str(key.fields.get("text") or "")


def shortcut_name(key: Annotation) -> str:
    """Names a shortcut as xdotool and pyautogui spell it: `ctrl+shift+t`, `Return`."""
    return "+".join(map(str, [*(key.fields.get("modifiers") or ()), key.fields.get("key")]))
