"""Input as the index holds it, and in words."""

import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from recorder.media.geometry import Size
from recorder.media.levels import InputLevel
from recorder.media.packet import INPUT_TYPES, KEY_TYPES, Annotation, AnnotationType

BUTTONS = {1: "left", 2: "middle", 3: "right", 8: "back", 9: "forward"}
_TYPING_INTERVAL = 1.0
_LONGEST_CLICK = 4  # A pointer that moves more pixels than this is dragged.
_DOUBLE_CLICK_SECONDS = 0.4  # as in GTK and Qt
_CLICK_NAMES = ("click", "double click", "triple click")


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


def modifiers_of(event: Annotation) -> tuple[str, ...]:
    """Returns the modifier keys that were held, such as ctrl."""
    held = event.fields.get("modifiers")
    return tuple(map(str, held)) if isinstance(held, list | tuple) else ()


def typed_text(key: Annotation) -> str:
    """Returns the text that a key typed. It is empty for a shortcut, or a key such as Return."""
    return str(key.fields.get("text") or "")


def shortcut_name(key: Annotation) -> str:
    """Names a shortcut as xdotool and pyautogui spell it: `ctrl+shift+t`, `Return`."""
    return "+".join([*modifiers_of(key), str(key.fields.get("key"))])


def has_moved(first: Annotation, last: Annotation) -> bool:
    """Returns whether the pointer has moved further between two events than it does in a click."""
    start, end = position_of(first), position_of(last)
    return bool(start and end and math.dist(start, end) > _LONGEST_CLICK)


def repeats_click(before: Annotation, clicks: int, press: Annotation) -> bool:
    """Returns whether a press adds to a series of that many `clicks`, whose last was `before`."""
    is_alike = all(
        before.fields.get(key) == press.fields.get(key) for key in ("button", "modifiers")
    )
    is_soon = 0 <= press.wall - before.wall <= _DOUBLE_CLICK_SECONDS
    return is_alike and is_soon and clicks < len(_CLICK_NAMES) and not has_moved(before, press)


def pointer_action_name(type: str, event: Annotation, clicks: int = 1) -> str:
    """Names a click, a drag or a scroll with its modifiers: `ctrl+click`, `double click`."""
    return "+".join([*modifiers_of(event), _CLICK_NAMES[clicks - 1] if type == "click" else type])
