"""Draws a ring for each click, a caption for keys, and the labels of marks."""

import functools
import math
from collections import deque
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from recorder.filters.overlay import Overlay
from recorder.media.frame import Frame, Pixels, Sprite, size_of
from recorder.media.geometry import Rect, Size
from recorder.media.input import (
    has_moved,
    pointer_action_name,
    position_of,
    repeats_click,
    shortcut_name,
    typed_text,
)
from recorder.media.packet import KEY_TYPES, Annotation, AnnotationType

_RING_SECONDS, _KEY_SECONDS, _MARK_SECONDS = 0.6, 1.5, 3.0
_MOST_RINGS, _MOST_LINES, _MOST_CHARACTERS = 8, 3, 400
_SMALLEST_TEXT = 14  # pixels in the video
_RING_COLOURS = {"left": (255, 196, 0), "right": (0, 170, 255)}
_OTHER_RING_COLOUR = (255, 80, 200)
_SUPERSAMPLING = 3
_BACKDROP = (16, 16, 16, 230)


class _Ring(NamedTuple):
    position: tuple[int, int]
    button: str
    until: float


class _Caption(NamedTuple):
    text: str
    until: float
    ends_in_typing: bool = False


def _premultiplied(image: Image.Image) -> Pixels:
    bgra = np.asarray(image.convert("RGBa"))[..., [2, 1, 0, 3]]
    return np.ascontiguousarray(bgra).view(np.uint32)[..., 0]


@functools.lru_cache(16)
def _ring_image(radius: int, button: str) -> Pixels:
    """It has a dark edge, so that it shows on any background."""
    side, line = 2 * radius * _SUPERSAMPLING, max(3, radius // 5) * _SUPERSAMPLING
    image, edge = Image.new("RGBA", (side, side)), line // 3
    draw = ImageDraw.Draw(image)
    draw.ellipse((0, 0, side - 1, side - 1), outline=_BACKDROP, width=line + 2 * edge)
    inner = (edge, edge, side - 1 - edge, side - 1 - edge)
    draw.ellipse(inner, outline=_RING_COLOURS.get(button, _OTHER_RING_COLOUR), width=line)
    return _premultiplied(image.reduce(_SUPERSAMPLING))


@functools.lru_cache(4)
def _font(pixels: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    try:
        return ImageFont.truetype("DejaVuSans.ttf", pixels)
    except OSError:  # Pillow's own font has only Latin letters.
        return ImageFont.load_default(pixels)


def _wrapped(text: str, pixels: int, width: int) -> list[str]:
    font, lines = _font(pixels), [""]
    for character in text:
        if lines[-1] and font.getlength(lines[-1] + character) > width:
            line, _, word = lines[-1].rpartition(" ")
            lines[-1:] = [line, word] if line else [word, ""]
        lines[-1] += character
    return lines


@functools.lru_cache(4)
def _caption_image(text: str, pixels: int, most_width: int, keeps_end: bool) -> Pixels:
    padding, font = pixels // 2, _font(pixels)
    text = "".join(one if one.isprintable() else " " for one in text)
    lines = _wrapped(text, pixels, most_width - 3 * padding)
    if keeps_end:
        lines = lines[-2:]
    elif lines[_MOST_LINES:]:
        lines = [*lines[: _MOST_LINES - 1], f"{lines[_MOST_LINES - 1][:-1]}…"]
    pitch = round(1.3 * pixels)
    width = math.ceil(max(map(font.getlength, lines))) + 2 * padding
    image = Image.new("RGBA", (width, len(lines) * pitch + padding))
    draw = ImageDraw.Draw(image)
    draw.rounded_rectangle((0, 0, image.width - 1, image.height - 1), padding // 2, _BACKDROP)
    for number, line in enumerate(lines):
        draw.text((padding, padding / 2 + (number + 0.5) * pitch), line, "white", font, "lm")
    return _premultiplied(image)


class CaptionOverlay(Overlay):
    """Shows each event for a moment. Any thread may `add`. Its times are on the frames' clock."""

    def __init__(self, video_size: Size) -> None:
        """Positions and sizes are the video's, even where the frames are scaled to it later."""
        self._video_size = video_size
        self._coming: deque[tuple[float, Annotation]] = deque()
        self._rings: list[_Ring] = []
        self._press: tuple[Annotation, int] | None = None  # the last, and which of its series it is
        self._keys: _Caption | None = None
        self._mark: _Caption | None = None
        self._drawn_from: object = None
        self._sprites: list[Sprite] = []

    def add(self, time: float, annotation: Annotation) -> None:
        """Add them in order of time."""
        self._coming.append((time, annotation))

    @property
    def next_change(self) -> float:  # type: ignore[override]
        ends = [one.until for one in (*self._rings, self._keys, self._mark) if one]
        return min([*ends, self._coming[0][0] if self._coming else math.inf])

    def _take(self, time: float, event: Annotation) -> None:
        position = position_of(event)
        if event.type == AnnotationType.BUTTON and position and event.fields.get("pressed"):
            ring = _Ring(position, str(event.fields.get("button")), time + _RING_SECONDS)
            self._rings = [*self._rings[1 - _MOST_RINGS :], ring]
            self._keys = self._keys and self._keys._replace(ends_in_typing=False)
            clicks = self._press[1] + 1 if self._press and repeats_click(*self._press, event) else 1
            self._press = event, clicks
            self._name_pointer_action(time, "click", event, clicks)
        elif (
            event.type == AnnotationType.BUTTON and self._press and has_moved(self._press[0], event)
        ):
            self._name_pointer_action(time, "drag", self._press[0])
            self._press = None
        elif event.type == AnnotationType.SCROLL:
            self._name_pointer_action(time, "scroll", event)
        elif event.type == AnnotationType.MARK:
            self._mark = _Caption((event.label or "")[:_MOST_CHARACTERS], time + _MARK_SECONDS)
        elif event.type in KEY_TYPES:
            before = self._keys if self._keys and self._keys.until > time else _Caption("", 0)
            if event.type == AnnotationType.TYPING:
                words, is_typing = "" if before.ends_in_typing else "[typing]", True
            else:
                words = typed_text(event) or f"[{shortcut_name(event)}]"
                is_typing = bool(typed_text(event))
            space = "  " if before.text and not (is_typing and before.ends_in_typing) else ""
            text = f"{before.text}{space}{words}"[-_MOST_CHARACTERS // 4 :]
            self._keys = _Caption(text, time + _KEY_SECONDS, is_typing)

    def _name_pointer_action(
        self, time: float, type: str, event: Annotation, clicks: int = 1
    ) -> None:
        """Captions an action unless the picture tells all, as it does of a plain click."""
        if (name := pointer_action_name(type, event, clicks)) != type:
            self._keys = _Caption(f"[{name}]", time + _KEY_SECONDS)

    def _advance(self, now: float) -> None:
        while self._coming and self._coming[0][0] <= now:
            self._take(*self._coming.popleft())
        self._rings = [ring for ring in self._rings if ring.until > now]
        self._keys, self._mark = (
            one if one and one.until > now else None for one in (self._keys, self._mark)
        )

    def _layout(self, size: Size) -> list[Sprite]:
        place = size.fitted_in(self._video_size)
        scale = size.height / place.height
        text = round(scale * max(_SMALLEST_TEXT, min(place.height / 26, place.width / 30)))
        sprites = []
        for (x, y), button, _ in self._rings:
            image = _ring_image(radius := max(text, 4), button)
            x, y = round((x - place.x) * scale), round((y - place.y) * scale)
            sprites.append(Sprite(Rect(x - radius, y - radius, *size_of(image)), image))
        for caption, is_keys in (self._mark, False), (self._keys, True):
            if caption and caption.text.strip():
                image = _caption_image(caption.text, max(text, 4), size.width, is_keys)
                width, height = size_of(image)
                top = size.height - height - text if is_keys else text // 2
                sprites.append(Sprite(Rect((size.width - width) // 2, top, width, height), image))
        return sprites

    def sprites(self, frame: Frame) -> list[Sprite]:
        self._advance(frame.clock)
        if (state := (tuple(self._rings), self._keys, self._mark, frame.size)) != self._drawn_from:
            self._sprites, self._drawn_from = self._layout(frame.size), state
        return self._sprites
