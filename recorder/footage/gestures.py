"""Groups raw input into what a person would call one action. It does no I/O."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from recorder.media.input import (
    has_moved,
    modifiers_of,
    pointer_action_name,
    position_of,
    repeats_click,
    shortcut_name,
    typed_text,
)
from recorder.media.packet import Annotation, AnnotationType

_TYPING_GAP, _SCROLL_GAP = 2.0, 0.5
_SHORTEST_PAUSE = 0.1
_MOST_DISORDER = 0.5  # seconds


@dataclass
class Gesture:
    """One action, such as a drag or a typed word, with its first and its last event."""

    type: str  # click, drag, scroll, shortcut, text, typing or mark
    first: Annotation
    last: Annotation
    text: str | None = None
    button: str | None = None
    scroll: tuple[int, int] | None = None
    presses: list[Annotation] = field(default_factory=list)  # two for a double click

    @property
    def name(self) -> str:
        """Its type, with the modifiers and the number of clicks, as in `ctrl+double click`."""
        if self.type in ("click", "drag", "scroll"):
            return pointer_action_name(self.type, self.first, len(self.presses))
        return self.type

    @property
    def modifiers(self) -> tuple[str, ...]:
        return () if self.type == "text" else modifiers_of(self.first)

    @property
    def end_position(self) -> tuple[int, int] | None:
        return position_of(self.last) if self.type == "drag" else None

    @property
    def position(self) -> tuple[int, int] | None:
        return None if self.type == "mark" else position_of(self.first)

    @property
    def data(self) -> Any:
        return self.first.fields.get("data")

    def in_words(self) -> str:
        if self.text is not None:
            return self.text
        if self.type == "typing":
            return ""
        place = "{}, {}".format(*self.position or "??")
        if self.scroll:
            across, down = self.scroll
            ways = (("down", down), ("up", -down), ("right", across), ("left", -across))
            turns = " and ".join(f"{way} {count}" for way, count in ways if count > 0)
            return f"{turns} at {place}"
        if self.type == "drag":
            place += " to {}, {}".format(*position_of(self.last) or "??")
        return place if self.button == "left" else f"{place}, {self.button}"


def _steps(event: Annotation) -> tuple[int, int]:
    match event.fields.get("dx"), event.fields.get("dy"):
        case int(across), int(down):
            return across, down
    return 0, 0


def _has_pause(first: Annotation, last: Annotation) -> bool:
    """Returns whether a pause lies between two events. It may hide a release and a new press."""
    return (last.wall - first.wall) - (last.time - first.time) > _SHORTEST_PAUSE


def in_order(events: Iterable[Annotation]) -> list[Annotation]:
    """Sorts events by the clock, since a mark has its frame's time, which may be too early.

    In a clip of several stretches the clock may also jump back, so each of those is sorted apart.
    """
    stretches: list[list[Annotation]] = []
    for event in sorted(events, key=lambda event: event.time):
        if not stretches or event.wall < stretches[-1][-1].wall - _MOST_DISORDER:
            stretches.append([])
        stretches[-1].append(event)
    by_clock = (sorted(one, key=lambda event: event.monotonic or event.time) for one in stretches)
    return [event for stretch in by_clock for event in stretch]


def gestures(events: Iterable[Annotation]) -> list[Gesture]:
    """Groups marks and input, which must be in order of time, into gestures."""
    found: list[Gesture] = []
    held: dict[str, Gesture] = {}
    for event in events:
        last = found[-1] if found else None
        gap = event.wall - last.last.wall if last else math.inf
        if event.type == AnnotationType.MARK:
            found.append(Gesture("mark", event, event, event.label or ""))
        elif event.type == AnnotationType.BUTTON:
            button = str(event.fields.get("button"))
            if event.fields.get("pressed"):
                presses = last.presses if last and last.type == "click" else []
                if not (presses and repeats_click(presses[-1], len(presses), event)):
                    found.append(Gesture("click", event, event, button=button))
                found[-1].presses.append(event)
                held[button] = found[-1]
            elif (click := held.pop(button, None)) and not _has_pause(click.first, event):
                click.last = event
                if has_moved(click.first, event):
                    click.type = "drag"
        elif event.type == AnnotationType.SCROLL:
            across, down = _steps(event)
            # A turn of the wheel the other way is a new action.
            goes_on = last and last.scroll and last.scroll[0] * across + last.scroll[1] * down > 0
            goes_on = goes_on and last and last.modifiers == modifiers_of(event)
            if last and last.scroll and goes_on and gap <= _SCROLL_GAP:
                last.last, last.scroll = event, (last.scroll[0] + across, last.scroll[1] + down)
            else:
                found.append(Gesture("scroll", event, event, scroll=(across, down)))
        elif event.type == AnnotationType.TYPING:
            if last and last.type == "typing" and gap <= _TYPING_GAP:
                last.last = event
            else:
                found.append(Gesture("typing", event, event))
        elif not (text := typed_text(event)):
            found.append(Gesture("shortcut", event, event, shortcut_name(event)))
        elif last and last.type == "text" and gap <= _TYPING_GAP:
            last.last, last.text = event, f"{last.text}{text}"
        else:
            found.append(Gesture("text", event, event, text))
    return found
