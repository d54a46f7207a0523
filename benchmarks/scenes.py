"""What is on the screen while a recorder is measured.

A scene is a list of timed steps, and a step copies rectangles from a few large sheets. The X
server plays them from pixmaps, and numpy replays them to know what each frame should show.
"""

import itertools
import time
from functools import cache
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from rig import card
from rig.footage import film, photograph

NAMES = (
    "idle",
    "repaint",
    "pointer",
    "pointer-4k",
    "desk",
    "scroll",
    "wheel",
    "terminal",
    "film",
    "motion",
    "curve",
)
SIZES = {"pointer-4k": (3840, 2160)}
RATE = 60
LINE, SCROLL_STEP, SCROLL_ROOM, PAN_ROOM = 22, 6, 3600, 600


TERMINAL_LINE = 20
WHEEL_STEPS = (2, 9, 21, 36, 50, 57, 50, 36, 21, 9, 3)
FILM, FILM_RATE, FILM_FRAMES = (1280, 720), 30, 60


class Copy(NamedTuple):
    sheet: str
    from_x: int
    from_y: int
    x: int
    y: int
    width: int
    height: int


class Step(NamedTuple):
    time: float
    copies: list
    number: int | None  # None where nothing really changes
    pointer: tuple[int, int] | None = None


def _page(width, height, line=LINE, coloured=0.1, inks=((20, 60, 180),)):
    chance, font = np.random.default_rng(1), ImageFont.load_default(16)
    letters = list("eeeeettttaaaooooiiinnnsssrrhhlldcumfpgwybvk")
    page = Image.new("RGB", (width, height), "white")
    draw = ImageDraw.Draw(page)
    for top in range(0, height, line):
        words = chance.integers(2, 10, int(width / 52 * chance.uniform(0.5, 1)))
        text = " ".join("".join(chance.choice(letters, length)) for length in words)
        draw.text(
            (12, top),
            text,
            inks[top // line % len(inks)] if chance.random() < coloured else (30, 30, 30),
            font,
        )
    return np.array(page)


def _film():
    """Its frames, in a grid of six columns."""
    frames = list(itertools.islice(film(*FILM), FILM_FRAMES))
    return np.vstack([np.hstack(frames[first : first + 6]) for first in range(0, FILM_FRAMES, 6)])


@cache
def sheet(name, width, height):
    if name == "page":
        return _page(width, height + SCROLL_ROOM)
    if name == "coloured":
        inks = ((20, 60, 180), (190, 30, 30), (20, 130, 50), (140, 40, 160))
        return _page(width, height + SCROLL_ROOM, coloured=0.6, inks=inks)
    if name == "terminal":
        return 255 - _page(width, height + SCROLL_ROOM, TERMINAL_LINE)
    if name == "film":
        return _film()
    if name == "photograph":
        return photograph(width + PAN_ROOM, height + PAN_ROOM)
    return np.full((LINE, width, 3), {"ink": 0, "paper": 255}[name], np.uint8)


class Scene:
    def __init__(self, name, size, seconds, rate=RATE):
        self.size = width, height = size
        self._rate = rate
        side = 0.6**0.5
        self._pane = (width // 8, height // 8, int(width * side), int(height * side))
        self._scrolled = 0
        self._chance = np.random.default_rng(3)
        name = name.removesuffix("-4k")
        backgrounds = {"wheel": "coloured", "terminal": "terminal"}
        backgrounds |= dict.fromkeys(("motion", "curve"), "photograph")
        first = Copy(backgrounds.get(name, "page"), 0, 0, 0, 0, width, height)
        self.steps, self.changes = [Step(0, [first], 0)], 0
        for frame in range(1, round(seconds * rate) + 1):
            changed, redrawn = getattr(self, f"_{name}")(frame)
            pointer = self._circling(frame) if name == "pointer" else None
            self.changes += bool(changed or pointer)
            number = self.changes if changed or pointer else None
            if number or redrawn:
                self.steps.append(Step(frame / rate, redrawn + changed, number, pointer))
        self.sheets = {copy.sheet for step in self.steps for copy in step.copies}

    def _every(self, frame, per_second):
        return frame * per_second // self._rate > (frame - 1) * per_second // self._rate

    def _idle(self, frame):
        colour = "ink" if frame * 2 // self._rate % 2 else "paper"
        return [Copy(colour, 0, 0, 8, 4 * LINE, 2, LINE)] * self._every(frame, 2), []

    def _repaint(self, frame):
        x, y, width, height = self._pane
        return self._idle(frame)[0], [Copy("page", x, y, x, y, width, height)]

    def _pointer(self, frame):
        return [], []

    def _circling(self, frame):
        width, height = self.size
        return int(width / 2 + 400 * np.cos(frame / 40)), int(height / 2 + 300 * np.sin(frame / 40))

    def _scroll(self, frame, name="page", step=SCROLL_STEP):
        x, y, width, height = self._pane
        self._scrolled = (self._scrolled + step) % SCROLL_ROOM
        return [Copy(name, x, y + self._scrolled, x, y, width, height)], []

    def _wheel(self, frame):
        turn, step = divmod(frame, len(WHEEL_STEPS))
        return self._scroll(frame, "coloured", WHEEL_STEPS[step] * (-1 if turn // 10 % 2 else 1))

    def _terminal(self, frame):
        return self._scroll(frame, "terminal", TERMINAL_LINE * int(self._chance.integers(1, 5)))

    def _film(self, frame):
        last = FILM_FRAMES - 1
        row, column = divmod(abs((frame * FILM_RATE // self._rate + last) % (2 * last) - last), 6)
        shown = Copy("film", column * FILM[0], row * FILM[1], *self._pane[:2], *FILM)
        return [shown] * self._every(frame, FILM_RATE), []

    def _desk(self, frame):
        second = (frame - 1) / self._rate % 5
        if second < 2:
            return self._idle(frame)
        if second >= 4:
            return self._scroll(frame)
        x = 12 + 9 * (frame * 10 // self._rate % 100)
        return [Copy("page", x, 50 * LINE, x, 3 * LINE, 9, LINE)] * self._every(frame, 10), []

    def _motion(self, frame):
        x, y = (abs((frame * speed) % (2 * PAN_ROOM) - PAN_ROOM) for speed in (4, 2))
        return [Copy("photograph", PAN_ROOM - x, PAN_ROOM - y, 0, 0, *self.size)], []

    def _curve(self, frame):
        x, y = (round(PAN_ROOM / 2 * (1 + turn(frame / 50))) for turn in (np.cos, np.sin))
        return [Copy("photograph", x, y, 0, 0, *self.size)], []

    def pictures(self, sheets):
        """Each number with its picture, which the next one overwrites."""
        example = next(iter(sheets.values()))
        picture = np.zeros((*self.size[::-1], *example.shape[2:]), example.dtype)
        for step in self.steps:
            for name, from_x, from_y, x, y, width, height in step.copies:
                part = sheets[name][from_y : from_y + height, from_x : from_x + width]
                picture[y : y + height, x : x + width] = part
            if step.number is not None:
                yield step.number, picture


class Player:
    """Plays a scene on one or more X servers in step."""

    def __init__(self, scene, painters):
        self._scene, self._painters = scene, painters
        self._pixmaps = [
            {name: painter.pixmap(sheet(name, *scene.size)) for name in scene.sheets}
            for painter in painters
        ]
        self.draw(scene.steps[0])

    def draw(self, step):
        for painter, pixmaps in zip(self._painters, self._pixmaps, strict=True):
            with painter.at_once():
                for name, *numbers in step.copies:
                    painter.copy(pixmaps[name], *numbers)
                if step.pointer:
                    painter.core.WarpPointer(0, painter.screen.root, 0, 0, 0, 0, *step.pointer)
                if step.number is not None:
                    painter.put(card.counter(step.number), card.CELL, card.CELL)

    def play(self):
        start = time.monotonic()
        for step in self._scene.steps[1:]:
            time.sleep(max(0, start + step.time - time.monotonic()))
            self.draw(step)
