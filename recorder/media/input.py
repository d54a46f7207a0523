"""Input as the index holds it, and in words."""

from recorder.media.packet import Annotation

BUTTONS = {1: "left", 2: "middle", 3: "right", 8: "back", 9: "forward"}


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
